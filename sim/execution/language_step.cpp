#include "sim/execution/language_step.hpp"

#include <algorithm>
#include <bit>

namespace moesim {
namespace {

// vLLM's least tokens on a rank for dual-batch overlap.
constexpr int kOverlapDecodeTokens = 32;
constexpr int kOverlapPromptTokens = 512;

// The sizes that engines capture: 1, 2, 4, then multiples of 8 up to 256, and of 16 above.
int graph_size(int tokens) {
  if (tokens <= 8) return static_cast<int>(std::bit_ceil<unsigned>(tokens));
  return tokens <= 256 ? (tokens + 7) & ~7 : (tokens + 15) & ~15;
}

}  // namespace

LanguageStep::LanguageStep(const StageSite& site, ExpertStages stages, Warnings& warnings)
    : StepModel(std::move(stages)),
      site_(site),
      attention_(site, warnings),
      tokens_(site, warnings),
      rng_(Seed(site.scenario->seed).stream("cached routes", site.first)) {
  const Pool& pool = *site.pool;
  if (pool.pp == 1) return;
  // Each GPU sends its share of the hidden states and the residual, over the longest of the hops.
  const auto send = [&](double tokens) {
    Seconds longest{};
    for (int stage = 1; stage < pool.pp; ++stage) {
      const GpuId to = site.first + stage * pool.stage_gpus();
      longest =
          std::max(longest, send_time(*site.topology, *site.profile, to - pool.stage_gpus(), to,
                                      Bytes{4.0 * site.model->hidden * tokens / pool.tp}));
    }
    return longest;
  };
  hand_on_fixed_ = send(1);
  hand_on_token_ = (send(pool.max_batch_tokens + 1) - hand_on_fixed_) / pool.max_batch_tokens;
}

StepOutcome LanguageStep::run(const StepPlan& plan, std::vector<LayerDetail>* detail) {
  const EngineCosts& costs = site_.costs();
  StepOutcome outcome;
  const Shape shape = measure(plan, outcome);
  add_ranks(plan, shape, outcome);
  for (const auto& stage : stages()) {
    outcome.experts_read = add_experts(*stage, plan, outcome, detail).touched / outcome.passes;
  }
  if (outcome.passes > 1 || site_.pool->shared_expert_overlap) overlap(shape, outcome);
  if (site_.scenario->deployment.speculative) add_drafting(shape, outcome);

  StepTime& time = outcome.time;
  if (!shape.graphed) {  // the GPU cannot run ahead of the launches
    const Seconds launches =
        microseconds(costs.eager_kernel_us * tokens_.kernels() * outcome.passes);
    time.overhead += std::max(Seconds{}, launches - time.total());
  }
  time.dense += tokens_(shape.sampled).head;
  time.overhead += costs.step(shape.requests);
  outcome.host = costs.host(shape.requests);
  return outcome;
}

LanguageStep::Shape LanguageStep::measure(const StepPlan& plan, StepOutcome& outcome) {
  Shape shape{.idlest = plan.ranks[0]->tokens()};
  for (const RankStep* rank : plan.ranks) {
    const int prompts = static_cast<int>(rank->chunks.size());
    shape.busiest = std::max(shape.busiest, rank->tokens());
    shape.idlest = std::min(shape.idlest, rank->tokens());
    shape.sampled = std::max(shape.sampled, rank->decode_tokens + prompts);
    shape.requests = std::max(shape.requests, rank->decoders + prompts);
    outcome.tokens += rank->tokens();
    outcome.prompt_tokens += rank->prompt_tokens;
    outcome.requests += rank->decoders + prompts;
    most_decoders_ = std::max(most_decoders_, rank->decoders);
    most_prompt_tokens_ = std::max(most_prompt_tokens_, rank->prompt_tokens);
  }
  most_rank_tokens_ = std::max(most_rank_tokens_, shape.busiest);
  const bool prompts = outcome.prompt_tokens > 0;
  shape.graphed = shape.busiest <= site_.scenario->deployment.graph_tokens(*site_.pool, prompts);
  const int least = prompts ? kOverlapPromptTokens : kOverlapDecodeTokens;
  if (site_.pool->dual_batch_overlap && shape.idlest >= least) outcome.passes = 2;
  return shape;
}

// Under a graph every rank is padded to the same size. The halves of a step each read the weights.
void LanguageStep::add_ranks(const StepPlan& plan, const Shape& shape, StepOutcome& outcome) {
  const int passes = outcome.passes;
  const auto size_of = [&](int tokens) {
    const int size = shape.graphed ? graph_size(shape.busiest) : tokens;
    return passes == 1 ? size : ceil_div(size, passes);
  };
  StepTime& time = outcome.time;
  const double share = 1.0 / static_cast<double>(plan.ranks.size());
  Seconds slowest{};
  int gathered = 0;
  for (const RankStep* rank : plan.ranks) {
    const int size = size_of(rank->tokens());
    gathered += size;
    const TokenTimes::Row row = tokens_(size);
    const Seconds router =
        plan.cached_routes == 0
            ? row.router
            : tokens_(static_cast<int>(size * (1 - plan.cached_routes) + rng_.uniform())).router;
    const Seconds attention = attention_(*rank) + row.projections * passes;
    const Seconds dense = (row.dense + row.shared + router) * passes;
    slowest = std::max(slowest, attention + dense);
    time.attention += attention * share;
    time.dense += dense * share;
  }
  time.straggling = std::max(Seconds{}, slowest - time.attention - time.dense);
  const TokenTimes::Row busiest = tokens_(size_of(shape.busiest));
  const TokenTimes::Gathering gathering = tokens_.gathering(gathered);
  time.communication = (busiest.collectives + gathering.time) * passes;
  outcome.sent.add(busiest.sent, passes);
  outcome.sent.add(gathering.sent, passes);
}

// With two halves, one computes while the other is sent. That hides only a part: the two share the
// GPU's processors and memory, and their stages are of unequal length. Otherwise the shared expert
// may run while the routed ones' tokens are sent.
void LanguageStep::overlap(const Shape& shape, StepOutcome& outcome) {
  StepTime& time = outcome.time;
  if (outcome.passes > 1) {
    time.communication -=
        std::min(time.communication, time.compute()) * (1 - site_.costs().overlap_exposed);
    return;
  }
  const TokenTimes::Row busiest = tokens_(shape.busiest);
  const Seconds sending = busiest.moe_reductions + tokens_.gathering(outcome.tokens).time +
                          outcome.experts.time.exchange;
  time.communication -= std::min({busiest.shared, sending, time.communication});
}

// A drafter's layer costs what the step's average layer does. It sees prompts once, and runs once
// for each draft token.
void LanguageStep::add_drafting(const Shape& shape, StepOutcome& outcome) {
  const auto& speculation = site_.scenario->deployment.speculative;
  if (!speculation || speculation->draft_layers == 0) return;
  const double decoding = 1 - 1.0 * outcome.prompt_tokens / outcome.tokens;
  const double runs = 1 + (speculation->tokens - 1) * decoding;
  const StepTime body = outcome.time;
  outcome.time.add(
      body, runs * speculation->draft_layers / static_cast<double>(site_.model->layers.size()));
  outcome.time.dense += tokens_(shape.requests).head * speculation->tokens;
}

void LanguageStep::check_sizes(Warnings& warnings) const {
  attention_.check_sizes(most_decoders_, most_prompt_tokens_, warnings);
  tokens_.check_tokens(most_rank_tokens_, warnings);
  for (const auto& stage : stages()) stage->timer().check_tokens(most_rank_tokens_, warnings);
}

}  // namespace moesim
