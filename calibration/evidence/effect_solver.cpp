// Gauss-Newton steps, each reweighted for Student's t and solved by conjugate gradients. The
// unknowns are the effects in units of their spreads.
#include "calibration/evidence/effect_solver.hpp"

#include <Eigen/SparseCore>
#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "calibration/evidence/levels.hpp"

namespace moesim::detail {
namespace {

using Vector = Eigen::VectorXd;
using Sparse = Eigen::SparseMatrix<double, Eigen::RowMajor>;
using Entries = std::vector<Eigen::Triplet<double>>;

constexpr int kNewtonSteps = 8;
constexpr int kMostGradientSteps = 80;
constexpr int kTermsOfPool = term::kCount;
// So that a run whose settings were not what its row says pulls little.
constexpr double kDegreesOfFreedom = 2;
// Most groups are much like the wider ones, and a few very unlike them.
constexpr double kFreedomOfEffects = 3;
// What the TTFTs of a family, and of a series, share beyond all effects: their logarithm's spread.
constexpr double kFamilyTtftSpread = 0.1;
constexpr double kSeriesTtftSpread = 0.12;

Sparse matrix_of(const Entries& entries, std::size_t rows, int columns) {
  Sparse matrix(static_cast<Eigen::Index>(rows), columns);
  matrix.setFromTriplets(entries.begin(), entries.end());
  return matrix;
}

class EffectSolver {
 public:
  explicit EffectSolver(std::span<const ObservedRun* const> runs) {
    for (const ObservedRun* run : runs) add(*run);
    const std::size_t rows = pools_.size() * term::kCount + equations_.size();
    // A figure's own offsets follow the terms of all the pools.
    for (const auto& offset : offsets_) {
      entries_.emplace_back(static_cast<int>(pools_.size()) * kTermsOfPool + offset.row(),
                            offset.col(), offset.value());
    }
    to_terms_ = matrix_of(entries_, rows, unknowns_);
    effects_ = Vector::Zero(unknowns_);
  }

  void solve() {
    for (int step = 0; step < kNewtonSteps; ++step) improve(step);
  }

  std::vector<EvidenceGroup> groups() const {
    std::vector<EvidenceGroup> stored;
    for (const auto& [traits, group] : groups_) {
      if (!group.level->stored) continue;
      EvidenceGroup& made = stored.emplace_back(EvidenceGroup{
          traits, static_cast<int>(group.runs.size()), static_cast<int>(group.families.size())});
      int unknown = group.first;
      for (const Direction& direction : group.level->directions) {
        for (const term::Index each : direction.terms)
          made.effects[each] += direction.spread * effects_[unknown];
        ++unknown;
      }
      for (double& effect : made.effects) effect = std::round(effect * 1000) / 1000;
    }
    return stored;
  }

 private:
  struct Group {
    const Level* level = nullptr;
    int first = 0;  // of its unknowns
    std::set<const ObservedRun*> runs;
    std::set<std::string> families;
  };

  struct Equation {
    const ObservedRun* run;
    const ObservedFigure* figure;
    std::vector<int> pools;
  };

  // Pools with the same traits have the same factors, and are one here.
  int add_pool(const ObservedRun& run, const Traits& traits) {
    const auto [pool, fresh] = pools_.emplace(traits, static_cast<int>(pools_.size()));
    for (const Level& level : evidence_levels()) {
      for (const Traits& name : groups_at(level, traits)) {
        const auto [found, added] = groups_.emplace(name, Group{&level, unknowns_});
        Group& group = found->second;
        if (added) unknowns_ += static_cast<int>(level.directions.size());
        group.runs.insert(&run);
        group.families.insert(run.family);
        for (int i = 0; fresh && i < std::ssize(level.directions); ++i) {
          for (const term::Index each : level.directions[i].terms) {
            entries_.emplace_back(pool->second * kTermsOfPool + static_cast<int>(each),
                                  group.first + i, level.directions[i].spread);
          }
        }
      }
    }
    return pool->second;
  }

  void add_offset(std::string_view kind, const ObservedRun& run, double spread) {
    const auto [found, added] =
        ttft_offsets_.emplace(std::pair{kind, trait_value(run.traits[0], kind)}, unknowns_);
    if (added) ++unknowns_;
    offsets_.emplace_back(static_cast<int>(equations_.size()), found->second, spread);
  }

  void add(const ObservedRun& run) {
    std::vector<int> pools;
    pools.reserve(run.traits.size());
    for (const Traits& traits : run.traits) pools.push_back(add_pool(run, traits));
    for (const ObservedFigure& figure : run.figures) {
      if (figure.scatter == 0) continue;
      if (kMetrics[figure.metric].type.kind == FigureKind::kTtft) {
        add_offset("family", run, kFamilyTtftSpread);
        add_offset("series", run, kSeriesTtftSpread);
      }
      equations_.push_back({&run, &figure, pools});
    }
  }

  // Adds the equation's slopes by the logarithms of the factors, and returns its error. Both are
  // weighted.
  double linearise(int index, const Vector& logs, bool robust, Entries& slopes) const {
    const auto& [run, figure, pools] = equations_[index];
    std::vector<TermValues> factors(pools.size());
    std::vector<std::pair<int, double>> parts;
    double sum = 0;
    for (std::size_t pool = 0; pool < pools.size(); ++pool) {
      for (int i = 0; i < kTermsOfPool; ++i) {
        const int row = pools[pool] * kTermsOfPool + i;
        factors[pool][i] = std::exp(logs[row]);
        const double part = figure->shares[pool][i] * factors[pool][i] / run->factors[pool][i];
        if (part > 0) parts.emplace_back(row, part);
        sum += part;
      }
    }
    const int offset = static_cast<int>(pools_.size()) * kTermsOfPool + index;
    const double error = (run->error(*figure, factors) + logs[offset]) / figure->scatter;
    constexpr double kFirstWeight = 0.3;  // before any error is small
    const double weight = std::sqrt(
        robust ? (kDegreesOfFreedom + 1) / (kDegreesOfFreedom + error * error) : kFirstWeight);
    for (const auto& [row, part] : parts)
      slopes.emplace_back(index, row, weight * figure->gain * part / sum / figure->scatter);
    slopes.emplace_back(index, offset, weight / figure->scatter);
    return weight * error;
  }

  // How hard each unknown is pulled to 0. The population's effects, and the offsets, stay normal.
  Vector pulls(bool robust) const {
    Vector pull = Vector::Ones(unknowns_);
    for (const auto& [traits, group] : groups_) {
      for (int i = 0; robust && !traits.empty() && i < std::ssize(group.level->directions); ++i) {
        if (!group.level->directions[i].heavy_tailed) continue;
        const double effect = effects_[group.first + i];
        pull[group.first + i] = (kFreedomOfEffects + 1) / (kFreedomOfEffects + effect * effect);
      }
    }
    return pull;
  }

  // The first steps trust all runs, and then all effects, alike.
  void improve(int round) {
    const Vector pull = pulls(round > 1);
    const Vector logs = to_terms_ * effects_;
    Entries entries;
    Vector errors(equations_.size());
    for (int i = 0; i < errors.size(); ++i) errors[i] = linearise(i, logs, round > 0, entries);
    const Sparse slopes = matrix_of(entries, equations_.size(), static_cast<int>(logs.size()));
    const auto back = [&](const Vector& by_equation) -> Vector {
      return to_terms_.transpose() * Vector(slopes.transpose() * by_equation);
    };
    Vector residual = -back(errors) - pull.cwiseProduct(effects_);
    Vector direction = residual;
    constexpr double kSettled = 1e-4;
    for (int step = 0; step < kMostGradientSteps && residual.squaredNorm() > kSettled; ++step) {
      const Vector curved =
          back(slopes * Vector(to_terms_ * direction)) + pull.cwiseProduct(direction);
      const double before = residual.squaredNorm();
      const double length = before / direction.dot(curved);
      effects_ += length * direction;
      residual -= length * curved;
      direction = residual + residual.squaredNorm() / before * direction;
    }
  }

  std::map<Traits, int> pools_;
  std::map<Traits, Group> groups_;
  std::map<std::pair<std::string_view, std::string_view>, int> ttft_offsets_;
  std::vector<Equation> equations_;
  Entries entries_;
  Entries offsets_;
  int unknowns_ = 0;
  Sparse to_terms_;  // from the unknowns to the logarithms of each pool's factors
  Vector effects_;
};

}  // namespace

std::vector<EvidenceGroup> solve_effects(std::span<const ObservedRun* const> runs) {
  if (runs.empty()) return {};
  EffectSolver solver(runs);
  solver.solve();
  return solver.groups();
}

}  // namespace moesim::detail
