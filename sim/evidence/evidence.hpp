// Serving evidence: what whole measured runs add to the times that kernels give. docs/accuracy.md
// has the method.
#pragma once

#include <string>
#include <vector>

#include "sim/evidence/terms.hpp"
#include "sim/evidence/traits.hpp"

namespace moesim::detail {

// What is known of all the pools that have some traits in common.
struct EvidenceGroup {
  Traits traits;
  int runs = 0;
  int families = 0;      // of runs: each is a model, a GPU, an engine and a decode layout
  TermValues effects{};  // logarithms of factors

  bool covers(const Traits& of_pool) const;
};

// A named part of a squared logarithmic error.
struct ErrorPart {
  std::string name;
  double variance = 0;
};

struct Evidence {
  std::string origin;
  std::vector<EvidenceGroup> groups;
  // From runs that were held out; see uncertainty.hpp.
  std::vector<ErrorPart> sources;
  std::vector<ErrorPart> scatters;

  // The group with just these traits, in any order; null if no run had them.
  const EvidenceGroup* find(const Traits& traits) const;
};

void describe(Fields& fields, Evidence& evidence);

// Built in.
const Evidence& published_evidence();
const Evidence& evidence_of(const Deployment& deployment);

// By moesim fit, to serving runs; if they take evidence, it was on top of that.
bool fitted_to_own_runs(const EngineCosts& costs);
// False where the pool's engine costs already hold what serving runs add, or the scenario says so.
bool takes_evidence(const Scenario& scenario, const Pool& pool);
// The pool's traits, without those that the scenario switches off.
Traits traits_in_use(const Scenario& scenario, const Pool& pool);

TermValues term_factors(const Evidence& evidence, const Traits& traits);
TermValues term_factors(const Scenario& scenario, const Pool& pool);

}  // namespace moesim::detail
