#include "sim/experts/load_recorder.hpp"

#include <algorithm>
#include <utility>

namespace moesim::detail {
namespace {

// Health needs every expert's logit, so it is measured on a sample.
constexpr std::size_t kHealthTokens = 512;
constexpr std::size_t kOfferedTokens = 128;  // from one batch
constexpr int kHealthLayers = 4;

}  // namespace

ExpertLoadRecorder::ExpertLoadRecorder(int layers, int experts, int ranks)
    : pending_(layers, std::vector<double>(experts)),
      expert_load_(pending_),
      rank_load_(layers, std::vector<double>(ranks)) {}

void ExpertLoadRecorder::add_asked(int layer, std::span<const int> rows) {
  std::vector<double>& load = pending_[layer];
  for (std::size_t expert = 0; expert < rows.size(); ++expert) load[expert] += rows[expert];
}

// A step does not visit its decoding requests. They count by domain, or where they can differ in
// more than that, one at random stands for all.
void ExpertLoadRecorder::add_tokens(const Pass& pass, const TokenKeyer& keyer) {
  if (pass.part > 0) return;
  const auto add = [&](std::uint32_t table, double tokens) {
    for (auto& [known, sum] : tokens_by_table_) {
      if (known != table) continue;
      sum += tokens;
      return;
    }
    tokens_by_table_.emplace_back(table, tokens);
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
      add(keyer.plain_table(domain), members[domain] * each);
    }
  }
}

void ExpertLoadRecorder::flush(const Router& router, std::span<const ExpertLocations> locations) {
  for (int layer = 0; layer < router.layers(); ++layer) {
    std::vector<double>& load = pending_[layer];
    for (const auto& [table, tokens] : tokens_by_table_) {
      const std::vector<double> shares = router.expected_shares(table, layer);
      for (std::size_t expert = 0; expert < load.size(); ++expert)
        load[expert] += tokens * shares[expert];
    }
    for (int expert = 0; expert < router.experts(); ++expert) {
      const std::span<const int> copies = locations[layer].working(expert);
      for (const int rank : copies) rank_load_[layer][rank] += load[expert] / std::ssize(copies);
      expert_load_[layer][expert] += std::exchange(load[expert], 0);
    }
  }
  tokens_by_table_.clear();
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
