// Reads recorded routing: counts for each expert, and traces token by token.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/error.hpp"
#include "core/files.hpp"

namespace moesim {

// How often each expert was chosen, on any scale: [layer][expert].
using ExpertLoad = std::vector<std::vector<double>>;

// Reads {"logical_count": [layer][expert]}, or [step][layer][expert] summed over the steps. Rows of
// zeros, which stand for dense layers, are kept.
ExpertLoad read_counts(const Path& file);

// The experts that each token chose in each MoE layer. A request's tokens are together, in order.
struct TokenTrace {
  int layers = 0;
  int top_k = 0;
  std::vector<std::uint16_t> experts;       // [token][layer][k]
  std::vector<std::size_t> request_starts;  // each request's first token, then the token count

  std::size_t tokens() const { return request_starts.back(); }
  std::size_t requests() const { return request_starts.size() - 1; }
  std::span<const std::uint16_t> chosen(std::size_t token, int layer) const {
    return {experts.data() + (token * layers + layer) * top_k, static_cast<std::size_t>(top_k)};
  }
};

// Reads one token a line ({"request": r, "pos": p, "experts": [layer][k]}), or saved responses of
// vLLM or SGLang with their routed experts. Dense layers, which list no distinct experts, are
// left out. The result has at least one token, and no token lists an expert twice in a layer.
TokenTrace read_token_trace(const Path& file, Warnings& warnings);

// The highest expert in the trace, plus one.
int experts_seen(const TokenTrace& trace);
ExpertLoad count_choices(const TokenTrace& trace, int experts);

}  // namespace moesim
