// Counts the load on each expert and rank over a run, for reports and for rebalancing.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/statistics.hpp"
#include "models/routing/health.hpp"
#include "sim/experts/locations.hpp"
#include "sim/experts/pass.hpp"

namespace moesim::detail {

// What routing came to over a run, in all the replicas that share one ExpertStage.
class ExpertLoadRecorder {
 public:
  ExpertLoadRecorder(int layers, int experts, int ranks);

  // Exact runs add what each layer asked; fast ones add tokens, whose expected load flush() adds.
  void add_asked(int layer, std::span<const int> rows, int replica);
  void add_asked(int layer, std::span<const int> rows) { add_asked(layer, rows, 0); }
  void add_tokens(const Pass& pass, const TokenKeyer& keyer, int times = 1);
  // Call before the locations or the candidates change, and before reading the loads.
  void flush(const Router& router, std::span<const ExpertLocations> locations);
  [[deprecated("use flush()")]] void settle(const Router& router,
                                            std::span<const ExpertLocations> locations) {
    flush(router, locations);
  }

  const ExpertLoad& expert_load() const { return expert_load_; }
  const ExpertLoad& rank_load() const { return rank_load_; }  // [layer][rank]
  // That replica's part of it, summed over the layers.
  std::vector<double> rank_load_of(int replica) const;

  // Keeps a few tokens of the batch, to measure the router's health on.
  void keep_some(const TokenBatch& tokens);
  HealthMeasures health(const Router& router, double temperature) const;

 private:
  struct ReplicaLoad {
    ExpertLoad asked;  // since the last flush; empty until there is some
    std::vector<double> ranks;
  };

  // Since the last flush.
  struct TableTokens {
    std::uint32_t table = 0;
    double tokens = 0;
    std::vector<double> by_replica;
  };

  ReplicaLoad& replica_load(int replica);
  TableTokens& tokens_of(std::uint32_t table);
  void flush_layer(const Router& router, int layer, const ExpertLocations& locations);

  int experts_;
  int ranks_;
  ExpertLoad expert_load_;
  ExpertLoad rank_load_;
  std::vector<ReplicaLoad> replicas_;
  std::vector<TableTokens> tables_;
  std::vector<TokenKeys> kept_;
  std::uint64_t offered_ = 0;
  std::uint64_t drawn_ = 0;
};

}  // namespace moesim::detail

// Here and not in compat/, as released headers that have not moved name it.
namespace moesim {
using RoutingLedger [[deprecated]] = detail::ExpertLoadRecorder;
}
