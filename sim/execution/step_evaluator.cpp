#include "sim/execution/step_evaluator.hpp"

#include <algorithm>
#include <bit>
#include <type_traits>

namespace moesim::detail {
namespace {

// The sizes that engines capture: 1, 2, 4, then multiples of 8 up to 256, and of 16 above.
int captured_size(int tokens) {
  if (tokens <= 8) return static_cast<int>(std::bit_ceil<unsigned>(tokens));
  return tokens <= 256 ? (tokens + 7) & ~7 : (tokens + 15) & ~15;
}

}  // namespace

StepEvaluator::StepEvaluator(const StageSite& site, const StepGraph& graph, int memo_slots,
                             Warnings& warnings)
    : rules_(graph.rules), costs_(site.costs()), by_tokens_(costs_, memo_slots) {
  for (const LayerOperators& alike : graph.classes) {
    for (const Operator& each : alike.operators) add({site, each, alike.layers, warnings});
  }
  if (site.pool->pp > 1) time_hand_on(site, graph.hand_on);
}

// A kind of operator that nothing times does not compile.
void StepEvaluator::add(const PlacedOperator& placed) {
  launches_ += placed.op.launches * placed.layers;
  std::visit(
      [&]<class Kind>(const Kind& kind) {
        if constexpr (std::is_same_v<Kind, op::RoutedExperts>) {
          by_routing_.push_back(kind);
        } else if constexpr (requires(ContextOperators & timed) { timed.add(kind, placed); }) {
          by_context_.add(kind, placed);
        } else {
          by_tokens_.add(kind, placed);
        }
      },
      placed.op.kind);
}

// Every hop is taken to be as long as the longest.
void StepEvaluator::time_hand_on(const StageSite& site, Bytes per_token) {
  const Pool& pool = *site.pool;
  const auto send = [&](double tokens) {
    Seconds longest{};
    for (int stage = 1; stage < pool.pp; ++stage) {
      const GpuId to = site.first + stage * pool.stage_gpus();
      longest = std::max(longest, send_time(*site.topology, *site.profile, to - pool.stage_gpus(),
                                            to, per_token * tokens));
    }
    return longest;
  };
  hand_on_fixed_ = send(1);
  hand_on_token_ = (send(pool.max_batch_tokens + 1) - hand_on_fixed_) / pool.max_batch_tokens;
}

inline StepShape StepEvaluator::shape_of(std::span<const RankLoad> ranks,
                                         StepOutcome& outcome) const {
  StepShape shape{.idlest = ranks.front().tokens()};
  for (const RankLoad& rank : ranks) {
    shape.ranks += rank.ranks;
    shape.tokens += rank.ranks * rank.tokens();
    shape.busiest = std::max(shape.busiest, rank.tokens());
    shape.idlest = std::min(shape.idlest, rank.tokens());
    shape.sampled = std::max(shape.sampled, rank.decode_tokens + rank.prompts);
    shape.requests = std::max(shape.requests, rank.decoders + rank.prompts);
    outcome.prompt_tokens += rank.ranks * rank.prompt_tokens;
    outcome.requests += rank.ranks * (rank.decoders + rank.prompts);
  }
  shape.prompts = outcome.prompt_tokens > 0;
  shape.graphed = shape.busiest <= rules_.graphed.of(shape.prompts);
  if (rules_.dual_batch && shape.idlest >= rules_.dual_batch->of(shape.prompts)) {
    shape.microbatches = 2;
  }
  outcome.tokens = shape.tokens;
  outcome.passes = shape.microbatches;
  return shape;
}

// Each microbatch reads the weights.
inline void StepEvaluator::add_ranks(std::span<const RankLoad> ranks, const StepShape& shape,
                                     StepOutcome& outcome) const {
  const int padded = shape.graphed && rules_.pads_graphs ? captured_size(shape.busiest) : 0;
  const auto size_of = [&](int tokens) {
    const int size = std::max(padded, tokens);
    return shape.microbatches == 1 ? size : ceil_div(size, shape.microbatches);
  };
  const double passes = shape.microbatches;
  StepTime& time = outcome.time;
  Seconds slowest{};
  int gathered = 0;
  for (const RankLoad& rank : ranks) {
    const int size = size_of(rank.tokens());
    gathered += rank.ranks * size;
    const Seconds in_context = by_context_(rank);
    TokenCosts costs = by_tokens_.of_rank(size);
    if (rank.cached_routes > 0) {
      const int routed = static_cast<int>(size * (1 - rank.cached_routes) + rank.rounding);
      costs.router = by_tokens_.of_rank(routed).router;
    }
    const Seconds attention = in_context + costs.attention * passes;
    const Seconds dense = (costs.dense + costs.shared_expert + costs.router) * passes;
    const double share = 1.0 * rank.ranks / shape.ranks;
    slowest = std::max(slowest, attention + dense);
    time.attention += attention * share;
    time.dense += dense * share;
  }
  time.straggling = std::max(Seconds{}, slowest - time.attention - time.dense);
  const Traffic own = by_tokens_.of_rank(size_of(shape.busiest)).traffic;
  const Traffic joint = by_tokens_.of_stage(gathered);
  time.communication = (own.time.total() + joint.time.total()) * passes;
  outcome.communication.network = (own.time.network + joint.time.network) * passes;
  outcome.sent.add(own.sent, passes);
  outcome.sent.add(joint.sent, passes);
}

// The communication that computing hides. With two microbatches, one computes while the other is
// sent. That hides only a part: the two share the GPU's processors and memory, and their stages are
// of unequal length. Otherwise the shared expert runs while the routed ones' tokens are sent.
Seconds StepEvaluator::overlapped(const StepShape& shape, const StepOutcome& outcome) const {
  const StepTime& time = outcome.time;
  if (shape.microbatches > 1) {
    return std::min(time.communication, time.compute()) * (1 - costs_.overlap_exposed);
  }
  const TokenCosts busiest = by_tokens_.of_rank(shape.busiest);
  const Seconds sending = busiest.traffic.of_experts +
                          by_tokens_.of_stage(shape.tokens).of_experts +
                          outcome.experts.time.exchange;
  return std::min({busiest.shared_expert, sending, time.communication});
}

// A drafter's layer costs what the step's average layer does. It sees prompts once, and runs once
// for each draft token.
void StepEvaluator::add_drafting(const StepShape& shape, StepOutcome& outcome) const {
  const double decoding = 1 - 1.0 * outcome.prompt_tokens / outcome.tokens;
  const double runs = 1 + (rules_.draft_tokens - 1) * decoding;
  const StepTime body = outcome.time;
  outcome.time.add(body, runs * rules_.drafter_size);
  outcome.time.dense += by_tokens_.of_rank(shape.requests).head * rules_.draft_tokens;
}

StepOutcome StepEvaluator::operator()(std::span<const RankLoad> ranks,
                                      ExpertRouting& routing) const {
  StepOutcome outcome;
  StepTime& time = outcome.time;
  const StepShape shape = shape_of(ranks, outcome);
  add_ranks(ranks, shape, outcome);
  double launches = launches_ * shape.microbatches;
  for (const op::RoutedExperts& stack : by_routing_) {
    const ExpertOutcome experts = routing.route(stack.stack, shape);
    outcome.add_experts(experts);
    outcome.experts_read += experts.touched * stack.expert_size / shape.microbatches;
    outcome.experts_served +=
        (experts.assignments.asked - experts.assignments.dropped) * stack.expert_size;
    launches += experts.touched * stack.launches_per_expert;
  }

  // Overlap and drafting change the time on each class of link in proportion.
  LinkTimes& links = outcome.communication;
  const double on_network = links.network > Seconds{} ? links.network / time.communication : 0;
  if (shape.microbatches > 1 || by_tokens_.has_shared_expert_stream()) {
    time.communication -= overlapped(shape, outcome);
  }
  if (rules_.drafter_size > 0) add_drafting(shape, outcome);
  links = {time.communication * (1 - on_network), time.communication * on_network};

  if (!shape.graphed) {  // the GPU cannot run ahead of the launches
    time.overhead +=
        std::max(Seconds{}, microseconds(costs_.eager_kernel_us * launches) - time.total());
  }
  time.dense += by_tokens_.of_rank(shape.sampled).head;
  time.overhead += costs_.step(shape.requests);
  outcome.host = costs_.host(shape.requests);
  return outcome;
}

}  // namespace moesim::detail
