// How a result's intervals, and the evidence behind them, are put to people.
#pragma once

#include <string>
#include <vector>

#include "sim/result.hpp"

namespace moesim::detail {

struct HeadlineInterval {
  std::string label;
  std::string value;
  std::string range;
};

// Of the steady state where there is one. Empty for a result without intervals.
std::vector<HeadlineInterval> headline_intervals(const Result& result);

// The nearest measured runs, the three layers of a step, and what to measure next.
std::vector<std::string> evidence_sentences(const Result& result);

// A sentence that begins with a space, if the verdict could go the other way on a real system.
std::string interval_caveat(const Result& result);

}  // namespace moesim::detail
