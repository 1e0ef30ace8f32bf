#include "workloads/mix.hpp"

#include <algorithm>

namespace moesim {

RequestMix::RequestMix(const Workload& workload, Seed seed)
    : classes_(workload.all_classes()), mixes_(1), key_(seed.stream("requests")()) {
  const std::vector<std::string> names = workload.domain_names();
  for (const RequestClass& each : classes_) {
    domains_.push_back(static_cast<int>(std::ranges::find(names, each.domain) - names.begin()));
    mixes_[0].shares.push_back(each.share);
  }
  mixes_.insert(mixes_.end(), workload.mix_changes.begin(), workload.mix_changes.end());
}

Rng RequestMix::stream(std::int64_t id, Draw draw) const {
  return Rng{hash_pair(key_ + draw, static_cast<std::uint64_t>(id))};
}

const std::vector<double>& RequestMix::shares_at(Duration time) const {
  return std::prev(std::ranges::upper_bound(mixes_, in_seconds(time), {}, &MixChange::at_s))
      ->shares;
}

Request RequestMix::classified(std::int64_t id, Duration arrival, std::optional<int> named) const {
  Rng rng = stream(id, kClass);
  Request request{.id = id, .arrival = arrival, .topic = static_cast<std::uint32_t>(rng())};
  request.request_class = named ? *named : static_cast<int>(pick_weighted(shares_at(arrival), rng));
  request.domain = domains_[request.request_class];
  request.priority = classes_[request.request_class].priority;
  return request;
}

Request RequestMix::opening(std::int64_t id, Duration arrival) const {
  Request request = classified(id, arrival);
  const RequestClass& shape = classes_[request.request_class];
  if (shape.conversation) request.conversation = id;
  draw_lengths(request, shape.system_prompt_tokens);
  return request;
}

int RequestMix::turns(const Request& request) const {
  const auto& conversation = classes_[request.request_class].conversation;
  if (!conversation) return 1;
  Rng rng = stream(request.conversation, kTurns);
  return conversation->turns.draw_count(rng);
}

Request RequestMix::next_turn(const Request& ended, Duration now) const {
  Request request = classified(ended.id + 1, now, ended.request_class);
  request.conversation = ended.conversation;
  request.turn = ended.turn + 1;
  if (const auto& conversation = classes_[ended.request_class].conversation) {
    Rng rng = stream(request.id, kPause);
    if (!rng.chance(conversation->topic_change)) request.topic = ended.topic;
    request.arrival += to_clock(Seconds{conversation->think_time_s.draw(rng)});
  }
  draw_lengths(request, std::min(ended.input_tokens + ended.output_tokens, kMostTokens));
  return request;
}

void RequestMix::draw_lengths(Request& request, int prefix_tokens) const {
  const RequestClass& shape = classes_[request.request_class];
  Rng rng = stream(request.id, kLengths);
  Rng reply_rng{rng()};
  request.input_tokens = std::min(prefix_tokens + shape.input_tokens.draw_count(rng), kMostTokens);
  request.output_tokens = shape.output_tokens.draw_count(reply_rng);
  if (shape.conversation || shape.system_prompt_tokens > 0) name_blocks(request);
}

// A block is named by its position and its owner: the system prompt while it lies wholly inside
// that, and the conversation after it.
void RequestMix::name_blocks(Request& request) const {
  constexpr int kBlockTokens = 16;
  const RequestClass& shape = classes_[request.request_class];
  const std::int64_t first_id = shape.conversation ? request.conversation : request.id;
  const std::uint64_t variant = stream(first_id, kSystemPrompt).below(shape.system_prompts);
  const std::uint64_t system = hash_pair(request.request_class, variant);
  const std::uint64_t own = stream(first_id, kContent)();
  const int shared = shape.system_prompt_tokens / kBlockTokens;
  const int all = (request.input_tokens + request.output_tokens) / kBlockTokens;
  request.block_tokens = kBlockTokens;
  detail::append(request.block_runs, {system, shared});
  if (shape.conversation) detail::append(request.block_runs, {own, all - shared});
}

}  // namespace moesim
