// Conversations whose turns fork sub-agents.
#include <algorithm>

#include "workloads/block_names.hpp"
#include "workloads/mix.hpp"

namespace moesim {
namespace {

double mean_count(const Length& length) {
  constexpr int kDraws = 1 << 14;
  Rng rng{0};
  double sum = 0;
  for (int i = 0; i < kDraws; ++i) sum += length.draw_count(rng);
  return sum / kDraws;
}

bool has_room(const detail::Session& session, std::int64_t most_requests) {
  constexpr std::size_t kMostSteps = 1'000'000;  // each is held in memory
  if (session.size() <= kMostSteps) return std::ssize(session) < most_requests;
  throw InputError("workload.conversation.sub_agents",
                   "gives one conversation over a million requests; lower the count or the turns");
}

int context_tokens(const Request& ended) {
  return std::min(ended.input_tokens + ended.output_tokens, kMostTokens);
}

}  // namespace

double sub_agent_requests_per_turn(const Conversation& conversation) {
  if (!conversation.sub_agents) return 0;
  const SubAgents& agents = *conversation.sub_agents;
  const double not_last = 1 - 1 / mean_count(conversation.turns);
  return not_last * agents.chance * mean_count(agents.count) * mean_count(agents.turns);
}

bool has_sub_agents(const Workload& workload) {
  return std::ranges::any_of(workload.all_classes(), [](const RequestClass& each) {
    return each.conversation && each.conversation->sub_agents;
  });
}

bool RequestMix::forks(const Request& request) const {
  const auto& conversation = classes_[request.request_class].conversation;
  return conversation && conversation->sub_agents;
}

// Ids follow the order of the work: a turn, each of its sub-agents, and then the next turn.
detail::Session RequestMix::with_sub_agents(const Request& opening,
                                            std::int64_t most_requests) const {
  detail::Session session{{opening}};
  const auto& conversation = classes_[opening.request_class].conversation;
  if (!conversation || !conversation->sub_agents) return session;
  const SubAgents& agents = *conversation->sub_agents;
  for (int left = turns(opening) - 1; left > 0; --left) {
    const int parent = static_cast<int>(session.size()) - 1;
    std::vector<int> awaited{parent};
    Rng rng = stream(session[parent].request.id, kFork);
    int count = rng.chance(agents.chance) ? agents.count.draw_count(rng) : 0;
    for (; count > 0 && has_room(session, most_requests); --count) {
      add_sub_agent(agents, conversation->think_time_s, parent, most_requests, session);
      awaited.push_back(static_cast<int>(session.size()) - 1);
    }
    if (!has_room(session, most_requests)) break;
    Request before = session[parent].request;
    before.id = session.back().request.id;
    const Request turn = next_turn(before, {});
    session.push_back({turn, turn.arrival, std::move(awaited)});
  }
  return session;
}

// It starts as soon as its parent's turn ends, and from that turn's context.
void RequestMix::add_sub_agent(const SubAgents& agents, const Length& think_time_s, int parent,
                               std::int64_t most_requests, detail::Session& session) const {
  const std::int64_t first_id = session.back().request.id + 1;
  const std::uint64_t own = stream(first_id, kContent)();
  Rng rng = stream(first_id, kTurns);
  int before = parent;
  for (int left = agents.turns.draw_count(rng); left > 0 && has_room(session, most_requests);
       --left) {
    Request request = session[before].request;
    request.id = session.back().request.id + 1;
    request.conversation = first_id;
    ++request.turn;
    request.input_tokens =
        std::min(context_tokens(request) + agents.input_tokens.draw_count(rng), kMostTokens);
    request.output_tokens = agents.output_tokens.draw_count(rng);
    detail::extend(request.block_runs, own,
                   (request.input_tokens + request.output_tokens) / request.block_tokens);
    const Seconds pause{before == parent ? 0 : think_time_s.draw(rng)};
    session.push_back({std::move(request), pause, {before}});
    before = static_cast<int>(session.size()) - 1;
  }
}

}  // namespace moesim
