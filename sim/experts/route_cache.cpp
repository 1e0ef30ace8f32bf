#include "sim/experts/route_cache.hpp"

#include <algorithm>
#include <cmath>

namespace moesim {
namespace {

// A token's features are orthogonal parts, so the cosine of two tokens is the sum of the shares
// that they have in common. The rest is a token's own context. The shares are assumptions.
constexpr double kWordShare = 0.6;
constexpr double kTopicShare = 0.2;
constexpr double kDomainShare = 0.1;
constexpr std::size_t kMostConversations = 1 << 14;  // the oldest cache goes first

}  // namespace

RouteCache::RouteCache(const RouteCacheSettings& settings, int vocabulary, Seed seed)
    : settings_(settings), seed_(seed) {
  double sum = 0;
  for (int rank = 1; rank <= std::max(1, vocabulary); ++rank) {
    cumulative_.push_back(sum += std::pow(rank, -settings.zipf_exponent));
  }
}

std::uint32_t RouteCache::draw_word(Rng& rng) const {
  const double target = rng.uniform() * cumulative_.back();
  return std::lower_bound(cumulative_.begin(), cumulative_.end(), target) - cumulative_.begin();
}

// Words average out over a turn, so two turns are as alike as their topics and domains.
RouteCache::History& RouteCache::history_of(const Sequence& sequence) {
  const Request& request = sequence.request;
  if (request.conversation < 0) return lone_ = {};
  if (conversations_.size() >= kMostConversations) conversations_.erase(conversations_.begin());
  History& history = conversations_[request.conversation];
  if (history.recent.empty()) return history;
  const Entry& last = history.recent.back();
  const double shared = (last.subject == sequence.traits.subject ? kTopicShare : 0) +
                        (last.domain == request.domain ? kDomainShare : 0);
  if (shared / (kTopicShare + kDomainShare) < settings_.clear_below) {
    history.recent.clear();
    ++clears_;
  }
  return history;
}

void RouteCache::look_up(Sequence& sequence) {
  const Request& request = sequence.request;
  RoutingTraits& traits = sequence.traits;
  History& history = history_of(sequence);
  Rng words = seed_.stream("words", request.id);
  const int first_new = std::min(history.tokens, request.input_tokens - 1);
  for (int position = 0; position < sequence.final_tokens(); ++position) {
    RouteOrigin& origin = traits.origins.emplace_back(
        RouteOrigin{static_cast<std::uint64_t>(request.id), traits.subject, position});
    if (position < first_new) continue;
    const std::uint32_t word = draw_word(words);
    double best = settings_.similarity;
    for (const Entry& entry : history.recent) {
      const double similarity = (entry.word == word ? kWordShare : 0) +
                                (entry.subject == traits.subject ? kTopicShare : 0) +
                                (entry.domain == request.domain ? kDomainShare : 0);
      if (similarity > best) std::tie(best, origin) = std::pair{similarity, entry.origin};
    }
    ++lookups_;
    hits_ += best > settings_.similarity;
    history.recent.push_back({word, traits.subject, request.domain, origin});
    if (std::ssize(history.recent) > settings_.tokens) history.recent.pop_front();
  }
  history.tokens = sequence.final_tokens();
}

}  // namespace moesim
