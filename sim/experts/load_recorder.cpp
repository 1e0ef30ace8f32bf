#include "sim/experts/load_recorder.hpp"

#include <algorithm>

namespace moesim::detail {
namespace {

// Health needs every expert's logit, so it is measured on a sample.
constexpr std::size_t kHealthTokens = 512;
constexpr std::size_t kOfferedTokens = 128;  // from one batch
constexpr int kHealthLayers = 4;

// An expert's load is split evenly over its working copies.
void add_to_ranks(std::span<const double> load, const ExpertLocations& locations,
                  std::vector<double>& ranks) {
  for (int expert = 0; expert < std::ssize(load); ++expert) {
    const std::span<const int> copies = locations.working(expert);
    for (const int rank : copies) ranks[rank] += load[expert] / std::ssize(copies);
  }
}

void add_times(std::span<const double> values, double times, std::vector<double>& sums) {
  for (std::size_t i = 0; i < values.size(); ++i) sums[i] += times * values[i];
}

}  // namespace

ExpertLoadRecorder::ExpertLoadRecorder(int layers, int experts, int ranks)
    : experts_(experts),
      ranks_(ranks),
      expert_load_(layers, std::vector<double>(experts)),
      rank_load_(layers, std::vector<double>(ranks)) {}

ExpertLoadRecorder::ReplicaLoad& ExpertLoadRecorder::replica_load(int replica) {
  if (replica >= std::ssize(replicas_)) replicas_.resize(replica + 1);
  replicas_[replica].ranks.resize(ranks_);
  return replicas_[replica];
}

inline ExpertLoadRecorder::TableTokens& ExpertLoadRecorder::tokens_of(std::uint32_t table) {
  for (TableTokens& known : tables_) {
    if (known.table == table) return known;
  }
  return tables_.emplace_back(TableTokens{table});
}

std::vector<double> ExpertLoadRecorder::rank_load_of(int replica) const {
  std::vector<double> ranks;
  if (replica < std::ssize(replicas_)) ranks = replicas_[replica].ranks;
  ranks.resize(ranks_);
  return ranks;
}

void ExpertLoadRecorder::add_asked(int layer, std::span<const int> rows, int replica) {
  ExpertLoad& asked = replica_load(replica).asked;
  if (asked.empty()) asked.assign(expert_load_.size(), std::vector<double>(experts_));
  std::vector<double>& load = asked[layer];
  for (std::size_t expert = 0; expert < rows.size(); ++expert) load[expert] += rows[expert];
}

// A step does not visit its decoding requests. They count by domain, or where they can differ in
// more than that, one at random stands for all.
void ExpertLoadRecorder::add_tokens(const Pass& pass, const TokenKeyer& keyer, int times) {
  if (pass.part > 0) return;
  const auto add = [&](std::uint32_t table, double tokens) {
    TableTokens& sums = tokens_of(table);
    if (pass.replica >= std::ssize(sums.by_replica)) sums.by_replica.resize(pass.replica + 1);
    sums.tokens += tokens * times;
    sums.by_replica[pass.replica] += tokens * times;
  };
  for (const RankStep* rank : pass.ranks) {
    for (const Chunk& chunk : rank->chunks) {
      add(keyer.table(*chunk.sequence, chunk.first + chunk.tokens / 2), chunk.tokens);
    }
    if (rank->decoders == 0) continue;
    if (keyer.varies()) {
      const Sequence& one = *rank->decoding->members()[mix64(++drawn_) % rank->decoders];
      add(keyer.table(one, one.computed + rank->decoding->steps_since_joining(one)),
          rank->decode_tokens);
      continue;
    }
    const std::span<const int> members = rank->decoding->by_domain();
    const double each = 1.0 * rank->decode_tokens / rank->decoders;
    for (int domain = 0; domain < std::ssize(members); ++domain) {
      add(keyer.reply_table(domain), members[domain] * each);
    }
  }
}

void ExpertLoadRecorder::flush(const Router& router, std::span<const ExpertLocations> locations) {
  const auto asked = [](const ReplicaLoad& replica) { return !replica.asked.empty(); };
  if (tables_.empty() && std::ranges::none_of(replicas_, asked)) return;
  for (int layer = 0; layer < router.layers(); ++layer)
    flush_layer(router, layer, locations[layer]);
  tables_.clear();
  for (ReplicaLoad& replica : replicas_) replica.asked.clear();
}

void ExpertLoadRecorder::flush_layer(const Router& router, int layer,
                                     const ExpertLocations& locations) {
  std::vector<double> load(experts_);
  for (ReplicaLoad& replica : replicas_) {
    if (replica.asked.empty()) continue;
    add_times(replica.asked[layer], 1, load);
    add_to_ranks(replica.asked[layer], locations, replica.ranks);
  }
  for (const TableTokens& sums : tables_) {
    const std::vector<double> shares = router.expected_shares(sums.table, layer);
    add_times(shares, sums.tokens, load);
    std::vector<double> rank_shares(ranks_);
    add_to_ranks(shares, locations, rank_shares);
    for (int replica = 0; replica < std::ssize(sums.by_replica); ++replica) {
      const double tokens = sums.by_replica[replica];
      if (tokens > 0) add_times(rank_shares, tokens, replica_load(replica).ranks);
    }
  }
  add_times(load, 1, expert_load_[layer]);
  add_to_ranks(load, locations, rank_load_[layer]);
}

// Reservoir sampling, of tokens spread over each batch.
void ExpertLoadRecorder::keep_some(const TokenBatch& tokens) {
  for (std::size_t i = 0; i < tokens.size(); i += ceil_div(tokens.size(), kOfferedTokens)) {
    const std::uint64_t place = mix64(offered_) % (offered_ + 1);
    if (offered_++ < kHealthTokens) {
      kept_.push_back(tokens[i]);
    } else if (place < kHealthTokens) {
      kept_[place] = tokens[i];
    }
  }
}

HealthMeasures ExpertLoadRecorder::health(const Router& router, double temperature) const {
  HealthMeasures mean;
  const int layers = kept_.empty() ? 0 : std::min(kHealthLayers, router.layers());
  for (int i = 0; i < layers; ++i) {
    const int layer = (2 * i + 1) * router.layers() / (2 * layers);
    HealthMeter meter(router.experts());
    for (const TokenKeys& token : kept_) {
      std::vector<double> logits = router.logits(token, layer);
      for (double& logit : logits) logit /= temperature;
      Preference order = router.preference(token, layer);
      std::vector<ExpertId> chosen(router.top_k());
      for (ExpertId& expert : chosen) expert = order.next();
      std::erase(chosen, kNoExpert);
      if (!chosen.empty()) meter.add(logits, chosen);
    }
    mean.add(meter.measures(), 1.0 / layers);
  }
  return mean;
}

}  // namespace moesim::detail
