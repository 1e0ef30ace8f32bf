// A command that runs inside another program, such as Python, and perhaps beside other commands.
// What a command otherwise takes from its own process is kept here, for each call.
#pragma once

#include <atomic>
#include <mutex>
#include <set>

#include "core/files.hpp"

namespace moesim::detail {

struct NotedFiles {
  std::mutex mutex;
  std::set<Path> files;
};

struct HostedCall {
  Path program;                      // the moesim program that was built with this library
  std::atomic<bool> cancel = false;  // may be set from any thread
  NotedFiles inputs = {};
};

// While it lasts, this thread works for that call, and so does for_each_index() on its behalf.
class WorkingFor {
 public:
  explicit WorkingFor(HostedCall* call);
  WorkingFor(const WorkingFor&) = delete;
  WorkingFor& operator=(const WorkingFor&) = delete;
  ~WorkingFor();

 private:
  HostedCall* before_;
};

// Null in a program of its own.
HostedCall* hosted_call();

// Not a std::exception, so that no search takes it for the failure of one trial.
struct Cancelled {};
void throw_if_cancelled();

// The file of the moesim program.
Path this_program();

}  // namespace moesim::detail
