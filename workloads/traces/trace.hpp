#pragma once

#include <deque>

#include "workloads/traces/row_reader.hpp"

namespace moesim {

// A trace's requests in order of time. It is read twice, so that a bad row is found before the
// simulation starts, and is held in memory only if it needs sorting, or has turns that wait for
// others.
class Trace {
 public:
  explicit Trace(const Workload& workload);

  std::optional<TraceRow> next();
  // The same, but blocks are named only in `block_runs`.
  std::optional<TraceRow> next_in_runs();

  std::int64_t rows() const { return survey_.rows; }
  // Among the rows passed so far.
  std::int64_t failed_rows() const { return failed_rows_; }
  Warnings warnings() const;

 private:
  struct Survey {
    std::int64_t rows = 0;  // that did not fail
    std::int64_t rises = 0;
    std::int64_t falls = 0;
    long double earliest = 0;
    long double latest = 0;
    Seconds unit{};
    DateOrder order = DateOrder::kUnknown;
    Warnings doubts = {};
    std::int64_t waiting_turns = 0;
  };

  static Survey survey(const Workload& workload, DateOrder order);
  void read_sessions(const Workload& workload);
  std::optional<TraceRow> next_row();

  Survey survey_;
  RowReader reader_;
  bool untimed_;
  std::deque<TraceRow> sorted_;
  std::int64_t failed_rows_ = 0;
};

}  // namespace moesim
