#include "calibration/validation/cost_solver.hpp"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <map>

namespace moesim {
namespace {

// Assumptions: the scatter of each metric's logarithm that no cost can explain. The others follow
// from these, or are too noisy to learn from, and are only checked.
std::optional<double> scatter_of(std::size_t metric) {
  if (metric == kTpotMean) return 0.05;
  if (metric == kOutputRate || metric == kInputRate) return 0.08;
  return metric == kTtftMean ? std::optional(0.15) : std::nullopt;
}

constexpr int kReweightings = 30;
constexpr std::size_t kFirstReleaseFactor = (1 + kEngines.size()) * kCostTerms;
constexpr std::size_t kFirstFormatFactor = kFirstReleaseFactor + kReleases.size() * kCostTerms;
constexpr auto kSpeedFactor = static_cast<Eigen::Index>(
    kFirstFormatFactor + kEngines.size() * kKernelFormats.size() * kScaleTerms);
constexpr Eigen::Index kFactors = kSpeedFactor + 1;

// Each level's spread, as a multiple of term_spread(). These, the degrees of freedom and the weight
// of a series were chosen by their held-out error on the published runs of Hopper and Ampere.
constexpr double kSharedSpread = 1.5;
constexpr double kEngineSpread = 0.3;
constexpr double kReleaseSpread = 0.5;
constexpr double kFormatSpread = 0.5;
constexpr double kFreedom = 2;
constexpr double kSeriesDiscount = 0.25;
// An assumption: the logarithm by which a system is slower or faster in all that it does, as under
// a power cap, than those to which the costs were fitted.
constexpr double kSpeedSpread = 0.3;

// Calls visit(term, factor, spread) for each factor that moves a term of that release and format.
template <class Visit>
void for_each_factor(std::size_t release, ExpertFormat format, const EngineCosts& prior,
                     const Visit& visit) {
  const bool fitted_elsewhere = prior.origin != EngineCosts{}.origin;
  const auto engine = static_cast<std::size_t>(kReleases[release].engine);
  for (std::size_t term = 0; term < kCostTerms; ++term) {
    const auto level = [&](std::size_t factor, double spread) {
      visit(term, static_cast<Eigen::Index>(factor), spread * term_spread(term));
    };
    if (fitted_elsewhere && detail::scales_time(term)) visit(term, kSpeedFactor, kSpeedSpread);
    level(term, kSharedSpread);
    level((1 + engine) * kCostTerms + term, kEngineSpread);
    level(kFirstReleaseFactor + release * kCostTerms + term, kReleaseSpread);
    if (!format || !of_experts(term)) continue;
    const std::size_t row =
        std::ranges::find(kKernelFormats, *format, &Choice<WeightFormat>::value) -
        kKernelFormats.begin();
    level(kFirstFormatFactor + (engine * kKernelFormats.size() + row) * kScaleTerms + term -
              kFirstExpertTerm,
          kFormatSpread);
  }
}

// error + slopes . factors is the figure's residual, in units of its scatter. The factors are in
// units of their spreads.
struct Equation {
  double error = 0;
  double weight = 1;
  std::vector<std::pair<Eigen::Index, double>> slopes;
};

void add_equations(std::size_t release, ExpertFormat format, const Sensitivity& found,
                   const EngineCosts& prior, double weight, std::vector<Equation>& equations) {
  const CostTerms start = log_terms(prior, format);
  for (const Sensitivity::Figure& figure : found.figures) {
    const std::optional<double> scatter = scatter_of(figure.metric);
    if (!scatter) continue;
    Equation equation{figure.error / *scatter, weight};
    for (std::size_t term = 0; term < kCostTerms; ++term) {
      equation.error += figure.slopes[term] * (start[term] - found.at[term]) / *scatter;
    }
    for_each_factor(release, format, prior,
                    [&](std::size_t term, Eigen::Index factor, double spread) {
                      equation.slopes.emplace_back(factor, figure.slopes[term] * spread / *scatter);
                    });
    equations.push_back(std::move(equation));
  }
}

// Reweighted least squares under Student's t, so that a run whose
// settings were not what its row says pulls little.
Eigen::VectorXd most_likely(const std::vector<Equation>& equations) {
  Eigen::VectorXd factors = Eigen::VectorXd::Zero(kFactors);
  for (int round = 0; round < kReweightings; ++round) {
    Eigen::MatrixXd normal = Eigen::MatrixXd::Identity(kFactors, kFactors);
    Eigen::VectorXd pull = Eigen::VectorXd::Zero(kFactors);
    for (const Equation& equation : equations) {
      double residual = equation.error;
      for (const auto& [factor, slope] : equation.slopes) residual += slope * factors[factor];
      const double weight =
          equation.weight * (round == 0 ? 1 : (kFreedom + 1) / (kFreedom + residual * residual));
      for (const auto& [a, slope] : equation.slopes) {
        pull[a] -= weight * slope * equation.error;
        for (const auto& [b, other] : equation.slopes) normal(a, b) += weight * slope * other;
      }
    }
    factors = normal.llt().solve(pull);
  }
  return factors;
}

}  // namespace

CostsByRelease solve_costs(std::span<const MeasuredRun> runs, std::span<const Sensitivity> slopes,
                           const CostsByRelease& prior,
                           const std::function<bool(std::size_t)>& used) {
  std::map<std::string, double> sizes;
  for (const MeasuredRun& run : runs) ++sizes[run.series];
  std::vector<std::pair<std::size_t, ExpertFormat>> wanted;
  for (std::size_t release = 0; release < kReleases.size(); ++release) {
    wanted.emplace_back(release, std::nullopt);
    for (const KernelScale& scale : prior[release].kernel_scales) {
      if (scale.kind == KernelKind::kExperts) wanted.emplace_back(release, scale.format);
    }
  }
  std::vector<Equation> equations;
  for (std::size_t i = 0; i < runs.size(); ++i) {
    const MeasuredRun& run = runs[i];
    if (!run.scenario || !used(i)) continue;
    const ExpertFormat format = expert_format(*run.scenario);
    // The runs of a series share their errors, so each counts for less in a long one.
    add_equations(run.release, format, slopes[i], prior[run.release],
                  std::pow(sizes[run.series], -kSeriesDiscount), equations);
    wanted.emplace_back(run.release, format);
  }

  const Eigen::VectorXd factors = most_likely(equations);
  CostsByRelease costs = prior;
  for (const auto& [release, format] : wanted) {
    CostTerms terms = log_terms(prior[release], format);
    for_each_factor(release, format, prior[release],
                    [&](std::size_t term, Eigen::Index factor, double spread) {
                      terms[term] += factors[factor] * spread;
                    });
    costs[release] = with_log_terms(costs[release], terms, format);
  }
  return costs;
}

}  // namespace moesim
