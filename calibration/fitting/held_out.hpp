#pragma once

#include <functional>
#include <vector>

#include "calibration/importers/measurements.hpp"

namespace moesim {

// A formula with free numbers, and the timings that it should reproduce.
struct TimingProblem {
  std::vector<const Sample*> samples;
  std::vector<double> start;  // 0 leaves a term out
  std::vector<Range> bounds;
  // The time of each sample.
  std::function<std::vector<Seconds>(const std::vector<double>&)> predict;
  // If set, the same with a correction that is fitted to the samples that are marked.
  std::function<std::vector<Seconds>(const std::vector<double>&, const std::vector<bool>&)>
      predict_corrected = {};
};

struct TimingSolution {
  std::vector<double> values;  // fitted to every sample
  std::vector<double> errors;  // |predicted / measured - 1| of each sample while it was held out
  bool whole_shapes = true;    // false: there were too few shapes, so sizes were held out
  bool corrected = false;      // whether `errors` are with the correction
};

// Fewer different shapes and sizes than this are not fitted.
constexpr int kMinPoints = 6;
bool enough_to_fit(const std::vector<const Sample*>& samples);

// Minimises a robust logarithmic error, with a weak pull towards the start, and cross-validates.
TimingSolution solve_timings(const TimingProblem& problem);

}  // namespace moesim
