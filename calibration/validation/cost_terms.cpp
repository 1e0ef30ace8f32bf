#include "calibration/validation/cost_terms.hpp"

#include <algorithm>
#include <cmath>

namespace moesim {
namespace {

constexpr std::array<double KernelScale::*, kScaleTerms> kScaleMembers{
    &KernelScale::fixed, &KernelScale::memory, &KernelScale::compute};
constexpr double kLeastTerm = 1e-6;  // stands for 0, which has no logarithm

double EngineCosts::*member_of(std::size_t term) {
  return term < kEngineParameters.size() ? kEngineParameters[term].member : nullptr;
}

// Four digits, so that a stored profile is readable and gives what the fit gave.
double value_of(double logarithm, Range range) {
  const double value = std::clamp(std::exp(logarithm), std::max(range.min, kLeastTerm), range.max);
  const double shift = std::pow(10.0, std::max(0.0, 3 - std::floor(std::log10(value))));
  return std::round(value * shift) / shift;
}

}  // namespace

ExpertFormat expert_format(const Scenario& resolved) {
  if (resolved.model.experts.count == 0) return {};
  return kernel_format(served_model(resolved).precision.experts);
}

CostTerms log_terms(const EngineCosts& costs, ExpertFormat format) {
  CostTerms terms{};
  std::size_t term = 0;
  for (const auto& parameter : kEngineParameters) terms[term++] = costs.*parameter.member;
  for (const auto& kind : kKernelKinds) {
    const KernelScale scale = costs.scale_of(kind.value, of_experts(term) ? format : std::nullopt);
    for (const auto member : kScaleMembers) terms[term++] = scale.*member;
  }
  for (double& value : terms) value = std::log(std::max(value, kLeastTerm));
  return terms;
}

EngineCosts with_log_terms(EngineCosts costs, const CostTerms& terms, ExpertFormat format) {
  std::size_t term = 0;
  for (const auto& parameter : kEngineParameters) {
    costs.*parameter.member = value_of(terms[term++], parameter.range);
  }
  for (const auto& kind : kKernelKinds) {
    KernelScale scale{kind.value, of_experts(term) ? format : std::nullopt};
    for (const auto member : kScaleMembers) scale.*member = value_of(terms[term++], kScaleRange);
    const auto found = std::ranges::find_if(costs.kernel_scales, [&](const KernelScale& other) {
      return other.kind == scale.kind && other.format == scale.format;
    });
    (found != costs.kernel_scales.end() ? *found : costs.kernel_scales.emplace_back()) = scale;
  }
  return costs;
}

bool matters(std::size_t term, const MeasuredRun& run) {
  if (!run.scenario) return false;
  const Deployment& deployment = run.scenario->deployment;
  const Pool& prefill = *detail::entry_pool(deployment).pool;
  const bool sparse = run.scenario->model.experts.count > 0;
  const auto member = member_of(term);
  if (of_experts(term)) return sparse;
  if (member == &EngineCosts::random_token_skew)
    return sparse && run.random_tokens && !costs_of(*run.scenario).takes_evidence;
  if (member == &EngineCosts::overlap_exposed) {
    return deployment.pool.dual_batch_overlap || prefill.dual_batch_overlap;
  }
  if (member == &EngineCosts::collective_scale || member == &EngineCosts::collective_sync_us) {
    return deployment.pool.stage_gpus() > 1 || prefill.stage_gpus() > 1;
  }
  if (member == &EngineCosts::frontend_ms || member == &EngineCosts::frontend_token_us) {
    return run.scenario->workload.concurrency || run.scenario->workload.rate_per_s;
  }
  return true;
}

// Assumptions. The engine's own costs are guesses, good to a factor of 2. Kernels were measured,
// and two versions of one engine differ by about 10% on them; by more on their fixed costs.
double term_spread(std::size_t term) {
  if (term >= kEngineParameters.size()) {
    return (term - kEngineParameters.size()) % kScaleTerms == 0 ? 0.2 : 0.1;
  }
  const auto member = member_of(term);
  if (member == &EngineCosts::collective_scale) return 0.2;
  return member == &EngineCosts::random_token_skew ? 0.3 : 0.5;
}

bool detail::scales_time(std::size_t term) {
  const auto member = member_of(term);
  return member != &EngineCosts::overlap_exposed && member != &EngineCosts::random_token_skew;
}

}  // namespace moesim
