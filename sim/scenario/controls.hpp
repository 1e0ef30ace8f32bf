// The settings of optional batching and routing techniques, such as packing and expert pinning.
#pragma once

#include <optional>

#include "core/fields.hpp"

namespace moesim {

struct WindowedBatching {
  double scan_ms = 20;
  int length_difference = 32;
  int min_requests = 4;
  int max_requests = 8;
  double max_wait_ms = 100;
};

struct Packing {
  int short_tokens = 64;
  int pack_tokens = 512;
  double max_wait_ms = 50;
};

struct Pinning {
  int above_tokens = 1024;
  int group_experts = 8;
};

struct DynamicTemperature {
  int repeats = 3;
  double temperature = 3.5;
};

struct RouteCacheSettings {
  int tokens = 100;
  double similarity = 0.85;
  double clear_below = 0.6;
  double zipf_exponent = 1;
};

// The scenario's "controls". Each is off unless given.
struct Controls {
  bool priority_tiers = false;
  std::optional<WindowedBatching> windowed_batching;
  std::optional<Packing> packing;
  bool spare_capacity_fill = false;
  std::optional<Pinning> pinning;
  std::optional<DynamicTemperature> dynamic_temperature;
  std::optional<RouteCacheSettings> route_cache;
};

void describe(Fields& fields, Controls& controls);

}  // namespace moesim
