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
constexpr std::size_t kFormatFactors = kEngines.size() * kKernelFormats.size() * kScaleTerms;
constexpr auto kFactors =
    static_cast<Eigen::Index>((1 + kEngines.size()) * kCostTerms + kFormatFactors);

// Calls visit(term, factor) for each factor that moves a term of that engine and format.
template <class Visit>
void for_each_factor(Engine engine, ExpertFormat format, const Visit& visit) {
  const auto own = static_cast<std::size_t>(engine);
  for (std::size_t term = 0; term < kCostTerms; ++term) {
    visit(term, static_cast<Eigen::Index>(term));
    visit(term, static_cast<Eigen::Index>((1 + own) * kCostTerms + term));
    if (!format || !of_experts(term)) continue;
    const std::size_t row =
        std::ranges::find(kKernelFormats, *format, &Choice<WeightFormat>::value) -
        kKernelFormats.begin();
    visit(term, static_cast<Eigen::Index>((1 + kEngines.size()) * kCostTerms +
                                          (own * kKernelFormats.size() + row) * kScaleTerms + term -
                                          kFirstExpertTerm));
  }
}

// error + slopes . factors is the figure's residual, in units of its scatter. The factors are in
// units of their spreads.
struct Equation {
  double error = 0;
  double weight = 1;
  std::vector<std::pair<Eigen::Index, double>> slopes;
};

void add_equations(const Scenario& scenario, const Sensitivity& found, const EngineCosts& prior,
                   double weight, std::vector<Equation>& equations) {
  const ExpertFormat format = expert_format(scenario);
  const CostTerms start = log_terms(prior, format);
  for (const Sensitivity::Figure& figure : found.figures) {
    const std::optional<double> scatter = scatter_of(figure.metric);
    if (!scatter) continue;
    Equation equation{figure.error / *scatter, weight};
    for (std::size_t term = 0; term < kCostTerms; ++term) {
      equation.error += figure.slopes[term] * (start[term] - found.at[term]) / *scatter;
    }
    for_each_factor(scenario.deployment.engine, format, [&](std::size_t term, Eigen::Index factor) {
      equation.slopes.emplace_back(factor, figure.slopes[term] * term_spread(term) / *scatter);
    });
    equations.push_back(std::move(equation));
  }
}

// Reweighted least squares under Student's t with 4 degrees of freedom, so that a run whose
// settings were not what its row says pulls little.
Eigen::VectorXd most_likely(const std::vector<Equation>& equations) {
  Eigen::VectorXd factors = Eigen::VectorXd::Zero(kFactors);
  for (int round = 0; round < kReweightings; ++round) {
    Eigen::MatrixXd normal = Eigen::MatrixXd::Identity(kFactors, kFactors);
    Eigen::VectorXd pull = Eigen::VectorXd::Zero(kFactors);
    for (const Equation& equation : equations) {
      double residual = equation.error;
      for (const auto& [factor, slope] : equation.slopes) residual += slope * factors[factor];
      const double weight = equation.weight * (round == 0 ? 1 : 5 / (4 + residual * residual));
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

CostsByEngine solve_costs(std::span<const MeasuredRun> runs, std::span<const Sensitivity> slopes,
                          const CostsByEngine& prior,
                          const std::function<bool(std::size_t)>& used) {
  std::map<std::string, double> sizes;
  for (const MeasuredRun& run : runs) ++sizes[run.series];
  std::vector<std::pair<Engine, ExpertFormat>> wanted;
  for (const auto& engine : kEngines) {
    wanted.emplace_back(engine.value, std::nullopt);
    for (const KernelScale& scale : prior[engine.value].kernel_scales) {
      if (scale.kind == KernelKind::kExperts) wanted.emplace_back(engine.value, scale.format);
    }
  }
  std::vector<Equation> equations;
  for (std::size_t i = 0; i < runs.size(); ++i) {
    const std::optional<Scenario>& scenario = runs[i].scenario;
    if (!scenario || !used(i)) continue;
    // The runs of a series share their errors, so n of them count as the root of n.
    add_equations(*scenario, slopes[i], prior.of(runs[i]), 1 / std::sqrt(sizes[runs[i].series]),
                  equations);
    wanted.emplace_back(scenario->deployment.engine, expert_format(*scenario));
  }

  const Eigen::VectorXd factors = most_likely(equations);
  CostsByEngine costs = prior;
  for (const auto& [engine, format] : wanted) {
    CostTerms terms = log_terms(prior[engine], format);
    for_each_factor(engine, format, [&](std::size_t term, Eigen::Index factor) {
      terms[term] += factors[factor] * term_spread(term);
    });
    costs[engine] = with_log_terms(costs[engine], terms, format);
  }
  return costs;
}

}  // namespace moesim
