#include "core/parallel.hpp"

#include <tbb/parallel_for.h>
#include <tbb/task_group.h>

#include <mutex>

#include "core/hosted_call.hpp"

namespace moesim {

void for_each_index(std::size_t count, const std::function<void(std::size_t)>& work) {
  // Otherwise an exception in an enclosing loop would make this one return with its work undone.
  tbb::task_group_context context(tbb::task_group_context::isolated);
  const auto work_for_caller = [&work, call = detail::hosted_call()](std::size_t index) {
    const detail::WorkingFor scope(call);
    detail::throw_if_cancelled();
    work(index);
  };
  tbb::parallel_for(std::size_t{0}, count, work_for_caller, tbb::simple_partitioner(), context);
}

void for_each_index(std::size_t count, const std::function<void(std::size_t)>& work,
                    const Progress& progress) {
  std::mutex mutex;
  double done = 0;
  for_each_index(count, [&](std::size_t index) {
    work(index);
    const std::lock_guard lock(mutex);
    if (progress) progress(++done / static_cast<double>(count));
  });
}

}  // namespace moesim
