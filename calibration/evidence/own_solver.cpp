#include "calibration/evidence/own_solver.hpp"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "calibration/evidence/levels.hpp"

namespace moesim::detail {
namespace {

// How the terms of a deployment that nobody has measured stray together, in units of its step's
// doubt. The spreads were chosen on the published runs, by the error on the rest of a series
// (docs/evidence.md).
const std::vector<Direction>& own_directions() {
  using enum term::Index;
  static const std::vector<Direction> all = [] {
    std::vector<Direction> made{
        {{kSmallKernels, kGemmFloors, kAttentionFloor, kExpertFloor, kSharedExpert, kSampling,
          kDrafting, kLinkLatency},
         1.0},
        {{kActivations, kDenseCompute, kExpertCompute, kPromptAttention, kImbalance, kLinkTransfer},
         1.0},
        {{kCacheReads, kDecodeAttention}, 3.5},
        {{kExpertWeights}, 1.0},
        {{kLaunches, kHost}, 2.0},
        {{kFrontend, kIntake, kTokenising, kHandOff, kWarmUp}, 4.0},
        {{}, 0.6}};
    for (std::size_t i = 0; i < term::kOfStep; ++i)
      made.back().terms.push_back(static_cast<term::Index>(i));
    for (std::size_t i = 0; i < term::kCount; ++i)
      made.push_back({{static_cast<term::Index>(i)}, 1.3});
    return made;
  }();
  return all;
}

// The covariance of each term's logarithm with a sum that has these slopes.
TermValues spread_over_terms(const TermValues& slopes) {
  TermValues spread{};
  for (const Direction& direction : own_directions()) {
    double along = 0;
    for (const term::Index each : direction.terms) along += slopes[each];
    for (const term::Index each : direction.terms)
      spread[each] += along * direction.spread * direction.spread;
  }
  return spread;
}

double dot_terms(const TermValues& a, const TermValues& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

class OwnSolver {
 public:
  explicit OwnSolver(std::span<const OwnObservation* const> runs)
      : runs_(static_cast<int>(runs.size())) {
    for (const OwnObservation* each : runs) {
      std::vector<std::vector<Group*>> pools;
      for (const std::vector<OwnLevel>& levels : each->levels) {
        pools.emplace_back();
        for (const OwnLevel& level : levels) {
          Group& group = groups_[group_name(level.group)];
          group.variance = std::max(group.variance, level.variance);
          group.runs.insert(each);
          pools.back().push_back(&group);
        }
      }
      for (const ObservedFigure& figure : each->run.figures) {
        if (own_scatter(figure) > 0) equations_.push_back({each, &figure, pools});
      }
    }
  }

  // Gauss-Newton steps. Errors and effects both follow Student's t: after the first step a figure
  // that no effect explains pulls less, and effects that have to be large are held back less.
  OwnRuns solve() {
    constexpr int kSteps = 5;
    for (int step = 0; step < kSteps; ++step) improve(step > 0);
    OwnRuns own{.runs = runs_};
    for (const TermLabel& label : kTermLabels) own.terms.emplace_back(label.name);
    for (const auto& [name, group] : groups_) {
      OwnEffect& stored =
          own.groups.emplace_back(OwnEffect{name, static_cast<int>(group.runs.size())});
      for (const double effect : group.effects)
        stored.effects.push_back(std::round(effect * 1e4) / 1e4);
    }
    return own;
  }

 private:
  struct Group {
    double variance = 0;
    std::set<const OwnObservation*> runs;
    TermValues effects{};
    std::map<int, TermValues> slopes;  // by equation
  };

  struct Equation {
    const OwnObservation* of;
    const ObservedFigure* figure;
    std::vector<std::vector<Group*>> pools;
  };

  // Notes the slopes in the groups. Returns the error, and what the effects should add up to along
  // them.
  std::pair<double, double> linearise(int index) {
    const auto& [of, figure, pools] = equations_[index];
    std::vector<TermValues> effects(pools.size());
    std::vector<TermValues> factors = of->run.factors;
    std::vector<TermValues> slopes = figure->shares;
    double sum = 1e-30;
    for (std::size_t pool = 0; pool < pools.size(); ++pool) {
      for (std::size_t i = 0; i < term::kCount; ++i) {
        for (const Group* group : pools[pool]) effects[pool][i] += group->effects[i];
        const double change = std::exp(effects[pool][i] - of->effects[pool][i]);
        factors[pool][i] *= change;
        sum += slopes[pool][i] *= change;
      }
    }
    const double error = of->run.error(*figure, factors);
    double wanted = -error;
    for (std::size_t pool = 0; pool < pools.size(); ++pool) {
      for (double& slope : slopes[pool]) slope *= figure->gain / sum;
      wanted += dot_terms(slopes[pool], effects[pool]);
      for (Group* group : pools[pool]) {
        for (std::size_t i = 0; i < term::kCount; ++i) group->slopes[index][i] += slopes[pool][i];
      }
    }
    return {error, wanted};
  }

  void improve(bool robust) {
    constexpr double kFreedom = 4;  // of Student's t
    constexpr double kLargest =
        2.5;  // of one group's effect; a run that needs more is not of its scenario
    const int count = static_cast<int>(equations_.size());
    Eigen::MatrixXd covariance = Eigen::MatrixXd::Zero(count, count);
    Eigen::VectorXd noises(count);
    Eigen::VectorXd wanted(count);
    for (auto& [name, group] : groups_) group.slopes.clear();
    for (int i = 0; i < count; ++i) {
      const auto [error, along] = linearise(i);
      const double noise = std::pow(own_scatter(*equations_[i].figure), 2);
      noises[i] = robust ? (kFreedom * noise + error * error) / (kFreedom + 1) : noise;
      wanted[i] = along;
    }
    for (const auto& [name, group] : groups_) {
      for (const auto& [row, slopes] : group.slopes) {
        const TermValues spread = spread_over_terms(slopes);
        for (const auto& [column, other] : group.slopes)
          covariance(row, column) += group.variance * dot_terms(spread, other);
      }
    }
    const Eigen::VectorXd weights =
        (covariance + Eigen::MatrixXd((noises / widening_).asDiagonal())).llt().solve(wanted);
    widening_ = std::max(1.0, (kFreedom + weights.dot(covariance * weights)) / (kFreedom + runs_));
    for (auto& [name, group] : groups_) {
      TermValues pull{};
      for (const auto& [row, slopes] : group.slopes) {
        for (std::size_t i = 0; i < term::kCount; ++i)
          pull[i] += group.variance * weights[row] * slopes[i];
      }
      group.effects = spread_over_terms(pull);
      for (double& effect : group.effects) effect = std::clamp(effect, -kLargest, kLargest);
    }
  }

  int runs_;
  double widening_ = 1;  // of every level's variance
  std::map<std::string, Group> groups_;
  std::vector<Equation> equations_;
};

}  // namespace

double term_covariance(const TermValues& a, const TermValues& b) {
  return dot_terms(spread_over_terms(a), b);
}

// Factors on the scatter of a published run, chosen as the spreads were. One server's TTFTs agree
// far better than those of many.
double own_scatter(const ObservedFigure& figure) {
  const FigureType type = kMetrics[figure.metric].type;
  if (type.kind == FigureKind::kTtft) return figure.scatter * (type.tail ? 0.6 : 0.4);
  return figure.scatter * (type.kind == FigureKind::kRate ? 0.8 : 1.2);
}

std::vector<OwnObservation> observe_own(const Validation& validation) {
  std::vector<OwnObservation> all;
  for (ObservedRun& run : observe(validation)) {
    const std::optional<Scenario>& scenario = validation.rows[run.row].run.scenario;
    if (!scenario) continue;
    OwnObservation& added = all.emplace_back(OwnObservation{std::move(run)});
    for (const auto& each : pools_of(scenario->deployment)) {
      added.levels.push_back(own_levels(*scenario, *each.pool));
      added.effects.push_back(own_effects(*scenario, *each.pool));
    }
  }
  return all;
}

OwnRuns solve_own_runs(std::span<const OwnObservation* const> runs) {
  return OwnSolver(runs).solve();
}

}  // namespace moesim::detail
