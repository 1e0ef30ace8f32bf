#include "sim/experts/sampler.hpp"

#include <algorithm>
#include <bit>
#include <boost/random/gamma_distribution.hpp>
#include <cmath>
#include <numbers>
#include <numeric>

namespace moesim {
namespace {

// These trade speed for agreement with the exact fidelity; none is physical. Drops are rare events,
// so a run that can drop samples more.
struct SamplingEffort {
  double burst;   // assignments routed in one sample
  double growth;  // of the visits between samples
  int size_bits;  // a class spans sizes that agree in this many leading bits
};
constexpr SamplingEffort kDropless{1 << 15, 1.6, 4};
constexpr SamplingEffort kWithCapacity{1 << 18, 1.05, 5};
constexpr int kRoughSizeBits = 2;
constexpr int kLayersOfAllClasses = 512;
constexpr int kRoughLayersOfAllClasses = 174;
constexpr int kFewestLayers = 3;
// With a capacity, samples that use only a part of their burst come that much closer, down to this
// share.
constexpr double kLeastSpacing = 0.5;
// A long run's drop rate rests on all its samples, so past this many assignments it takes fewer.
constexpr double kAmpleAssignments = 1 << 24;

SamplingEffort with_capacity_after(double routed) {
  const double excess = std::max(1.0, routed / kAmpleAssignments);
  return {kWithCapacity.burst / (excess * excess),
          std::min(kDropless.growth, 1 + (kWithCapacity.growth - 1) * excess)};
}

// A large dropless pass is thinned, until it has only these assignments for each expert or rank.
constexpr int kThinnedExpertRows = 64;
constexpr int kThinnedRankRows = 2048;
constexpr double kExchangeKnee = 64;  // tokens whose bytes take about an exchange's fixed time
constexpr std::size_t kTabulatedTokens = 1 << 14;

// Small values stand for themselves.
std::uint64_t bucket(std::uint64_t value, int bits) {
  const int dropped = std::max(0, static_cast<int>(std::bit_width(value)) - bits);
  return (static_cast<std::uint64_t>(dropped) << bits) + (value >> dropped);
}

inline ExpertOutcome scaled(const ExpertOutcome& outcome, double time, double exchange,
                            double tokens, double touched, double imbalance) {
  ExpertOutcome result{
      {outcome.time.slowest * time, outcome.time.average * time, outcome.time.exchange * exchange},
      {},
      outcome.touched * touched,
      outcome.imbalance * imbalance};
  result.time.on_network = outcome.time.on_network * exchange;
  result.time.sent.add(outcome.time.sent, tokens);
  result.assignments.add(outcome.assignments, tokens);
  return result;
}

// Samples go round the layers in turn.
void add_sample(double value, std::int64_t sample, int layers, std::vector<double>& layer_sums,
                double& squares) {
  layer_sums.resize(layers);
  layer_sums[sample % layers] += value;
  squares += value * value;
}

// The standard deviation of a sum over independent layers, as a share of its mean. A layer's own
// skew is the same in every step, so only the scatter about its mean counts. Until a layer has been
// seen twice, that cannot be told from the differences between layers.
double relative_deviation(const std::vector<double>& layer_sums, double squares,
                          std::int64_t count) {
  const std::int64_t layers = std::ssize(layer_sums);
  const auto samples = static_cast<double>(count);
  const double sum = std::accumulate(layer_sums.begin(), layer_sums.end(), 0.0);
  double explained = 0;
  double freedom = samples - layers;
  if (freedom > 0) {
    for (int i = 0; i < layers; ++i) {
      explained += layer_sums[i] * layer_sums[i] / static_cast<double>(ceil_div(count - i, layers));
    }
  } else {
    explained = sum * sum / samples;
    freedom = std::max(1.0, samples - 1);
  }
  const double scatter = std::sqrt(layers * std::max(0.0, squares - explained) / freedom);
  return sum > 0 ? scatter / (sum * (layers / samples)) : 0;
}

}  // namespace

OutcomeSampler::OutcomeSampler(const StageSite& site, const LayerTimer& timer, Rng rng)
    : scenario_(site.scenario),
      timer_(&timer),
      layers_(site.model->moe_layers()),
      all_experts_(1.0 * layers_ * site.model->experts.count),
      thinned_rows_(std::max(kThinnedExpertRows * site.model->experts.count,
                             kThinnedRankRows * site.pool->ep)),
      exchanges_(site.pool->exchanges_tokens()),
      drops_(site.scenario->capacity ||
             std::ranges::any_of(site.scenario->faults.events, &Fault::strikes_expert)),
      rng_(rng),
      drops_rng_(Seed(site.scenario->seed).stream("sampled drops", site.first)),
      order_(layers_),
      by_domain_(site.scenario->workload.domain_names().size()) {
  const double gpus = site.pool->stage_gpus();
  fixed_cost_ = site.model->experts.count + (exchanges_ ? gpus * gpus / 2 : 0);
  std::iota(order_.begin(), order_.end(), 0);
  for (int i = layers_; i > 1; --i) std::swap(order_[i - 1], order_[rng_.below(i)]);
}

std::uint64_t OutcomeSampler::key(const Pass& pass) {
  const std::optional<Capacity>& capacity = scenario_->capacity;
  const auto tokens = static_cast<std::uint64_t>(pass.tokens);
  const int dropless_bits = scenario_->deployment.rough ? kRoughSizeBits : kDropless.size_bits;
  std::uint64_t key = bucket(tokens, capacity ? kWithCapacity.size_bits : dropless_bits);
  const auto add = [&](std::uint64_t part) { key = key * kGoldenGamma + part; };
  add(pass.top_k);
  if (exchanges_) add(bucket(4 * tokens / pass.busiest, 2));
  if (capacity) {
    const int experts = scenario_->model.experts.count;
    add(bucket(capacity_of(*capacity, pass.top_k, pass.capacity_tokens(), experts), 5));
  }
  const bool mixed = by_domain_.size() > 1;
  if (!pass.prompts && !mixed) return key;

  // A request's tokens route alike, so a pass is as lopsided as its number of equal requests.
  double all = 0;
  double squares = 0;
  double pinned = 0;
  std::fill(by_domain_.begin(), by_domain_.end(), 0);
  for (const RankStep* rank : pass.ranks) {
    all += rank->tokens();
    squares += rank->decode_tokens;
    for (std::size_t domain = 0; mixed && rank->decoders > 0 && domain < by_domain_.size();
         ++domain) {
      by_domain_[domain] += rank->decoding->by_domain()[domain];
    }
    for (const Chunk& chunk : rank->chunks) {
      squares += 1.0 * chunk.tokens * chunk.tokens;
      by_domain_[chunk.sequence->request.domain] += chunk.tokens;
      if (chunk.sequence->traits.pinned_group >= 0) pinned += chunk.tokens;
    }
  }
  if (pass.prompts) {
    add(std::bit_width(static_cast<std::uint64_t>(all * all / squares * std::numbers::sqrt2)));
    add(std::lround(2 * pinned / all));
  }
  const auto leading = std::max_element(by_domain_.begin(), by_domain_.end());
  if (mixed && *leading > 0.7 * all) add(1 + (leading - by_domain_.begin()));
  return key;
}

OutcomeSampler::Class& OutcomeSampler::visit(const Pass& pass) {
  const std::uint64_t wanted = key(pass);
  if (last_ == nullptr || wanted != last_key_) {
    last_key_ = wanted;
    last_ = &classes_[wanted];
    if (last_->visits == 0) last_->next_layer = static_cast<int>(rng_.below(layers_));
  }
  ++last_->visits;
  last_->tokens_unsampled += pass.tokens;
  return *last_;
}

int OutcomeSampler::stride(const Pass& pass) const {
  return scenario_->capacity
             ? 1
             : std::max(1, static_cast<int>(1.0 * pass.tokens * pass.top_k / thinned_rows_));
}

// Every visit samples until enough layers have been seen; after that, ever fewer do. Where there
// are many classes their errors cancel, so a dropless run sees fewer layers in each.
int OutcomeSampler::layers_due(Class& group, const Pass& pass) const {
  if (group.visits < group.next_sample) return 0;
  const SamplingEffort effort = drops_ ? with_capacity_after(routed_) : kDropless;
  const double cost = 1.0 * pass.tokens / stride(pass) * pass.top_k + fixed_cost_;
  const int of_all = scenario_->deployment.rough ? kRoughLayersOfAllClasses : kLayersOfAllClasses;
  const int spread = std::max(kFewestLayers, of_all / static_cast<int>(classes_.size()));
  const int enough = drops_ ? layers_ : std::min(layers_, spread);
  const int due = static_cast<int>(std::clamp(effort.burst / cost, 1.0, 1.0 * enough));
  const double spacing = drops_ ? std::clamp(cost * due / effort.burst, kLeastSpacing, 1.0) : 1;
  const double growth =
      drops_ ? 1 + (effort.growth - 1) * spacing : effort.growth + (enough < layers_ / 2 ? 1 : 0);
  const auto grown = static_cast<std::int64_t>(static_cast<double>(group.visits) * growth);
  group.next_sample = group.samples + due < enough ? group.visits + 1 : grown + 1;
  return due;
}

const LayerTimer::Even& OutcomeSampler::even(const Pass& pass) {
  const auto tokens = static_cast<std::size_t>(pass.tokens);
  if (tokens >= kTabulatedTokens || pass.top_k != scenario_->model.experts.top_k) {
    return rare_even_ = timer_->even(pass.tokens, pass.top_k);
  }
  if (tokens >= even_.size()) even_.resize(tokens + 1);
  if (even_[tokens].touched == 0) even_[tokens] = timer_->even(pass.tokens, pass.top_k);
  return even_[tokens];
}

// What an exchange is in proportion to within a class: the tokens sent, or the experts fetched.
double OutcomeSampler::exchange_size(const Pass& pass, const LayerTimer::Even& reference) const {
  return scenario_->placement.sharding == Sharding::kGatherWeights ? reference.touched
                                                                   : kExchangeKnee + pass.busiest;
}

void OutcomeSampler::add(Class& group, const Pass& pass, const ExpertOutcome& layer) {
  const LayerTimer::Even& reference = even(pass);
  const ExpertOutcome relative =
      scaled(layer, 1 / reference.time.count(), 1 / exchange_size(pass, reference),
             1.0 / pass.tokens, 1 / reference.touched, 1);
  const double whole = (layer.time.slowest + layer.time.exchange) / reference.time;
  const std::int64_t sample = group.samples++;
  add_sample(whole, sample, layers_, group.layer_sums, group.squares);
  add_sample(relative.touched, sample, layers_, group.touched.layer_sums, group.touched.squares);
  add_sample(relative.assignments.dropped, sample, layers_, group.dropped.layer_sums,
             group.dropped.squares);
  group.sum.add(relative);
  routed_ += layer.assignments.asked;
  group.next_layer = (group.next_layer + 1) % layers_;
  group.deviation = -1;
}

void OutcomeSampler::summarise(Class& group) const {
  const double share = layers_ / static_cast<double>(group.samples);
  group.mean = scaled(group.sum, share, share, share, share, share);
  group.deviation = relative_deviation(group.layer_sums, group.squares, group.samples);
  for (Spread* spread : {&group.touched, &group.dropped}) {
    spread->deviation = relative_deviation(spread->layer_sums, spread->squares, group.samples);
  }
}

// A pass that touches more experts reads more weights, so one draw moves both.
ExpertOutcome OutcomeSampler::draw(Class& group, const Pass& pass) {
  if (group.deviation < 0) summarise(group);
  const LayerTimer::Even& reference = even(pass);
  const double normal = rng_.normal();
  const double luck = std::clamp(1 + group.deviation * normal, 0.5, 1.5);
  ExpertOutcome outcome =
      scaled(group.mean, reference.time.count() * luck, exchange_size(pass, reference) * luck,
             pass.tokens, reference.touched * (1 + group.touched.deviation * normal), 1);
  outcome.touched = std::clamp(outcome.touched, 0.0, all_experts_);
  if (group.dropped.deviation > 0) vary_drops(group.dropped.deviation, pass, outcome.assignments);
  return outcome;
}

// By a gamma factor of mean 1, which is never negative, and is mostly near 0 where drops are rare.
void OutcomeSampler::vary_drops(double deviation, const Pass& pass, AssignmentCounts& counts) {
  const double variance = deviation * deviation;
  const double factor = boost::random::gamma_distribution(1 / variance, variance)(drops_rng_);
  const double tokens = 1.0 * pass.tokens * layers_;
  for (double* assignments : {&counts.dropped, &counts.lost_to_faults}) {
    *assignments = std::min(*assignments * factor, counts.asked);
  }
  for (double* of_tokens : {&counts.tokens_hit, &counts.tokens_unserved, &counts.gate_lost}) {
    *of_tokens = std::min(*of_tokens * factor, tokens);
  }
}

}  // namespace moesim
