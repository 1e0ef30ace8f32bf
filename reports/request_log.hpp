#pragma once

#include <string>
#include <vector>

#include "core/files.hpp"
#include "sim/observer.hpp"
#include "workloads/workload.hpp"

namespace moesim {

// requests.csv: a row for each request as it ends.
class RequestLog {
 public:
  RequestLog(const Path& file, const Workload& workload);

  void add(const Sequence& sequence, Ending ending, Duration now);
  void commit() { file_.commit(); }

 private:
  OutputFile file_;
  std::vector<std::string> classes_;  // as CSV fields
};

}  // namespace moesim
