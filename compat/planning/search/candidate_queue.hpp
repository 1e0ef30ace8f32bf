// The candidates of a layout search, the order in which they are simulated, and how each one did.
#pragma once

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "planning/search/space.hpp"
#include "planning/trials.hpp"

namespace moesim::detail {

// A candidate, and what its simulation showed.
struct CandidateRecord {
  LayoutSpace* space = nullptr;
  Candidate candidate;
  double tco_usd = 0;  // of its hardware, with every GPU busy

  bool tried = false;
  bool holds = false;      // it keeps up, within the limits that more load makes harder to meet
  bool meets = false;      // the whole SLO
  bool confirmed = false;  // with every seed
  double pressure = 0;     // value / limit of the tightest limit
  double tpot_ms = 0;
  double requests_per_s = 0;
  std::int64_t requests = 0;  // that the trial took
  bool lengthened = false;    // the workload as written is too short to show that it meets the SLO
  std::string refusal;        // why it cannot run, if it cannot
  union {                     // one number, which compat/ knows by its second name
    double confidence = 1;    // in the estimate; falls each time that a similar layout fails
    [[deprecated("use confidence")]] double doubt;
  };

  Scenario scenario() const;
};

// Simulates candidates in the order of estimated load x confidence, highest first. The order does
// not depend on the number of cores.
class CandidateQueue {
 public:
  using Filter = std::function<bool(const CandidateRecord&)>;

  void add(CandidateRecord record) { records_.push_back(std::move(record)); }

  // Tried or not, in the order in which they were added.
  std::deque<CandidateRecord>& records() { return records_; }

  // Simulates up to `count` untried candidates at once, of different layouts where it can, and
  // returns them.
  std::vector<CandidateRecord*> try_next(Trials& trials, double load, std::size_t count,
                                         const Filter& wanted);
  void try_all(Trials& trials, double load, const std::vector<CandidateRecord*>& chosen);

  // Of those tried that could run, the one with the least pressure. Null if there is none.
  const CandidateRecord* nearest() const;

  // For compat/planning/search/shortlist.hpp, whose alias cannot add members.
  [[deprecated("use records()")]] std::deque<CandidateRecord>& entrants() { return records_; }

 private:
  void learn_from(const CandidateRecord& failed);

  std::deque<CandidateRecord> records_;
};

}  // namespace moesim::detail
