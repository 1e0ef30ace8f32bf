#include "sim/experts/pass.hpp"

#include <algorithm>
#include <cmath>

namespace moesim {
namespace {

// Narrowing goes in this many steps, since each needs tables of its own.
constexpr int kNarrowingLevels = 8;

// Replies to random tokens (docs/routing.md). In a recording of Granite 3.1 about half repeat one
// token. All favour the popular experts more, as by a power of their weights: about 2 in that
// recording, and this in the published runs of larger models.
constexpr std::uint64_t kLoopingReplies = 512;  // of 1,024
constexpr double kRandomReplySharpness = 1.5;

// Calls visit(sequence, position, index) for a rank's tokens from `begin` to `end`, `stride` apart.
// Returns how far past `end` the next one would be.
template <class Visit>
int visit_tokens(const RankStep& rank, int begin, int end, int stride, const Visit& visit) {
  int index = begin;
  const int each = rank.decoders > 0 ? rank.decode_tokens / rank.decoders : 1;
  for (; index < std::min(end, rank.decode_tokens); index += stride) {
    const Sequence& member = *rank.decoding->members()[index / each];
    visit(member, member.computed + rank.decoding->steps_since_joining(member) + index % each,
          index);
  }
  int offset = rank.decode_tokens;
  for (const Chunk& chunk : rank.chunks) {
    for (; index < std::min(end, offset + chunk.tokens); index += stride) {
      visit(*chunk.sequence, chunk.first + index - offset, index);
    }
    offset += chunk.tokens;
  }
  return index - end;
}

}  // namespace

void Pass::count_tokens() {
  tokens = fill_tokens = busiest = 0;
  for (const RankStep* rank : ranks) {
    const int first = parts == 1 ? 0 : begin(*rank);
    const int last = parts == 1 ? rank->tokens() : end(*rank);
    tokens += last - first;
    fill_tokens += std::max(0, last - std::max(first, rank->tokens() - rank->fill_tokens));
    busiest = std::max(busiest, last - first);
  }
}

TokenKeyer::TokenKeyer(const Scenario& scenario, int tp, Router& router)
    : scenario_(&scenario), tp_(tp), router_(&router) {
  const int domains = static_cast<int>(scenario.workload.domain_names().size());
  if (scenario.workload.prompts == PromptKind::kRandom) {
    reply_sharpness_ = kRandomReplySharpness;
    looping_ = kLoopingReplies;
  }
  const double usual = sharpness(scenario.routing.temperature);
  for (int domain = 0; domain < domains; ++domain) {
    plain_.push_back(router.table({domain, usual}));
    replies_.push_back(router.table({domain, usual * reply_sharpness_}));
  }
}

// The top k of logits / t + noise is the top k of logits + t x noise. With the noise in units of a
// token's own scatter, the two scatters add in quadrature and the experts' popularity counts less.
double TokenKeyer::sharpness(double temperature) const {
  return sharpness_under_noise(temperature, scenario_->routing.noise);
}

std::uint32_t TokenKeyer::table(const Sequence& sequence, int position) const {
  const RoutingSettings& routing = scenario_->routing;
  const Controls& controls = scenario_->controls;
  const RoutingTraits& traits = sequence.traits;
  const bool heated = traits.heated_from >= 0 && position >= traits.heated_from;
  const int replied = position - sequence.request.input_tokens;
  const bool narrowed = routing.narrowing && replied >= 0;
  if (!heated && !narrowed && traits.pinned_group < 0)
    return (replied >= 0 ? replies_ : plain_)[sequence.request.domain];

  const bool raised = heated && controls.dynamic_temperature;
  Temperament temperament{
      sequence.request.domain,
      sharpness(raised ? controls.dynamic_temperature->temperature : routing.temperature)};
  if (replied >= 0) temperament.sharpness *= reply_sharpness_;
  if (narrowed) {
    const Narrowing& narrowing = *routing.narrowing;
    const double along = std::min(1.0, static_cast<double>(replied) / narrowing.tokens);
    const double level = std::round(along * kNarrowingLevels) / kNarrowingLevels;
    temperament.sharpness *= std::lerp(narrowing.start, narrowing.end, level);
  }
  if (controls.pinning && traits.pinned_group >= 0) {
    temperament.expert_count = controls.pinning->group_experts;
    temperament.first_expert = traits.pinned_group * temperament.expert_count;
  }
  return router_->table(temperament);
}

TokenKeys TokenKeyer::keys(const Sequence& sequence, int position) const {
  const RoutingTraits& traits = sequence.traits;
  if (looping_ > 0 && mix64(sequence.request.id) % 1024 < looping_)
    position = std::min(position, sequence.request.input_tokens);
  const RouteOrigin origin =
      position < std::ssize(traits.origins)
          ? traits.origins[position]
          : RouteOrigin{static_cast<std::uint64_t>(sequence.request.id), traits.subject, position};
  return router_->keys(origin.request, origin.subject, origin.position, table(sequence, position));
}

void TokenKeyer::list(const Pass& pass, int stride, PassTokens& tokens) const {
  tokens.keys.clear();
  tokens.gpus.clear();
  int skip = 0;
  for (const bool filling : {false, true}) {
    for (std::size_t r = 0; r < pass.ranks.size(); ++r) {
      const RankStep& rank = *pass.ranks[r];
      const int regular =
          std::clamp(rank.tokens() - rank.fill_tokens, pass.begin(rank), pass.end(rank));
      skip = visit_tokens(rank, (filling ? regular : pass.begin(rank)) + skip,
                          filling ? pass.end(rank) : regular, stride,
                          [&](const Sequence& sequence, int position, int index) {
                            tokens.keys.push_back(keys(sequence, position));
                            tokens.gpus.push_back(r * tp_ + index / stride % tp_);
                          });
    }
  }
  tokens.weight = static_cast<double>(pass.tokens) / static_cast<double>(tokens.keys.size());
}

}  // namespace moesim
