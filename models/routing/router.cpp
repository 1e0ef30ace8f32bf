#include "models/routing/router.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

namespace moesim {
namespace {

// Neighbouring tokens share draws in runs of this many. In public traces, overlap above that of a
// request's distant tokens has mostly gone by the third neighbour.
constexpr int kRunTokens = 3;

DrawRules rules_for(const Experts& experts, const RoutingSettings& routing) {
  DrawRules rules;
  rules.table_bits = std::max<int>(1, std::bit_width<unsigned>(experts.count - 1));
  rules.max_draws = 32 + 6 * experts.top_k;
  if (experts.groups_per_token < experts.groups) {
    rules.group_reciprocal = ceil_div(1 << kGroupShift, experts.count / experts.groups);
    rules.groups_per_token = experts.groups_per_token;
  }
  if (routing.has_locality()) {
    const Locality& locality = routing.locality;
    rules.reuse = std::lround(locality.reuse * 1024);
    rules.stickiness = std::lround(locality.stickiness * 4096);
    rules.favourites = std::clamp(std::lround(locality.favourites * experts.top_k), 1L, 1024L);
  }
  return rules;
}

}  // namespace

Router::Router(const Experts& experts, Popularity popularity, const RoutingSettings& routing,
               Seed seed)
    : experts_(experts),
      layers_(static_cast<int>(popularity.shares[0].size())),
      popularity_(std::move(popularity)),
      salt_(seed.stream("router")()),
      favourite_tokens_(
          routing.locality.favourite_tokens.value_or(std::numeric_limits<int>::max())),
      rules_(rules_for(experts, routing)),
      excluded_(layers_, std::vector<bool>(experts.count)) {
  for (int domain = 0; domain < domains(); ++domain) {
    ExpertLoad& weights = weights_.emplace_back();
    for (const auto& shares : popularity_.shares[domain]) {
      weights.push_back(weights_for(shares, experts.top_k));
    }
    table({domain});
    if (routing.source == RoutingSource::kCounts) fit_each_weight(domain);
    if (routing.source == RoutingSource::kSynthetic) fit_overall_skew(domain);
    if (!routing.load_curves.empty()) fit_hottest(domain);
  }
}

TokenKeys Router::keys(std::uint64_t request, std::uint64_t subject, int position,
                       std::uint32_t table) const {
  const std::uint64_t base = mix64(salt_ + request);
  const std::uint64_t taste = mix64(~salt_ + subject);
  TokenKeys keys{
      .own = static_cast<std::uint32_t>(mix64(base + position)),
      .run = static_cast<std::uint32_t>(mix64(~base + position / kRunTokens)),
      .favourite = static_cast<std::uint32_t>(mix64(taste + position / favourite_tokens_)),
      .table = table};
  // Noise dilutes what tokens share: their scores' correlation falls by sharpness squared.
  if (const double sharpness = temperament(table).sharpness; sharpness < 1) {
    Rng rng{hash_pair(base, position)};
    if (!rng.chance(sharpness)) {
      keys.run = static_cast<std::uint32_t>(rng());
      keys.favourite = static_cast<std::uint32_t>(rng());
    }
  }
  if (const TokenTrace* trace = popularity_.trace.get()) {
    // Requests take the recorded ones in turn, and each further lap starts somewhere else in them.
    const std::size_t recorded = request % trace->requests();
    const std::size_t start = trace->request_starts[recorded];
    const std::size_t length = trace->request_starts[recorded + 1] - start;
    const std::size_t offset = request < trace->requests() ? 0 : base % length;
    keys.replay = start + (offset + position) % length;
  }
  return keys;
}

std::uint32_t Router::table(Temperament temperament) {
  temperament.domain = std::min(temperament.domain, domains() - 1);
  const auto [found, added] = table_of_.try_emplace(temperament, tables_.size());
  if (added) {
    variants_.push_back({temperament, ExpertLoad(layers_)});
    tables_.resize(tables_.size() + table_stride());
    for (int layer = 0; layer < layers_; ++layer) build(variants_.size() - 1, layer);
  }
  return found->second;
}

void Router::build(std::size_t variant, int layer) {
  const Temperament& temperament = variants_[variant].temperament;
  std::vector<double>& weights = variants_[variant].weights[layer];
  weights = weights_[temperament.domain][layer];
  for (int expert = 0; expert < experts(); ++expert) {
    const int place = expert - temperament.first_expert;
    const bool barred =
        temperament.expert_count > 0 && (place < 0 || place >= temperament.expert_count);
    if (temperament.sharpness != 1)
      weights[expert] = std::pow(weights[expert], temperament.sharpness);
    if (barred || excluded_[layer][expert]) weights[expert] = 0;
  }
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (double& weight : weights) weight = total > 0 ? weight / total : 0;
  const std::size_t columns = std::size_t{1} << rules_.table_bits;
  fill_alias_table(weights, {tables_.data() + variant * table_stride() + layer * columns, columns});
}

void Router::set_candidate(int layer, int expert, bool candidate) {
  any_excluded_ = true;
  if (excluded_[layer][expert] == !candidate) return;
  excluded_[layer][expert] = !candidate;
  for (std::size_t variant = 0; variant < variants_.size(); ++variant) build(variant, layer);
}

DrawRules Router::rules(int layer) const {
  DrawRules rules = rules_;
  rules.tables = tables_.data() + (static_cast<std::size_t>(layer) << rules_.table_bits);
  rules.salt = static_cast<std::uint32_t>(hash_pair(salt_, layer));
  return rules;
}

Preference Router::preference(const TokenKeys& token, int layer) const {
  const TokenTrace* trace = popularity_.trace.get();
  return {rules(layer), token, variant(token.table).weights[layer],
          trace != nullptr ? trace->chosen(token.replay, layer) : std::span<const ExpertId>{}};
}

void Router::choose(const TokenBatch& tokens, int layer, int k,
                    std::vector<ExpertId>& choices) const {
  const std::size_t count = tokens.size();
  choices.resize(count * k);
  ExpertId* last_slot = choices.data() + (k - 1) * count;
  // With one choice from a table that has no candidate left, only a Preference can tell.
  const bool drawn = !popularity_.trace && (k > 1 || !any_excluded_);
  if (drawn) {
    (vector_path_ ? draw_top_k_vector : draw_top_k_scalar)(rules(layer), tokens, k, choices.data());
  }
  for (std::size_t t = 0; t < count; ++t) {
    if (drawn && last_slot[t] != kNoExpert) continue;
    Preference order = preference(tokens[t], layer);
    for (int slot = 0; slot < k; ++slot) choices[slot * count + t] = order.next();
  }
}

std::vector<double> Router::expected_shares(std::uint32_t table, int layer) const {
  const Variant& chosen = variant(table);
  const int domain = chosen.temperament.domain;
  const bool whole = std::count(excluded_[layer].begin(), excluded_[layer].end(), true) == 0;
  if (whole && chosen.temperament == Temperament{domain}) return popularity_.shares[domain][layer];
  return shares_for(chosen.weights[layer], top_k());
}

// An expert's logit is -log of its finishing time in an exponential race, where its rate is its
// weight. Given the order, the gaps between finishes are exponential at the total rate still
// racing.
void Router::scores(const TokenKeys& token, int layer, std::span<const ExpertId> ranked,
                    std::span<double> out) const {
  const std::vector<double>& weights = variant(token.table).weights[layer];
  Rng rng{hash_pair(token.own, salt_ + layer)};
  double time = 0;
  double racing = 1;
  for (std::size_t i = 0; i < ranked.size(); ++i) {
    if (ranked[i] == kNoExpert) {
      out[i] = -std::numeric_limits<double>::infinity();
      continue;
    }
    time += rng.exponential() / std::max(racing, weights[ranked[i]]);
    racing -= weights[ranked[i]];
    out[i] = -std::log(time / experts());  // so an average expert's logit is plain Gumbel noise
  }
}

std::vector<double> Router::logits(const TokenKeys& token, int layer) const {
  Preference order = preference(token, layer);
  std::vector<ExpertId> ranked(top_k());
  for (ExpertId& expert : ranked) expert = order.next();
  std::erase(ranked, kNoExpert);
  std::vector<double> best(ranked.size());
  scores(token, layer, ranked, best);

  const double last_finish = best.empty() ? 0 : experts() * std::exp(-best.back());
  Rng rng{hash_pair(~token.own, salt_ + layer)};
  std::vector<double> all;
  for (const double weight : variant(token.table).weights[layer]) {
    all.push_back(-std::log((last_finish + rng.exponential() / weight) / experts()));
  }
  for (std::size_t i = 0; i < ranked.size(); ++i) all[ranked[i]] = best[i];
  return all;
}

}  // namespace moesim
