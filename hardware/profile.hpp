// Timing profiles: a GPU's fitted kernels and collectives, and where missing ones are borrowed.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/error.hpp"
#include "hardware/cluster.hpp"
#include "hardware/engine_costs.hpp"
#include "hardware/fits.hpp"
#include "hardware/node_scales.hpp"
#include "hardware/own_runs.hpp"

namespace moesim {

// The fitted numbers that turn FLOPs and bytes into time, for one GPU and one engine.
struct Profile {
  std::string name;
  std::string gpu;
  std::string engine = "vllm";
  EngineCosts engine_costs;
  std::string engine_costs_name;  // if set, written in place of `engine_costs`; never read
  std::vector<std::string> sources;
  std::vector<KernelFit> kernels;
  std::vector<CollectiveFit> collectives;
  std::optional<NodeScales> node_scales = {};
  std::optional<OwnRuns> own_runs = {};
};

void describe(Fields& fields, Profile& profile);

Catalog profile_catalog();

// The built-in profile of that GPU and engine ("vllm", "sglang", "trtllm" or "atom"), or else the
// nearest GPU's.
Profile default_profile(const Gpu& gpu, std::string_view engine);

// The profile's own entry, or else the nearest among it and the built-in profiles. One that was
// measured on another GPU, engine, format or transport adds a warning.
KernelFit find_fit(const Gpu& gpu, const Profile& profile, KernelKey key, Warnings& warnings);
CollectiveFit find_fit(const Gpu& gpu, const Profile& profile, CollectiveKey key,
                       Warnings& warnings);

void warn_once(Warnings& warnings, std::string warning);

// Warns, once, if `value` is outside what was measured.
void check_extent(const Extent& extent, double value, std::string_view subject,
                  std::string_view dimension, Warnings& warnings);

namespace detail {

// The backend of the rows that moesim-calibrate writes.
constexpr std::string_view kCalibratorBackend = "moesim";

std::vector<std::string_view> profile_engines();
// The entry of engine_costs_catalog() that an engine takes: vLLM's for ATOM, unless it has its own.
std::string_view costs_name_of(std::string_view engine);

}  // namespace detail
}  // namespace moesim
