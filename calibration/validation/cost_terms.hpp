#pragma once

#include "calibration/validation/measured_run.hpp"

namespace moesim {

// The fitted numbers of EngineCosts as one row: kEngineParameters, and then the fixed, memory and
// compute scale of each kind of kernel.
constexpr std::size_t kScaleTerms = 3;
constexpr std::size_t kCostTerms = kEngineParameters.size() + kKernelKinds.size() * kScaleTerms;
using CostTerms = std::array<double, kCostTerms>;

// Experts have a different kernel for each format, so their scales are kept by format.
constexpr std::size_t kFirstExpertTerm =
    kEngineParameters.size() + static_cast<std::size_t>(KernelKind::kExperts) * kScaleTerms;
constexpr bool of_experts(std::size_t term) {
  return term >= kFirstExpertTerm && term < kFirstExpertTerm + kScaleTerms;
}

// Absent for a dense model.
using ExpertFormat = std::optional<WeightFormat>;
ExpertFormat expert_format(const Scenario& resolved);

// Natural logarithms, since a fit moves each number by a factor.
CostTerms log_terms(const EngineCosts& costs, ExpertFormat format);
EngineCosts with_log_terms(EngineCosts costs, const CostTerms& terms, ExpertFormat format);

// False where the term cannot change the run's result.
bool matters(std::size_t term, const MeasuredRun& run);

// How far a term's logarithm is believed to lie from its starting value: one standard deviation.
double term_spread(std::size_t term);

namespace detail {
// Whether the term is a time or a factor on one, as all but two are.
bool scales_time(std::size_t term);
}  // namespace detail

}  // namespace moesim
