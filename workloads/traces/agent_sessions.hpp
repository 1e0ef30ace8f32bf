// kv-cache-tester's record of one session of a coding agent, with its sub-agents.
#pragma once

#include "core/json.hpp"

namespace moesim::detail {

bool is_agent_session(const Json& document);

// As rows of a trace. `file_name` keeps its names apart from those of other files.
Json requests_of_agent_session(const Json& document, const std::string& file_name);

}  // namespace moesim::detail
