#include <algorithm>
#include <numeric>
#include <set>

#include "calibration/kernels/stages/reference.hpp"
#include "models/routing/health.hpp"

namespace moesim::kernels {
namespace {

// Takes the experts of the groups that lose out of the running.
void close_groups(const SelectExperts& call, std::vector<double>& scores) {
  const int size = call.logits.columns / call.groups;
  std::vector<std::pair<double, int>> merits;
  for (int group = 0; group < call.groups; ++group) {
    std::vector<double> own(scores.begin() + group * size, scores.begin() + (group + 1) * size);
    std::ranges::sort(own, std::greater{});
    merits.emplace_back(-own[0] - (call.bias != nullptr && size > 1 ? own[1] : 0), group);
  }
  std::ranges::sort(merits);
  for (int place = call.groups_per_token; place < call.groups; ++place) {
    std::fill_n(scores.begin() + merits[place].second * size, size, -kWrong);
  }
}

// Rounding may swap experts that all but tie, so it is their scores that are compared.
void compare_selection(Device& device, const SelectExperts& call, int token, ErrorMeter& meter) {
  const int experts = call.logits.columns;
  std::vector<double> weights = fetch_row(device, call.logits, token);
  if (call.sigmoid) {
    for (double& weight : weights) weight = 1 / (1 + std::exp(-weight / call.temperature));
  } else {
    softmax(weights, call.temperature);
  }
  std::vector<double> scores = weights;
  if (call.bias != nullptr) {
    std::ranges::transform(scores, fetch(device, call.bias, experts), scores.begin(), std::plus{});
  }
  close_groups(call, scores);
  std::vector<double> best = scores;
  std::ranges::sort(best, std::greater{});

  const auto ranking = fetch(device, call.ranking + std::int64_t{token} * call.depth, call.depth);
  std::set<int> seen;
  double total = 0;
  for (int place = 0; place < call.depth; ++place) {
    const int expert = ranking[place];
    if (expert == kNone && std::isinf(best[place])) continue;
    if (expert < 0 || expert >= experts || !seen.insert(expert).second) return meter.add(kWrong, 0);
    meter.add(scores[expert], best[place]);
    if (place < call.top_k) total += weights[expert];
  }
  const auto gates = fetch(device, call.gates + token * call.top_k, call.top_k);
  for (int slot = 0; slot < call.top_k; ++slot) {
    const double weight = ranking[slot] == kNone ? 0 : weights[ranking[slot]];
    meter.add(gates[slot], call.renormalise ? weight / total : weight);
  }
}

double health_error(Device& device, const Health& call) {
  const int tokens = call.logits.rows;
  const int experts = call.logits.columns;
  const auto logits = fetch(device, call.logits.floats(0), std::int64_t{tokens} * experts);
  const auto ranking = fetch(device, call.ranking, std::int64_t{tokens} * call.depth);
  HealthMeter reference(experts);
  for (std::int64_t token = 0; token < tokens; ++token) {
    const float* row = &logits[token * experts];
    const int* chosen = &ranking[token * call.depth];
    reference.add(std::vector<double>(row, row + experts),
                  std::vector<ExpertId>(chosen, chosen + call.top_k));
  }
  const HealthMeasures expected = reference.measures();
  const std::vector<double> got = fetch_row(device, call.measures, 0);
  ErrorMeter meter;
  meter.add(got[0] / expected.balance_hard, 1);
  meter.add(got[1] / expected.balance_soft, 1);
  meter.add(1 + got[2], 1 + expected.z_loss);  // these two can be 0
  meter.add(1 + got[3], 1 + expected.entropy);
  return meter.value();
}

bool is_sorted_right(Device& device, const SortByExpert& call) {
  const std::vector<int> choices = fetch(device, call.choices, call.assignments);
  const std::vector<int> order = fetch(device, call.order, call.assignments);
  const std::vector<int> row_of = fetch(device, call.row_of, call.assignments);
  const auto held = [&](int expert) {
    return expert >= 0 && expert / call.per_bucket < call.buckets;
  };
  std::vector<int> offsets(call.buckets + 1);
  for (const int expert : choices) {
    if (held(expert)) ++offsets[expert / call.per_bucket + 1];
  }
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  for (int a = 0; a < call.assignments; ++a) {
    const int row = row_of[a];
    const int bucket = choices[a] / call.per_bucket;
    const bool right = held(choices[a])
                           ? row >= offsets[bucket] && row < offsets[bucket + 1] && order[row] == a
                           : row == kNone;
    if (!right) return false;
  }
  return offsets == fetch(device, call.offsets, offsets.size());
}

bool covers_each_row_once(Device& device, const PlanTiles& call) {
  const std::vector<int> offsets = fetch(device, call.offsets, call.experts + 1);
  int next = 0;
  for (const Tile& tile : fetch<Tile>(device, call.tiles, call.tile_count)) {
    if (tile.rows == 0) continue;
    if (tile.expert < 0 || tile.expert >= call.experts || tile.first_row != next ||
        next < offsets[tile.expert] ||
        tile.rows != std::min(call.tile_rows, offsets[tile.expert + 1] - next)) {
      return false;
    }
    next += tile.rows;
  }
  return next == offsets.back();
}

}  // namespace

Stage stage(std::string name, const SelectExperts& call) {
  const int tokens = call.logits.rows;
  const auto error = [call](Device& device) {
    constexpr int kTokensChecked = 32;
    ErrorMeter meter;
    for (const int token : sample_of(call.logits.rows, kTokensChecked)) {
      compare_selection(device, call, token, meter);
    }
    return meter.value();
  };
  return {
      std::move(name),
      {call},
      {as_output(call.ranking, tokens * call.depth), as_output(call.gates, tokens * call.top_k)},
      error,
      tolerance_of(Format::kFloat)};
}

Stage stage(std::string name, const Health& call) {
  return {std::move(name),
          {TokenHealth{call}, ExpertHealth{call}, LayerHealth{call}},
          {call.by_token, call.by_expert, call.measures},
          [call](Device& device) { return health_error(device, call); },
          tolerance_of(Format::kFloat)};
}

Stage stage(std::string name, const SortByExpert& call) {
  return {std::move(name),
          {call},
          {as_output(call.offsets, call.buckets + 1), as_output(call.order, call.assignments),
           as_output(call.row_of, call.assignments)},
          [call](Device& device) { return is_sorted_right(device, call) ? 0 : kWrong; }};
}

Stage stage(std::string name, const PlanTiles& call) {
  return {
      std::move(name), {call}, {as_output(call.tiles, call.tile_count)}, [call](Device& device) {
        return covers_each_row_once(device, call) ? 0 : kWrong;
      }};
}

}  // namespace moesim::kernels
