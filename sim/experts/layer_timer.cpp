#include "sim/experts/layer_timer.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "models/sizes.hpp"
#include "sim/scenario/modality.hpp"

namespace moesim {
namespace {

bool gathers_weights(const StageSite& site) {
  return site.scenario->placement.sharding == Sharding::kGatherWeights;
}

// Only DeepEP sorts rows by expert. The other exchanges leave that to a whole layer's kernels.
KernelFamily expert_family(const StageSite& site) {
  if (detail::fuses_exchange(site)) return KernelFamily::kFusedExperts;
  return detail::is_deepep(site.pool->all_to_all) ? KernelFamily::kGroupedExperts
                                                  : KernelFamily::kExperts;
}

ExpertKernels expert_timer(const StageSite& site, std::optional<Dtype> dtype, Warnings& warnings) {
  const auto expert = detail::modality_of(*site.model)
                          .expert(*site.model, gathers_weights(site) ? 1 : site.pool->slices());
  if (const auto* convolutions = std::get_if<ConvWork>(&expert)) {
    return ConvTimer(site.gpu(), site.costs(), *convolutions, warnings);
  }
  ExpertShape shape = std::get<ExpertShape>(expert);
  if (dtype) shape.format = {*dtype};
  return ExpertTimer(site.gpu(), *site.profile, shape, expert_family(site), warnings);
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

int serving_experts(const StageSite& site) {
  const Experts& experts = site.model->experts;
  const std::optional<Residency>& residency = site.scenario->placement.residency;
  if (!residency || residency->on_miss != OnMiss::kStandIn) return experts.count;
  return std::clamp(residency->experts, experts.top_k, experts.count);
}

// An expert's rows go to its copies in turn, so its j-th copy has work if it has j rows or more.
// Its rows are binomial: each of `tokens` chooses it with that `chance`.
double copies_with_work(int experts, int redundant, int tokens, double chance) {
  double exactly = std::pow(1 - chance, tokens);  // P(rows = j)
  double more = 1 - exactly;                      // P(rows > j)
  double copies = experts * more;
  for (int j = 1; redundant > 0 && j < tokens; ++j, redundant -= experts) {
    if (chance < 1) exactly *= (tokens - j + 1) * chance / (j * (1 - chance));
    more -= exactly;
    copies += std::min(redundant, experts) * more;
  }
  return copies;
}

// An expert's last tile is half full on average.
ExpertWork even_work(double tokens, double rows, double experts) {
  return {tokens, rows, experts, std::max(experts, rows / kTileRows + experts / 2)};
}

}  // namespace

LayerTimer::LayerTimer(const StageSite& site, const ExpertLoad& load, Warnings& warnings)
    : experts_(site.model->experts.count),
      top_k_(site.model->experts.top_k),
      layers_(site.model->moe_layers()),
      candidates_(serving_experts(site)),
      redundant_(site.scenario->placement.redundant_in(*site.pool)),
      ranks_(site.pool->ep),
      row_split_(gathers_weights(site) ? site.pool->slices() : 1),
      costs_(site.costs()),
      whole_expert_(expert_bytes(*site.model, 1)),
      timer_(expert_timer(site, {}, warnings)) {
  if (const auto& fp8 = site.scenario->placement.fp8_experts) {
    fp8_timer_ = expert_timer(site, Dtype::kFp8, warnings);
    fp8_share_ = std::min(1.0, 1.0 * fp8->count() / experts_);
    for (const auto& layer : load) in_fp8_.push_back(fp8_flags(*fp8, layer));
  }
  if (site.pool->exchanges_tokens()) exchange_.emplace(site, warnings);
  if (gathers_weights(site)) slices_ = site.collectives(row_split_);
}

Seconds LayerTimer::kernels(const ExpertKernels& timer, ExpertWork work) const {
  work.held = 1.0 * (experts_ + redundant_) / ranks_;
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
  return {kernels(timer_, even_work(tokens, rows, touched / ranks_)), touched};
}

ExpertOutcome LayerTimer::expected(int tokens, int busiest, bool prompts, int passes) const {
  ExpertTime one;
  const double seen = exchange_ ? exchange_->add_expected(tokens, busiest, prompts, one) : tokens;
  const double chance = 1.0 * top_k_ / candidates_;
  const double copies = copies_with_work(candidates_, redundant_, tokens, chance);
  const double rows = 1.0 * tokens * top_k_ / ranks_;
  const double held = copies / ranks_;
  // With two formats, a rank runs the kernel of each only if some of those experts have work.
  const auto share_of_work = [&](const ExpertKernels& timer, double share) {
    const double runs = fp8_timer_ ? std::min(1.0, held * share) : 1;
    if (runs == 0) return Seconds{};
    return runs * kernels(timer, even_work(seen, rows * share / runs, held * share / runs));
  };
  one.average = share_of_work(timer_, 1 - fp8_share_);
  if (fp8_timer_) one.average += share_of_work(*fp8_timer_, fp8_share_);
  gather_weights(whole_expert_ * held * (1 - fp8_share_ / 2), one);

  const double times = 1.0 * layers_ * passes;
  ExpertOutcome outcome{
      .time = {.slowest = one.average * times,
               .average = one.average * times,
               .exchange = one.exchange * times,
               .on_network = one.on_network * times},
      .assignments = {.asked = times * tokens * top_k_},
      .touched =
          times * (redundant_ > 0 ? copies_with_work(candidates_, 0, tokens, chance) : copies),
      .imbalance = times};
  outcome.time.sent.add(one.sent, times);
  return outcome;
}

void LayerTimer::gather_weights(Bytes weights, ExpertTime& time) const {
  if (!slices_) return;
  detail::add_collective(*slices_, costs_.collective(slices_->all_gather(weights)), time);
  time.sent.add(ring_bytes(*slices_, weights));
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
    const std::span<const int> copies = layer.locations().working(expert);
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
  if (exchange_) exchange_->run(pass, tokens, assigned.choices(), layer.locations(), time);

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
  gather_weights(most_weights, time);
  outcome.touched = static_cast<double>(experts_ - std::count(rows.begin(), rows.end(), 0));
  outcome.imbalance = all_rows > 0 ? most_rows * ranks_ / all_rows : 1;
}

}  // namespace moesim
