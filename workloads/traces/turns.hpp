// Joins the rows of a trace that wait for others into sessions.
#pragma once

#include <deque>
#include <unordered_map>

#include "workloads/traces/row_reader.hpp"

namespace moesim::detail {

class TurnLinker {
 public:
  // Rows with times of their own are added to `openings`, and the rest to their `later_turns`.
  explicit TurnLinker(std::deque<TraceRow>& openings) : openings_(&openings) {}

  // Whether a turn has come that this row can wait for.
  bool can_follow(const TraceRow& row) const;
  void add(TraceRow row);

  // Those that gave only their new tokens.
  std::int64_t lengthened_turns() const { return lengthened_turns_; }

 private:
  struct Latest {
    std::size_t opening = 0;
    int step = 0;                   // 0 is the opening, and n its nth later turn
    std::uint64_t first_block = 0;  // of the conversation's first prompt; 0 if it has no name
    std::uint64_t owner = 0;        // of the history that was added to it; 0 if none was
  };

  std::vector<Latest> awaited_by(const TraceRow& row) const;
  std::uint64_t add_history(const Latest& latest, TraceRow& row);

  std::deque<TraceRow>* openings_;
  std::unordered_map<std::uint64_t, Latest> latest_;  // of each conversation
  std::int64_t lengthened_turns_ = 0;
};

}  // namespace moesim::detail
