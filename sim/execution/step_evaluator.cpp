#include "sim/execution/step_evaluator.hpp"

#include <algorithm>
#include <bit>
#include <type_traits>

#include "models/sizes.hpp"
#include "sim/evidence/evidence.hpp"

namespace moesim::detail {
namespace {

// The sizes that engines capture: 1, 2, 4, then multiples of 8 up to 256, and of 16 above.
int captured_size(int tokens) {
  if (tokens <= 8) return static_cast<int>(std::bit_ceil<unsigned>(tokens));
  return tokens <= 256 ? (tokens + 7) & ~7 : (tokens + 15) & ~15;
}

}  // namespace

void share_with_host(term::Index host_term, Seconds host, Seconds gpu, StepTerms& terms) {
  if (2 * host <= gpu) return;
  double lead = host / gpu;
  for (int squarings = 0; squarings < 3; ++squarings) lead *= lead;
  const double to_gpu = 1 / (1 + lead);
  const Seconds time = std::max(host, gpu);
  for (double& each : terms) each *= to_gpu * (time / gpu);
  terms[host_term] += (1 - to_gpu) * time.count();
}

StepEvaluator::StepEvaluator(const StageSite& site, const StepGraph& graph,
                             std::span<const LayerTimer* const> stacks, int memo_slots,
                             Warnings& warnings)
    : rules_(graph.rules),
      costs_(site.costs()),
      factors_(term_factors(*site.scenario, *site.pool)),
      by_tokens_(costs_, factors_, memo_slots) {
  for (const LayerOperators& alike : graph.classes) {
    for (const Operator& each : alike.operators) add({site, each, alike.layers, warnings});
  }
  if (site.pool->pp > 1) time_hand_on(site, graph.hand_on);
  time_bases(site, stacks);
}

void StepEvaluator::time_bases(const StageSite& site, std::span<const LayerTimer* const> stacks) {
  RankLoad least{.decoders = 1, .decode_tokens = 1};
  least.keys.fill(1);
  decode_floor_ = by_context_.of_decodes(least);
  for (const LayerTimer* timer : stacks) {
    const ExpertOutcome one = timer->expected(1, 1, false, 1);
    const Seconds per_expert = site.model->vision
                                   ? Seconds{}
                                   : expert_bytes(*site.model, 1) / site.pool->stage_gpus() /
                                         site.gpu().memory_bandwidth() / kStreamingShare;
    stacks_.push_back({std::max(Seconds{}, one.time.average - per_expert * one.touched),
                       one.time.exchange, per_expert});
  }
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

StepEvaluator::AttentionTerms StepEvaluator::attention_of(const RankLoad& rank) const {
  const Seconds prompts = rank.prompts > 0 ? by_context_.of_prompts(rank) : Seconds{};
  const Seconds decodes = rank.decoders > 0 ? by_context_.of_decodes(rank) : Seconds{};
  const Seconds least = std::min(decodes, decode_floor_);
  const Seconds streaming = std::min(decodes - least, by_context_.of_cache_reads(rank));
  return {prompts * factors_[term::kPromptAttention], least * factors_[term::kAttentionFloor],
          streaming * factors_[term::kCacheReads],
          (decodes - least - streaming) * factors_[term::kDecodeAttention]};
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
  StepTerms& terms = outcome.terms;  // of the slowest rank
  Seconds slowest{};
  int gathered = 0;
  for (const RankLoad& rank : ranks) {
    const int size = size_of(rank.tokens());
    gathered += rank.ranks * size;
    const auto [prompts, floor, reads, rest] = attention_of(rank);
    const Seconds in_context = prompts + floor + reads + rest;
    TokenCosts costs = by_tokens_.of_rank(size);
    if (rank.cached_routes > 0) {
      const int routed = static_cast<int>(size * (1 - rank.cached_routes) + rank.rounding);
      costs.router = by_tokens_.of_rank(routed).router;
    }
    const Seconds attention = in_context + costs.attention * passes;
    const Seconds dense = (costs.dense + costs.shared_expert + costs.router) * passes;
    const double share = 1.0 * rank.ranks / shape.ranks;
    if (attention + dense > slowest) {
      slowest = attention + dense;
      terms[term::kPromptAttention] = prompts.count();
      terms[term::kAttentionFloor] = floor.count();
      terms[term::kCacheReads] = reads.count();
      terms[term::kDecodeAttention] = rest.count();
      terms[term::kActivations] = costs.activations.count() * passes;
      terms[term::kDenseCompute] = (slowest - in_context).count() - terms[term::kActivations];
    }
    time.attention += attention * share;
    time.dense += dense * share;
  }
  by_tokens_.layers_base().add_to(terms, passes);
  terms[term::kDenseCompute] -= by_tokens_.layers_base().total().count() * passes;
  time.straggling = std::max(Seconds{}, slowest - time.attention - time.dense);
  const Traffic own = by_tokens_.of_rank(size_of(shape.busiest)).traffic;
  const Traffic joint = by_tokens_.of_stage(gathered);
  time.communication = (own.time.total() + joint.time.total()) * passes;
  terms[term::kLinkLatency] = (own.latency + joint.latency).count() * passes;
  terms[term::kLinkTransfer] = time.communication.count() - terms[term::kLinkLatency];
  outcome.communication.network = (own.time.network + joint.time.network) * passes;
  outcome.sent.add(own.sent, passes);
  outcome.sent.add(joint.sent, passes);
}

// The stage waits for the rank that takes longest.
void StepEvaluator::add_context_exchange(std::span<const RankLoad> ranks,
                                         StepOutcome& outcome) const {
  Traffic longest;
  for (const RankLoad& rank : ranks) {
    const Traffic traffic = by_context_.exchange(rank);
    if (traffic.time.total() > longest.time.total()) longest = traffic;
  }
  const Seconds latency = longest.latency * factors_[term::kLinkLatency];
  const Seconds transfer = (longest.time.total() - longest.latency) * factors_[term::kLinkTransfer];
  outcome.terms[term::kLinkLatency] += latency.count();
  outcome.terms[term::kLinkTransfer] += transfer.count();
  outcome.time.communication += latency + transfer;
  if (longest.time.network > Seconds{}) outcome.communication.network += latency + transfer;
  outcome.sent.add(longest.sent);
}

inline void StepEvaluator::apply_factors(const StackBase& base, int passes, ExpertOutcome& experts,
                                         StepTerms& terms) const {
  const auto scaled = [&](term::Index index, Seconds part) {
    terms[index] += part.count() * factors_[index];
    return part * factors_[index];
  };
  ExpertTime& time = experts.time;
  const Seconds floor = std::min(time.average, base.floor * passes);
  const Seconds reading = std::min(time.average - floor, base.per_expert * experts.touched);
  const Seconds waiting = scaled(term::kImbalance, time.slowest - time.average);
  time.average = scaled(term::kExpertFloor, floor) + scaled(term::kExpertWeights, reading) +
                 scaled(term::kExpertCompute, time.average - floor - reading);
  time.slowest = time.average + waiting;
  if (time.exchange == Seconds{}) return;
  const Seconds latency = std::min(time.exchange, base.latency * passes);
  const Seconds exchange =
      scaled(term::kLinkLatency, latency) + scaled(term::kLinkTransfer, time.exchange - latency);
  time.on_network *= exchange / time.exchange;
  time.exchange = exchange;
}

// The GPU cannot run ahead of the launches.
void StepEvaluator::add_launches(double launches, StepOutcome& outcome) const {
  const Seconds host = microseconds(costs_.eager_kernel_us * launches) * factors_[term::kLaunches];
  const Seconds gpu = outcome.time.total();
  outcome.time.overhead += std::max(Seconds{}, host - gpu);
  share_with_host(term::kLaunches, host, gpu, outcome.terms);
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
  for (double& each : outcome.terms) each *= 1 + runs * rules_.drafter_size;
  const Seconds own =
      microseconds(costs_.draft_us) * rules_.draft_tokens * factors_[term::kDrafting];
  const Seconds heads = by_tokens_.of_rank(shape.requests).head * rules_.draft_tokens;
  outcome.time.dense += heads + own;
  outcome.terms[term::kWeights] += heads.count();
  outcome.terms[term::kDrafting] = own.count();
}

StepOutcome StepEvaluator::operator()(std::span<const RankLoad> ranks,
                                      ExpertRouting& routing) const {
  StepOutcome outcome;
  StepTime& time = outcome.time;
  StepTerms& terms = outcome.terms;
  const StepShape shape = shape_of(ranks, outcome);
  add_ranks(ranks, shape, outcome);
  if (by_context_.exchanges()) add_context_exchange(ranks, outcome);
  double launches = launches_ * shape.microbatches;
  for (const op::RoutedExperts& stack : by_routing_) {
    ExpertOutcome experts = routing.route(stack.stack, shape);
    apply_factors(stacks_[stack.stack], shape.microbatches, experts, terms);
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
    const Seconds hidden = overlapped(shape, outcome);
    const double left = hidden > Seconds{} ? 1 - hidden / time.communication : 1;
    time.communication -= hidden;
    terms[term::kLinkLatency] *= left;
    terms[term::kLinkTransfer] *= left;
  }
  if (rules_.drafter_size > 0) add_drafting(shape, outcome);
  links = {time.communication * (1 - on_network), time.communication * on_network};

  if (!shape.graphed) {
    add_launches(launches, outcome);
  } else if (shape.prompts) {
    add_launches(costs_.piece_launches * rules_.layers, outcome);
  }
  if (shape.sampled > 0) {
    const Seconds head = by_tokens_.of_rank(shape.sampled).head;
    time.dense += head;
    by_tokens_.head_base().add_to(terms, 1);
    terms[term::kDenseCompute] += (head - by_tokens_.head_base().total()).count();
  }
  const Seconds sampling = costs_.step(shape.requests) * factors_[term::kSampling];
  time.overhead += sampling;
  terms[term::kSampling] = sampling.count();
  outcome.host = costs_.host(shape.requests) * factors_[term::kHost];
  return outcome;
}

}  // namespace moesim::detail
