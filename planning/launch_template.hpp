// Fills in the templates of an engine release with a pool's figures.
#pragma once

#include <map>
#include <string>

#include "sim/scenario/engine_features.hpp"

namespace moesim::detail {

// Of the first server on a host. Each further GPU moves them up by kPortsOfGpu.
inline constexpr int kFirstPort = 8000;
inline constexpr int kPortsOfGpu = 1000;
inline constexpr int kSidePortOffset = 100;  // for the transfer of KV, or the engine's own use

using Placeholders = std::map<std::string, std::string, std::less<>>;

std::string fill_template(std::string_view text, const Placeholders& values);

// No text of the user's goes into it: the checkpoint, the hosts, the GPUs and the port are shell
// variables.
std::string pool_command(const PoolSetup& setup);

}  // namespace moesim::detail
