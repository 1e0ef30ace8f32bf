#pragma once

#include <array>
#include <string_view>
#include <utility>

#include "hardware/engine_costs.hpp"
#include "sim/scenario/engine.hpp"

namespace moesim {

// The versions of an engine that share one set of costs.
struct Release {
  std::string_view name;  // in engine_costs_catalog()
  Engine engine;
  std::pair<int, int> before{};  // a major and a minor version; none for today's
  bool compiled = false;         // it launches kernels from C++, with no Python between them
};

// Today's come first, in the order of Engine.
inline constexpr std::array<Release, 5> kReleases{{
    {"vllm", Engine::kVllm},
    {"sglang", Engine::kSglang},
    {"trtllm", Engine::kTrtllm},
    {"sglang-0.4", Engine::kSglang, {0, 5}},
    {"trtllm-0", Engine::kTrtllm, {1, 0}, true},
}};

// An index into kReleases. What is neither a version nor a date is taken for today's.
std::size_t release_of(Engine engine, std::string_view version = {});

using CostsByRelease = std::array<EngineCosts, kReleases.size()>;

// What is believed before any serving run has been seen.
CostsByRelease assumed_costs();

}  // namespace moesim
