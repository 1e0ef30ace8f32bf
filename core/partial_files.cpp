#include "core/partial_files.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <list>

namespace moesim::detail {
namespace {

std::atomic_flag partials_busy;
std::list<Path> partials;

// A signal handler takes this lock too. So its holder has signals blocked, and allocates nothing:
// the handler may have stopped another thread inside malloc.
class PartialsLock {
 public:
  PartialsLock() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before_);
    while (partials_busy.test_and_set()) sched_yield();
  }
  PartialsLock(const PartialsLock&) = delete;
  PartialsLock& operator=(const PartialsLock&) = delete;
  ~PartialsLock() {
    partials_busy.clear();
    pthread_sigmask(SIG_SETMASK, &before_, nullptr);
  }

 private:
  sigset_t before_{};
};

}  // namespace

int create_partial_file(const Path& file) {
  std::list<Path> entry{file};
  const PartialsLock lock;
  const int descriptor = creat(file.c_str(), 0666);
  if (descriptor < 0) return errno;
  close(descriptor);
  partials.splice(partials.end(), entry);
  return 0;
}

void remove_partial_file(const Path& file) {
  unlink(file.c_str());
  std::list<Path> entry;
  const PartialsLock lock;
  const auto found = std::ranges::find(partials, file);
  if (found != partials.end()) entry.splice(entry.end(), partials, found);
}

void abandon_partial_files() {
  while (partials_busy.test_and_set()) sched_yield();
  for (const Path& file : partials) unlink(file.c_str());
}

}  // namespace moesim::detail
