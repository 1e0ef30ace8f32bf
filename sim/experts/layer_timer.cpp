#include "sim/experts/layer_timer.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include "models/sizes.hpp"

namespace moesim {
namespace {

bool gathers_weights(const StageSite& site) {
  return site.scenario->placement.sharding == Sharding::kGatherWeights;
}

ExpertKernels expert_timer(const StageSite& site, std::optional<Dtype> dtype, Warnings& warnings) {
  if (const auto& vision = site.model->vision) {
    return ConvTimer(site.gpu(), site.costs(), expert_work(vision->blocks.front()), warnings);
  }
  ExpertShape shape = expert_shape(*site.model, gathers_weights(site) ? 1 : site.pool->slices());
  if (dtype) shape.format = {*dtype};
  const bool sorted = site.pool->exchanges_tokens() && site.pool->all_to_all != AllToAll::kNccl;
  return ExpertTimer(site.gpu(), *site.profile, shape, sorted, warnings);
}

std::vector<bool> fp8_flags(const Fp8Experts& fp8, const std::vector<double>& load) {
  std::vector<int> order(load.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return load[a] > load[b]; });
  std::vector<bool> flags(load.size());
  for (int i = 0; i < fp8.hottest; ++i) flags[order[i]] = true;
  for (const int expert : fp8.experts) flags[expert] = true;
  return flags;
}

}  // namespace

LayerTimer::LayerTimer(const StageSite& site, const ExpertLoad& load, Warnings& warnings)
    : experts_(site.model->experts.count),
      ranks_(site.pool->ep),
      row_split_(gathers_weights(site) ? site.pool->slices() : 1),

      costs_(&site.costs()),
      whole_expert_(expert_bytes(*site.model, 1)),
      timer_(expert_timer(site, {}, warnings)) {
  if (const auto& fp8 = site.scenario->placement.fp8_experts) {
    fp8_timer_ = expert_timer(site, Dtype::kFp8, warnings);
    for (const auto& layer : load) in_fp8_.push_back(fp8_flags(*fp8, layer));
  }
  if (site.pool->exchanges_tokens()) exchange_.emplace(site, warnings);
  if (gathers_weights(site)) slices_ = site.collectives(row_split_);
}

Seconds LayerTimer::kernels(const ExpertKernels& timer, ExpertWork work) const {
  if (row_split_ > 1) {
    work.tokens /= row_split_;
    work.rows /= row_split_;
    work.tiles = std::max(work.experts, work.tiles / row_split_);
  }
  return std::visit([&](const auto& time) { return time(work); }, timer);
}

void LayerTimer::check_tokens(int tokens, Warnings& warnings) const {
  if (const auto* fitted = std::get_if<ExpertTimer>(&timer_))
    fitted->check_tokens(tokens, warnings);
}

LayerTimer::Even LayerTimer::even(int tokens, int top_k) const {
  const double touched = experts_ * (1 - std::pow(1 - 1.0 * top_k / experts_, tokens));
  const double rows = 1.0 * tokens * top_k / ranks_;
  const double held = touched / ranks_;
  return {kernels(timer_, {1.0 * tokens, rows, held, std::max(held, rows / kTileRows + held / 2)}),
          touched};
}

// An expert's rows go to its copies in turn.
void LayerTimer::share_rows(const PassTokens& tokens, std::span<const int> rows,
                            const LayerState& layer, LayerDetail* detail) {
  work_.assign(fp8_timer_ ? 2 * ranks_ : ranks_, {});
  const auto add = [&](int expert, int rank, int count) {
    const auto scaled = static_cast<std::int64_t>(count * tokens.weight);
    ExpertWork& work = work_[fp8_timer_ && in_fp8_[layer.index][expert] ? ranks_ + rank : rank];
    work.rows += static_cast<double>(scaled);
    work.experts += count > 0;
    work.tiles += static_cast<double>(ceil_div<std::int64_t>(scaled, kTileRows));
    if (detail == nullptr || count <= detail->ranks[rank].hottest_rows) return;
    detail->ranks[rank].hottest_expert = expert;
    detail->ranks[rank].hottest_rows = count;
  };
  const unsigned first_turn = tokens.keys.own[0] >> 8;
  for (int expert = 0; expert < experts_; ++expert) {
    const std::span<const int> copies = layer.homes->working(expert);
    const int held = static_cast<int>(copies.size());
    if (held == 1) {
      add(expert, copies[0], rows[expert]);
      continue;
    }
    for (int turn = 0; turn < std::min(held, rows[expert]); ++turn) {
      add(expert, copies[(first_turn + turn) % held], ceil_div(rows[expert] - turn, held));
    }
  }
}

void LayerTimer::time(const Pass& pass, const PassTokens& tokens, const Assigner& assigned,
                      const LayerState& layer, ExpertOutcome& outcome, LayerDetail* detail) {
  const std::span<const int> rows = assigned.served();
  ExpertTime& time = outcome.time;
  if (detail != nullptr) detail->ranks.resize(ranks_);
  share_rows(tokens, rows, layer, detail);
  if (exchange_) exchange_->run(pass, tokens, assigned.choices(), *layer.homes, time);

  double all_rows = 0;
  double most_rows = 0;
  Bytes most_weights;
  for (int rank = 0; rank < ranks_; ++rank) {
    ExpertWork work = work_[rank];
    work.tokens = exchange_ ? exchange_->received(rank) : pass.tokens;
    Seconds spent = kernels(timer_, work);
    if (fp8_timer_ && work_[ranks_ + rank].rows > 0) {
      ExpertWork narrow = work_[ranks_ + rank];
      narrow.tokens = work.tokens;
      spent = (work.rows > 0 ? spent : Seconds{}) + kernels(*fp8_timer_, narrow);
      work.rows += narrow.rows;
      work.experts += narrow.experts / 2;  // only their bytes matter from here on
    }
    time.slowest = std::max(time.slowest, spent);
    time.average += spent / ranks_;
    all_rows += work.rows;
    most_rows = std::max(most_rows, work.rows);
    most_weights = std::max(most_weights, whole_expert_ * work.experts);
    if (detail == nullptr) continue;
    detail->ranks[rank].time = spent;
    detail->ranks[rank].rows = work.rows;
  }
  if (slices_) {
    time.exchange += costs_->collective(slices_->all_gather(most_weights));
    time.sent.add(ring_bytes(*slices_, most_weights));
  }
  outcome.touched = static_cast<double>(experts_ - std::count(rows.begin(), rows.end(), 0));
  outcome.imbalance = all_rows > 0 ? most_rows * ranks_ / all_rows : 1;
}

}  // namespace moesim
