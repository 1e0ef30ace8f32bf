#include "sim/experts/stage.hpp"

#include <algorithm>
#include <utility>
#include "models/sizes.hpp"

namespace moesim {

ExpertStage::ExpertStage(StageSite site, Router router, const ExpertLoad& expected,
                         Network& network, Histogram* experts_per_token, Warnings& warnings)
    : site_(std::move(site)),
      network_(&network),
      experts_per_token_(experts_per_token),
      router_(std::move(router)),
      keyer_(*site_.scenario, site_.pool->tp, router_),
      assigner_(*site_.scenario, site_.pool->ep, router_),
      timer_(site_, expected, warnings),
      locations_(detail::initial_locations(*site_.scenario, *site_.pool, expected, warnings)),
      load_recorder_(router_.layers(), router_.experts(), site_.pool->ep),
      trouble_(router_.layers()),
      silent_(router_.layers()),
      load_before_window_(load_recorder_.expert_load()) {
  const Scenario& scenario = *site_.scenario;
  if (const auto& residency = scenario.placement.residency) {
    // What is resident depends on every step before, so these runs route every step.
    resident_.emplace(*residency, *site_.pool, expert_bytes(*site_.model, site_.pool->slices()),
                      site_.first, locations_, expected, network);
  } else if (scenario.fidelity == Fidelity::kFast) {
    sampler_.emplace(site_, timer_, Seed(scenario.seed).stream("sampler", site_.first));
  }
}

ExpertOutcome ExpertStage::run(const Pass& pass, std::vector<LayerDetail>* detail) {
  if (!sampler_) return run_exactly(pass, detail);
  if (detail != nullptr) {
    list_tokens(pass, 1);
    for (int layer = 0; layer < router_.layers(); ++layer)
      run_layer(pass, layer, &detail->emplace_back());
  }
  return run_sampled(pass, *sampler_);
}

void ExpertStage::list_tokens(const Pass& pass, int stride) {
  keyer_.list(pass, stride, tokens_);
  surplus_.assign(tokens_.keys.size(), 0);
}

ExpertOutcome ExpertStage::run_layer(const Pass& pass, int layer, LayerDetail* detail) {
  const auto& residency = site_.scenario->placement.residency;
  const bool stands_in = resident_ && residency && residency->on_miss == OnMiss::kStandIn;
  const LayerState state{layer, &locations_[layer], silent_[layer],
                         stands_in ? &*resident_ : nullptr};
  ExpertOutcome outcome;
  outcome.assignments.add(assigner_.assign(pass, tokens_.keys, state, surplus_), tokens_.weight);
  timer_.time(pass, tokens_, assigner_, state, outcome, detail);
  if (resident_) outcome.time.loading = resident_->use(layer, assigner_.served());
  if (detail != nullptr) detail->time = outcome.time;
  return outcome;
}

ExpertOutcome ExpertStage::run_exactly(const Pass& pass, std::vector<LayerDetail>* detail) {
  list_tokens(pass, 1);
  load_recorder_.keep_some(tokens_.keys);
  ExpertOutcome sum;
  for (int layer = 0; layer < router_.layers(); ++layer) {
    sum.add(run_layer(pass, layer, detail != nullptr ? &detail->emplace_back() : nullptr));
    load_recorder_.add_asked(layer, assigner_.asked(), pass.replica);
  }
  record_experts(experts_of_tokens(router_.layers()), pass.tokens);
  return sum;
}

ExpertOutcome ExpertStage::run_sampled(const Pass& pass, OutcomeSampler& sampler) {
  if (in_window_) {
    count_choices(pass);
  } else {
    load_recorder_.add_tokens(pass, keyer_);
  }
  OutcomeSampler::Class& group = sampler.visit(pass);
  if (const int layers = sampler.layers_due(group, pass); layers > 0) {
    list_tokens(pass, sampler.stride(pass));
    load_recorder_.keep_some(tokens_.keys);
    for (int i = 0; i < layers; ++i)
      sampler.add(group, pass, run_layer(pass, sampler.next_layer(group), nullptr));
    group.experts_per_token = experts_of_tokens(layers);
  }
  // The last sample stands for the tokens since. A run ends with at most this share left out.
  constexpr double kUnrecordedShare = 1.0 / 32;
  if (group.tokens_unsampled > kUnrecordedShare * group.tokens_recorded) {
    group.tokens_recorded += group.tokens_unsampled;
    record_experts(group.experts_per_token, std::exchange(group.tokens_unsampled, 0));
  }
  return sampler.draw(group, pass);
}

// A rebalance sees the chance in its window's load, and moves weights for it, so in either fidelity
// the window is counted token by token.
void ExpertStage::count_choices(const Pass& pass) {
  list_tokens(pass, 1);
  for (int layer = 0; layer < router_.layers(); ++layer) {
    load_recorder_.add_asked(layer, assigner_.count_asked(tokens_.keys, layer, pass.top_k),
                             pass.replica);
  }
}

// Each number of experts that served some of the listed tokens, with their share. The `layers` that
// were routed stand for all.
std::vector<std::pair<double, double>> ExpertStage::experts_of_tokens(int layers) const {
  std::vector<std::pair<double, double>> shares;
  if (experts_per_token_ == nullptr) return shares;
  const auto [least, most] = std::ranges::minmax(surplus_);
  std::vector<int> tokens(most - least + 1);
  for (const int surplus : surplus_) ++tokens[surplus - least];
  const double usual = 1.0 * router_.top_k() * router_.layers();
  for (int surplus = least; surplus <= most; ++surplus) {
    if (tokens[surplus - least] == 0) continue;
    shares.emplace_back(std::max(0.0, usual + 1.0 * surplus * router_.layers() / layers),
                        tokens[surplus - least] / static_cast<double>(surplus_.size()));
  }
  return shares;
}

void ExpertStage::record_experts(std::span<const std::pair<double, double>> shares, double tokens) {
  for (const auto& [experts, share] : shares) experts_per_token_->add(experts, share * tokens);
}

const detail::ExpertLoadRecorder& ExpertStage::load_recorder() {
  load_recorder_.flush(router_, locations_);
  return load_recorder_;
}

Seconds ExpertStage::rebalance_if_due(std::int64_t steps) {
  const std::optional<Rebalancing>& rebalance = site_.scenario->placement.rebalance;
  if (!rebalance) return {};
  Seconds pause{};
  if (steps % rebalance->interval_steps == 0) {
    ExpertLoad window = load_recorder().expert_load();
    for (std::size_t layer = 0; layer < window.size(); ++layer) {
      std::transform(window[layer].begin(), window[layer].end(), load_before_window_[layer].begin(),
                     window[layer].begin(), std::minus{});
    }
    std::vector<detail::ExpertLocations> next =
        detail::balanced_locations(*site_.scenario, *site_.pool, window);
    pause = move_weights(next);
    locations_ = std::move(next);
    for (int layer = 0; layer < router_.layers(); ++layer) apply_trouble(layer);
    if (sampler_) sampler_->forget();
    ++rebalances_;
  }
  in_window_ =
      steps % rebalance->interval_steps >= rebalance->interval_steps - rebalance->window_steps;
  if ((steps + rebalance->window_steps) % rebalance->interval_steps == 0) {
    load_before_window_ = load_recorder().expert_load();
  }
  return pause;
}

// A rank takes each expert that it lacks from the nearest rank that has it.
Seconds ExpertStage::move_weights(const std::vector<detail::ExpertLocations>& next) {
  const Pool& pool = *site_.pool;
  const Bytes slice = expert_bytes(*site_.model, pool.slices());
  std::map<std::pair<GpuId, GpuId>, Bytes> moves;
  for (int layer = 0; layer < router_.layers(); ++layer) {
    const GpuId stage = site_.first + layer * pool.pp / router_.layers() * pool.stage_gpus();
    const auto gpu = [&](int rank) { return stage + rank * pool.slices(); };
    for (int expert = 0; expert < router_.experts(); ++expert) {
      const std::span<const int> held = locations_[layer].all(expert);
      for (const int rank : next[layer].all(expert)) {
        if (std::count(held.begin(), held.end(), rank) > 0) continue;
        const int source = *std::min_element(held.begin(), held.end(), [&](int a, int b) {
          return site_.topology->tier(gpu(a), gpu(rank)) < site_.topology->tier(gpu(b), gpu(rank));
        });
        for (int i = 0; i < pool.slices(); ++i) moves[{gpu(source) + i, gpu(rank) + i}] += slice;
      }
    }
  }
  std::vector<Transfer> transfers;
  for (const auto& [ends, size] : moves) {
    transfers.push_back({site_.topology->path(ends.first, ends.second), size});
    weights_moved_ += size;
  }
  return network_->wait_for(transfers);
}

void ExpertStage::trouble(int layer, int expert, ExpertTrouble change) {
  load_recorder_.flush(router_, locations_);
  ExpertTrouble& trouble = trouble_[layer][expert];
  trouble.unloaded += change.unloaded;
  trouble.stopped += change.stopped;
  trouble.noticed += change.noticed;
  apply_trouble(layer);
  if (sampler_) sampler_->forget();
}

// An expert leaves the candidates once all its copies are known to have stopped.
void ExpertStage::apply_trouble(int layer) {
  silent_[layer].clear();
  for (const auto& [expert, trouble] : trouble_[layer]) {
    const int copies = static_cast<int>(locations_[layer].all(expert).size());
    locations_[layer].stop_copies(expert, trouble.stopped);
    router_.set_candidate(layer, expert, trouble.unloaded == 0 && trouble.noticed < copies);
    const int silent = std::min(trouble.stopped, copies) - trouble.noticed;
    if (silent > 0) silent_[layer].push_back({expert, silent});
  }
}

}  // namespace moesim
