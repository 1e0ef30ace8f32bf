#pragma once

#include "tests/support/files.hpp"
#include "workloads/workload.hpp"

namespace moesim {

inline std::unique_ptr<RequestSource> source_of(const std::string& json) {
  return open_workload(from_json_text<Workload>(json), Seed(1));
}

inline std::vector<Request> drain(RequestSource& source) {
  std::vector<Request> requests;
  while (auto request = source.next()) requests.push_back(std::move(*request));
  return requests;
}

inline std::vector<Request> requests_of(const std::string& json) { return drain(*source_of(json)); }

}  // namespace moesim
