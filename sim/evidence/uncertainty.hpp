// How far a scenario's step times may be from a real system's, and why. It is a sum of variances,
// one for each source of doubt, which are fitted to the errors of runs that were held out.
#pragma once

#include <array>
#include <string>

#include "sim/evidence/evidence.hpp"

namespace moesim::detail {

// Half of an 80% interval, in standard deviations of a normal distribution.
constexpr double kEightyPercent = 1.2816;

// What the sources of doubt look at.
struct Circumstances {
  Traits traits;        // of the main pool
  double borrowed = 0;  // the share of its main kernels that are timed by stand-ins
  bool unknown_routing = false;
};

Circumstances circumstances_of(const Scenario& resolved);

struct DoubtSource {
  std::string_view name;
  // How much of the source's variance applies; 1 where nothing is known.
  double (*weight)(const Circumstances&, const Evidence&);
  std::string_view measurement;  // that would remove most of it
};

std::span<const DoubtSource> doubt_sources();

double source_variance(std::string_view name, const Circumstances& circumstances,
                       const Evidence& evidence);
double step_variance(const Circumstances& circumstances, const Evidence& evidence);

struct StepDoubt {
  double error = 0;  // four in five real systems have log(their time / ours) within this of 0
  std::string nearest;
  std::string narrowed_by;
  double of_model =
      0;  // the share of its variance that all deployments of the model have in common
};

StepDoubt step_doubt(const Scenario& resolved);

// The standard deviation of a figure's logarithm, beyond what the steps explain, under the first of
// the names that the evidence has.
double scatter_of(const Evidence& evidence, std::span<const std::string> names);

// Whether no measured run has moved tokens between GPUs of this generation as some pool does. The
// intervals come from layouts that were measured, so they may be too narrow for it.
bool layout_is_unmeasured(const Scenario& resolved);

// Whether the skew of the experts' load is only the usual one for so many experts.
bool routing_is_guessed(const Scenario& resolved);

}  // namespace moesim::detail
