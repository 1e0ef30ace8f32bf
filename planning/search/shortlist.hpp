#pragma once

#include <deque>

#include "planning/search/space.hpp"
#include "planning/trials.hpp"

namespace moesim {

// A candidate, and what its simulation showed.
struct Entrant {
  LayoutSpace* space = nullptr;
  Candidate candidate;
  double tco_usd = 0;  // of its hardware, with every GPU busy

  bool tried = false;
  bool holds = false;      // as in a Trial
  bool meets = false;      // the whole SLO
  bool confirmed = false;  // with every seed
  double pressure = 0;
  double tpot_ms = 0;
  double requests_per_s = 0;
  std::int64_t requests = 0;  // that the trial took
  bool lengthened = false;    // the workload as written is too short to show that it meets the SLO
  std::string refusal;        // why it cannot run, if it cannot
  double doubt = 1;           // shrinks as its like fail

  Scenario scenario() const;
};

// Chooses what to simulate next: the highest estimate, less what the failures of its like have
// shown. The choice does not depend on the number of cores.
class Shortlist {
 public:
  using Filter = std::function<bool(const Entrant&)>;

  void add(Entrant entrant) { entrants_.push_back(std::move(entrant)); }

  std::deque<Entrant>& entrants() { return entrants_; }

  // Simulates up to `count` untried entrants at once, of different layouts where it can, and
  // returns them.
  std::vector<Entrant*> try_next(Trials& trials, double load, std::size_t count,
                                 const Filter& wanted);
  void try_all(Trials& trials, double load, const std::vector<Entrant*>& chosen);

  // Of those tried that could run, the one with the least pressure. Null if there is none.
  const Entrant* nearest() const;

 private:
  void learn_from(const Entrant& failed);

  std::deque<Entrant> entrants_;
};

}  // namespace moesim
