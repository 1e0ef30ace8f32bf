#pragma once

#include <string>
#include <string_view>

#include "hardware/cluster.hpp"
#include "hardware/engine_costs.hpp"

namespace moesim {

// The fitted numbers that turn FLOPs and bytes into time, for one GPU and one engine.
struct Profile {
  std::string name;
  std::string gpu;
  std::string engine;
  EngineCosts engine_costs;
};

void describe(Fields& fields, Profile& profile);

Catalog profile_catalog();

// The built-in profile of that GPU and engine ("vllm", "sglang" or "trtllm"), or its nearest kin's.
Profile default_profile(const Gpu& gpu, std::string_view engine);

}  // namespace moesim
