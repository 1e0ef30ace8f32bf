// A trace as its workload asks for it: as it is, with more or fewer sessions, or over and over.
#pragma once

#include "workloads/traces/copies.hpp"
#include "workloads/traces/trace.hpp"

namespace moesim::detail {

class TraceReplay {
 public:
  TraceReplay(const Workload& workload, Seed seed);

  // In order of time. Blocks are named in runs, and a conversation by its first row.
  std::optional<TraceRow> next();

  // Later turns included; the largest number if it repeats.
  std::int64_t requests() const { return requests_; }
  std::int64_t failed_rows() const { return trace_.failed_rows(); }
  Warnings warnings() const;

 private:
  struct Span {
    Seconds first;
    Seconds last;
  };
  struct Play {
    Seconds time;
    std::uint32_t row;
    std::uint32_t copy;
  };

  std::optional<TraceRow> next_recorded();
  void hold();
  void schedule(double scale, Seed seed);

  Trace trace_;
  std::unordered_map<std::uint64_t, std::uint64_t> roots_;
  std::int64_t requests_;
  bool repeats_;
  bool names_no_sessions_ = false;  // and yet is copied

  // Only for a trace that is scaled or repeated:
  std::vector<TraceRow> held_;
  std::vector<std::size_t> session_of_;  // each held row
  std::vector<Span> sessions_;           // of the rows with times, in order of start
  SessionCopier copier_;
  std::vector<Play> plays_;
  std::uint64_t given_ = 0;
};

}  // namespace moesim::detail
