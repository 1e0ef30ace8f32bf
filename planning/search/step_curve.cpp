#include "planning/search/step_curve.hpp"

#include <algorithm>
#include <cmath>

#include "sim/execution/token_times.hpp"
#include "sim/experts/layer_timer.hpp"

namespace moesim {
namespace {

// One layer's dispatch and combine, when every GPU sends `tokens` evenly to all.
Seconds even_exchange(const Model& model, const Collectives& stage, ExchangeMode mode,
                      double tokens) {
  const int top_k = model.experts.top_k;
  const auto reached = [&](int places) { return tokens * (1 - std::pow(1 - 1.0 / places, top_k)); };
  const std::size_t gpus = stage.ranks();
  const double to_rank =
      mode == ExchangeMode::kLowLatency ? tokens * top_k / stage.ranks() : reached(stage.ranks());
  // A model that chooses groups first reaches fewer domains.
  const double grouped = 1.0 * model.experts.groups_per_token / model.experts.groups;
  const double to_domain =
      std::min(reached(stage.domains()), tokens * std::max(grouped, 1.0 / stage.domains()));
  const TokenTraffic traffic{std::vector(gpus * gpus, static_cast<float>(to_rank)),
                             std::vector(gpus * stage.domains(), static_cast<float>(to_domain))};
  const Bytes state{2.0 * model.hidden};
  const bool fp8 = model.precision.experts.dtype == Dtype::kFp8;
  const ExchangeTime time = stage.exchange(mode, traffic, fp8 ? state / 2 : state, state);
  return time.dispatch + time.combine;
}

}  // namespace

Seconds StepCurve::Doublings::operator()(double tokens) const {
  tokens = std::max(1.0, tokens);
  const int below = std::min<int>(std::ilogb(tokens), std::ssize(times) - 2);
  return times[below] + (times[below + 1] - times[below]) * (tokens / (1 << below) - 1);
}

StepCurve::StepCurve(const Scenario& scenario, const Model& model, const Pool& pool)
    : costs_(profile_of(pool).engine_costs),
      decode_(scenario.cluster.node.gpu, profile_of(pool), decode_shape(model, pool.tp), doubts_),
      prefill_(scenario.cluster.node.gpu, profile_of(pool), prefill_shape(model, pool.tp), doubts_),
      full_layers_(model.layers_with(Reach::kFull)),
      dp_(pool.dp),
      decode_graph_tokens_(scenario.deployment.graph_tokens(pool, false)),
      prompt_graph_tokens_(scenario.deployment.graph_tokens(pool, true)) {
  Cluster cluster = scenario.cluster;
  cluster.nodes = ceil_div(pool.stage_gpus(), cluster.node.gpus);
  const Topology topology({cluster});
  const StageSite site{&scenario, &model, &pool, &profile_of(pool), &topology};
  TokenTimes token_times(site, doubts_);
  launches_ = microseconds(costs_.eager_kernel_us * token_times.kernels());
  std::optional<LayerTimer> layer;
  if (model.moe_layers() > 0) layer.emplace(site, ExpertLoad{}, doubts_);
  std::optional<Collectives> stage;
  if (pool.exchanges_tokens()) stage = site.collectives(pool.stage_gpus());

  for (std::size_t i = 0; i < rank_.times.size(); ++i) {
    const int tokens = 1 << i;
    const TokenTimes::Row row = token_times(tokens);
    rank_.times[i] = row.projections + row.dense + row.shared + row.router + row.collectives;
    head_.times[i] = row.head;
    if (!layer) continue;
    experts_.times[i] = layer->even(tokens, model.experts.top_k).time * model.moe_layers() +
                        token_times.gathering(tokens).time;
    if (!stage) continue;
    const auto exchange = [&](bool prompts) {
      return even_exchange(model, *stage, exchange_mode(pool.all_to_all, prompts),
                           1.0 * tokens / pool.tp) *
             (model.moe_layers() * costs_.collective_scale);
    };
    decode_exchange_.times[i] = exchange(false);
    prompt_exchange_.times[i] = exchange(true);
  }
  doubts_.clear();
}

// Windowed and linear layers are left out.
Seconds StepCurve::attention(const Work& work) const {
  Seconds time{};
  if (work.decoders > 0) {
    const double decoders = std::max(1.0, work.decoders);
    time += decode_(decoders, decoders * work.context);
  }
  if (work.prompt_tokens > 0)
    time += prefill_(work.prompt_tokens, work.prompt_tokens * work.prompt_length / 2);
  return time * full_layers_;
}

Seconds StepCurve::operator()(const Work& work) const {
  const bool prompts = work.prompt_tokens > 0;
  const double tokens = work.decoders + work.prompt_tokens;
  Seconds time = rank_(tokens) + attention(work) +
                 experts_(work.decoders * dp_ + work.all_prompt_tokens) +
                 (prompts ? prompt_exchange_ : decode_exchange_)(tokens);
  if (tokens > (prompts ? prompt_graph_tokens_ : decode_graph_tokens_))
    time = std::max(time, launches_);
  time += head_(work.decoders) + costs_.step(work.decoders);
  return std::max(time, costs_.host(work.decoders));
}

}  // namespace moesim
