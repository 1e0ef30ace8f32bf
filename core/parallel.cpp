#include "core/parallel.hpp"

#include <tbb/parallel_for.h>

#include <mutex>

namespace moesim {

void for_each_index(std::size_t count, const std::function<void(std::size_t)>& work) {
  tbb::parallel_for(std::size_t{0}, count, work, tbb::simple_partitioner());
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
