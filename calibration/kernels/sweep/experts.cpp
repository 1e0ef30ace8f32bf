#include <algorithm>

#include "calibration/kernels/sweep/points.hpp"
#include "core/random.hpp"

namespace moesim::kernels {
namespace {

// Assignments go round the ranks, and within each round its experts.
std::vector<float> balanced_logits(const LayerShape& shape, int tokens, Rng& rng) {
  constexpr float kLead = 4;
  const int experts = shape.experts.count;
  std::vector<float> logits(static_cast<std::size_t>(tokens) * experts);
  for (float& logit : logits) logit = static_cast<float>(rng.uniform());
  for (int a = 0; a < tokens * shape.experts.top_k; ++a) {
    const int expert = a % shape.ep * shape.held() + a / shape.ep % shape.held();
    logits[static_cast<std::size_t>(a / shape.experts.top_k) * experts + expert] += kLead;
  }
  return logits;
}

// Log-normal popularity and Gumbel noise. The most popular rank comes first, and so is timed.
std::vector<float> skewed_logits(const LayerShape& shape, int tokens, Rng& rng) {
  constexpr double kSigma = 1;  // a load CV near 1, as the most skewed real models have
  const int experts = shape.experts.count;
  std::vector<double> popularity(experts);
  std::vector<double> by_rank(shape.ep);
  for (int e = 0; e < experts; ++e) {
    by_rank[e / shape.held()] += std::exp(popularity[e] = kSigma * rng.normal());
  }
  const auto busiest = std::ranges::max_element(by_rank) - by_rank.begin();
  std::rotate(popularity.begin(), popularity.begin() + busiest * shape.held(), popularity.end());
  std::vector<float> logits(static_cast<std::size_t>(tokens) * experts);
  for (std::size_t i = 0; i < logits.size(); ++i) {
    logits[i] = static_cast<float>(popularity[i % experts] - std::log(rng.exponential()));
  }
  return logits;
}

Row expert_row(const Subject& subject, Format format, Load load, int tokens, const ExpertFfn& ffn) {
  constexpr int kTableTileRows = 64;
  const LayerShape shape = subject.layer(format);
  const std::vector<int>& offsets = ffn.offsets();
  int tiles = 0;
  for (int e = 0; e < shape.held(); ++e)
    tiles += pieces(offsets[e + 1] - offsets[e], kTableTileRows);
  const char* routing = load == Load::kBalanced ? "balanced" : "skewed";
  const Bytes in_and_out{2.0 * tokens * shape.hidden * size_of(Format::kBf16)};
  return {.table = "moe_ffn",
          .title = fmt::format("experts {} {} {} x{}", subject.model.name, name_of(format), routing,
                               tokens),
          .cells = {{"scope", "layer"},
                    {"dtype", name_of(format)},
                    {"hidden", shape.hidden},
                    {"inter", shape.experts.width},
                    {"experts", shape.experts.count},
                    {"topk", shape.experts.top_k},
                    {"tp", shape.tp},
                    {"ep", shape.ep},
                    {"routing", routing},
                    {"tokens", tokens},
                    {"active_experts", ffn.active_experts()},
                    {"rank_rows", offsets.back()},
                    {"tiles64", tiles}},
          .demand = {ffn.weights_read() + in_and_out,
                     Flops{6.0 * offsets.back() * shape.hidden * shape.width()}, format}};
}

}  // namespace

void route(Workspace& space, Routing& routing, const LayerShape& shape, Load load) {
  constexpr int kMostDraws = 1000;
  const auto logits = load == Load::kBalanced ? balanced_logits : skewed_logits;
  Rng rng(space.fresh_seed());
  for (int draw = 0; draw < kMostDraws; ++draw) {
    routing.set_logits(logits(shape, routing.input().rows, rng));
    verify(space.device(), routing.choose());
    if (fetch(space.device(), routing.sorted().offsets + shape.held(), 1)[0] > 0) return;
  }
  throw CannotMeasure("no token chooses this rank's experts");
}

void measure_experts(Workspace& space, Recorder& recorder, const Subject& subject, Format format,
                     Load load, int tokens, const std::vector<ExpertMethod>& methods) {
  const LayerShape shape = subject.layer(format);
  Routing routing(space, shape, tokens);
  route(space, routing, shape, load);
  ExpertFfn ffn(space, shape, routing);
  std::vector<Row> rows;
  for (const ExpertMethod method : methods) {
    const auto layer = [&](int turn) {
      Stages stages = routing.choose();
      extend(stages, ffn.routed(method, turn));
      stages.push_back(ffn.combine(false));
      return stages;
    };
    recorder.attempt(
        fmt::format("{} experts of {} by {}", name_of(format), subject.model.name, name_of(method)),
        [&] {
          Row row = expert_row(subject, format, load, tokens, ffn);
          row.title += ", " + name_of(method);
          row.cells.insert(row.cells.begin(), {"kernel", name_of(method)});
          row.timing = check_and_time(space.device(), layer, ffn.copies());
          rows.push_back(row);
        });
  }
  std::ranges::sort(rows, {}, [](const Row& row) { return row.timing.median; });
  for (std::size_t i = 1; i < rows.size(); ++i) rows[i].flag = "slower_method";
  for (const Row& row : rows) recorder.add(row);
}

}  // namespace moesim::kernels
