// Where KV is kept beyond the GPUs, so that a later request can load it and need not compute it.
#pragma once

#include <array>
#include <optional>

#include "core/fields.hpp"

namespace moesim {

// In this order wherever there is one of something for each: host memory, SSDs, the shared store.
inline constexpr std::array<std::string_view, 3> kKvTierNames{"host", "ssd", "store"};
inline constexpr std::size_t kKvTiers = kKvTierNames.size();
using TokensByTier = std::array<int, kKvTiers>;

enum class KvWrites { kThrough, kBack };

// The scenario's "deployment.kv_offload".
struct KvOffload {
  double host_gb = 0;
  double ssd_gb = 0;
  double store_gb = 0;
  double store_gb_per_s = 400;  // assumed: eight NICs of 400 Gb/s
  // Assumed: looking a prefix up, and setting its copy off.
  double host_latency_ms = 1;
  double ssd_latency_ms = 5;
  double store_latency_ms = 5;
  KvWrites writes = KvWrites::kThrough;
  bool shared_in_node = false;
  std::optional<bool> layerwise;  // empty: as the engine does

  std::array<double, kKvTiers> sizes_gb() const { return {host_gb, ssd_gb, store_gb}; }
  std::array<double, kKvTiers> latencies_ms() const {
    return {host_latency_ms, ssd_latency_ms, store_latency_ms};
  }
  bool any() const { return host_gb + ssd_gb + store_gb > 0; }
};

void describe(Fields& fields, KvOffload& offload);

}  // namespace moesim
