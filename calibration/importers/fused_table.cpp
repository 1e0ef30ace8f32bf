// Reads the timings of kernels that dispatch, compute and combine at once. Their table names a rule
// of routing, so the work of the busiest rank is worked out here.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "calibration/importers/readers.hpp"
#include "core/lines.hpp"
#include "core/random.hpp"

namespace moesim::detail {
namespace {

struct FusedLayer {
  ExpertShape shape;
  int ranks = 0;
  double tokens = 0;  // of all the ranks

  int held() const { return ceil_div(shape.experts, ranks); }
  double rows() const { return tokens * shape.top_k; }
};

// Rows go to the experts in turn.
ExpertWork balanced_work(const FusedLayer& layer) {
  const double rows = layer.rows() / layer.ranks;
  const double experts = std::min<double>(rows, layer.held());
  return {layer.tokens, rows, experts, experts * std::ceil(rows / experts / kTileRows)};
}

// aiconfigurator's rule: each expert's weight is drawn from a power law, whose ends depend on
// whether there are more rows than experts. Rows follow the weights.
std::vector<double> power_law_rows(const FusedLayer& layer, double exponent, Rng& rng) {
  const bool few = layer.rows() <= layer.shape.experts;
  const double least = std::pow(few ? 0.01 : 1, 1 - exponent);
  const double most = std::pow(few ? 2 : 0.8 * layer.tokens, 1 - exponent);
  std::vector<double> rows(layer.shape.experts);
  for (double& each : rows)
    each = std::pow(least + (most - least) * rng.uniform(), 1 / (1 - exponent));
  const double scale = layer.rows() / std::accumulate(rows.begin(), rows.end(), 0.0);
  double carried = 0.5;  // so that rounding keeps the sum
  for (double& each : rows) {
    carried += std::min(each * scale, layer.tokens);
    each = std::floor(carried);
    carried -= each;
  }
  return rows;
}

ExpertWork busiest_rank(const FusedLayer& layer, const std::vector<double>& rows) {
  std::vector<ExpertWork> ranks(layer.ranks);
  for (int expert = 0; expert < layer.shape.experts; ++expert) {
    ExpertWork& work = ranks[expert / layer.held()];
    work.rows += rows[expert];
    work.experts += rows[expert] > 0 ? 1 : 0;
    work.tiles += std::ceil(rows[expert] / kTileRows);
  }
  return std::ranges::max(ranks, {}, &ExpertWork::rows);
}

ExpertWork power_law_work(const FusedLayer& layer, double exponent) {
  constexpr int kDraws = 32;
  Rng rng = Seed(0).stream("power law");
  ExpertWork mean{layer.tokens};
  for (int draw = 0; draw < kDraws; ++draw) {
    const ExpertWork work = busiest_rank(layer, power_law_rows(layer, exponent, rng));
    mean.rows += work.rows / kDraws;
    mean.experts += work.experts / kDraws;
    mean.tiles += work.tiles / kDraws;
  }
  return mean;
}

ExpertWork fused_work(const CsvReader& table, const FusedLayer& layer) {
  const std::string_view routing = table.text("routing");
  if (routing == "balanced") return balanced_work(layer);
  const double exponent =
      routing.starts_with("pl") ? parse_number(routing.substr(2)).value_or(0) : 0;
  if (!(exponent > 1 && exponent <= 10)) {
    table.fail("routing",
               "must be balanced, or pl and an exponent from above 1 to 10, such as pl1.01");
  }
  return power_law_work(layer, exponent);
}

}  // namespace

void read_fused_expert_table(const Path& file, Measurements& into, Warnings& warnings) {
  constexpr Range kExperts{1, 16384};
  for_each_timing(file, into, warnings, [&](const CsvReader& table, Sample sample) {
    const int experts = table.integer("experts", kExperts);
    const Range some{1, 1.0 * experts};
    const ExpertShape shape{table.integer("hidden", kDimension), table.integer("inter", kDimension),
                            experts, table.integer("topk", some), format_in(table, "dtype")};
    const int ranks = table.integer("ep", some);
    const FusedLayer layer{shape, ranks, ranks * count_in(table, "tokens_per_rank")};
    sample.size = layer.tokens;
    sample.shape = fmt::format("{} experts of {} x {}, top-{}, ep {}", experts, shape.hidden,
                               shape.width, shape.top_k, ranks);
    into.kernels.push_back({sample,
                            {KernelFamily::kFusedExperts, shape.format},
                            expert_load(shape, true, fused_work(table, layer)),
                            shape.hidden,
                            shape.width});
  });
}

}  // namespace moesim::detail
