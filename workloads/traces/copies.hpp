// Copies of a trace's sessions, whose contents are new but for what sessions already share.
#pragma once

#include <unordered_map>

#include "workloads/traces/row_reader.hpp"

namespace moesim::detail {

class SessionCopier {
 public:
  // Shows it a row, with its later turns. Every row comes before the first copy.
  void add(const TraceRow& row, std::size_t session);

  // Copy 0 is the row itself.
  TraceRow copy(TraceRow row, std::uint64_t number) const;

  bool sessions_share_blocks() const;

 private:
  // How far prompts go along a run. A name stands for its whole prefix, so all enter at the start.
  struct Reach {
    std::size_t furthest_session = 0;
    int furthest = 0;
    int shared = 0;  // by a second session
  };

  void make_new(TraceRow& row, std::uint64_t salt) const;

  std::unordered_map<std::uint64_t, Reach> runs_;  // by the first name
};

}  // namespace moesim::detail
