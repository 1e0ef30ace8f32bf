#include "sim/scenario/kv_offload.hpp"

namespace moesim {

void describe(Fields& fields, KvOffload& offload) {
  static constexpr std::array<Choice<KvWrites>, 2> kWrites{{
      {"write_through", "To every tier once it is computed, as engines do by default",
       KvWrites::kThrough},
      {"write_back", "To the next tier when it is evicted, so that the tiers' sizes add up",
       KvWrites::kBack},
  }};
  constexpr Range kSize{0, 1e8};
  constexpr Range kLatency{0, 1e6};
  fields.number({"host_gb", "Host memory for KV, on each node"}, offload.host_gb, kSize);
  fields.number({"ssd_gb", "Local SSD for KV, on each node"}, offload.ssd_gb, kSize);
  fields.number(
      {"store_gb", "The total size of a store that every replica reaches over the fabric"},
      offload.store_gb, kSize);
  fields.number({"store_gb_per_s", "All of the store's NICs together, one way (assumed)"},
                offload.store_gb_per_s, {1e-3, 1e7});
  fields.number({"host_latency_ms", "The fixed time of each load from host memory (assumed)"},
                offload.host_latency_ms, kLatency);
  fields.number({"ssd_latency_ms", "The fixed time of each load from SSD (assumed)"},
                offload.ssd_latency_ms, kLatency);
  fields.number({"store_latency_ms", "The fixed time of each load from the store (assumed)"},
                offload.store_latency_ms, kLatency);
  fields.choice({"writes", "When KV is copied out"}, offload.writes, kWrites);
  fields.flag({"shared_in_node", "A node's ranks share its tiers; otherwise each has its own part"},
              offload.shared_in_node);
  if (!fields.present("layerwise", offload.layerwise.has_value())) return;
  bool layerwise = offload.layerwise.value_or(false);
  fields.flag({"layerwise",
               "Load from host memory during the step, layer by layer; otherwise the request waits "
               "outside the batch. Default: on SGLang"},
              layerwise);
  offload.layerwise = layerwise;
}

}  // namespace moesim
