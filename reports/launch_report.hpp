// The launch commands of a deployment, as text and as JSON.
#pragma once

#include <span>
#include <string>

#include "planning/launch.hpp"
#include "sim/scenario/launch_check.hpp"

namespace moesim::detail {

// Each pool's command, where to run it, and the router's. All but the commands is in # comments.
std::string launch_text(std::span<const Launch> launches);

std::string launch_verdict(const LaunchCheck& check);
std::string launch_json(LaunchCheck check, std::vector<Launch> launches, Warnings warnings);

}  // namespace moesim::detail
