#include "sim/scenario/slo.hpp"

#include <fmt/core.h>

namespace moesim {

const std::vector<SloKey>& slo_keys() {
  static const std::vector<SloKey> keys = [] {
    std::vector<SloKey> all;
    for (const char* latency : {"ttft", "tpot", "itl", "e2e"}) {
      for (const char* statistic : {"mean", "p50", "p95", "p99", "max"}) {
        all.push_back({fmt::format("{}_{}_ms", latency, statistic),
                       fmt::format("The most that latency_ms.{}.{} may be", latency, statistic)});
      }
    }
    all.push_back({"drop_rate", "The most that routing.drop_rate may be"});
    all.push_back({"rejected_share", "The share of requests that may go unserved. Default: none"});
    all.push_back({"memory_gb_per_gpu", "The most that the fullest GPU may hold"});
    all.push_back({"usd_per_million_output_tokens", "The most that output may cost"});
    all.push_back({"output_tokens_per_s", "The least that the deployment must give", true});
    return all;
  }();
  return keys;
}

void describe(Fields& fields, Slo& slo) {
  for (const SloKey& key : slo_keys()) {
    if (!fields.present(key.name, slo.limits.contains(key.name))) continue;
    const bool share = key.name == "drop_rate" || key.name == "rejected_share";
    fields.number({key.name, key.help}, slo.limits[key.name], share ? kFraction : Range{});
  }
}

}  // namespace moesim
