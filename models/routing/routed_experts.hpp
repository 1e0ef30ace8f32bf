// Reads the routed experts that vLLM and SGLang return with a response.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/json.hpp"

namespace moesim {

// Expert numbers as an engine or a trace lists them, dense layers included: [token][layer][k].
struct RoutedExperts {
  std::vector<std::int32_t> values;
  std::size_t per_token = 0;  // layers * k
  std::size_t top_k = 0;      // 0 where the recording does not say
};

// One token's [layer][k].
RoutedExperts read_token_experts(const Json& layers, const Place& place);

// One entry for each reply in a saved response of vLLM or SGLang; none if it lists no experts.
std::vector<RoutedExperts> read_response_experts(const Json& response, const Place& place);

// Adds tokens of the same shape.
void append_tokens(RoutedExperts& whole, const RoutedExperts& more, const Place& place);

}  // namespace moesim
