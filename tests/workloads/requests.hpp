#pragma once

#include <map>
#include <set>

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

inline std::string trace_workload(const Path& file, const std::string& more = "") {
  return R"({"trace": ")" + file.string() + '"' + (more.empty() ? "" : ", " + more) + "}";
}

// In order of arrival, from a system that takes `service` over each request, until the source ends
// or `most` have arrived.
inline std::vector<Request> serve(RequestSource& source, Duration service = std::chrono::seconds(1),
                                  std::size_t most = 1'000'000) {
  std::vector<Request> all;
  std::multimap<Duration, Request> coming;
  std::size_t ended = 0;
  std::optional<Request> fresh = source.next();
  while (all.size() < most && (fresh || !coming.empty() || ended < all.size())) {
    const Duration end = ended < all.size() ? all[ended].arrival + service : Duration::max();
    const Duration turn = coming.empty() ? Duration::max() : coming.begin()->first;
    if (fresh && fresh->arrival <= std::min(end, turn)) {
      all.push_back(*fresh);
      fresh = source.next();
    } else if (turn <= end) {
      all.push_back(coming.extract(coming.begin()).mapped());
    } else {
      for (auto next = source.after(all[ended++], end); next; next = source.also_after()) {
        EXPECT_GE(next->arrival, end);
        coming.emplace(next->arrival, *next);
      }
    }
  }
  return all;
}

inline std::vector<Request> served(const std::string& json) { return serve(*source_of(json)); }

template <class Member>
std::size_t count_distinct(const std::vector<Request>& requests, Member Request::*member) {
  std::set<Member> values;
  for (const Request& request : requests) values.insert(request.*member);
  return values.size();
}

inline int shared_blocks(Request a, Request b) {
  a.list_block_hashes();
  b.list_block_hashes();
  return static_cast<int>(std::ranges::mismatch(a.block_hashes, b.block_hashes).in1 -
                          a.block_hashes.begin());
}

inline std::vector<double> arrivals_s(const std::vector<Request>& requests) {
  std::vector<double> times;
  times.reserve(requests.size());
  for (const Request& request : requests) times.push_back(in_seconds(request.arrival));
  return times;
}

}  // namespace moesim
