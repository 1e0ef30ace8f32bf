// Which earlier tokens a query attends to.
#pragma once

#include <algorithm>
#include <limits>

namespace moesim::detail {

// Unmasked query-key pairs among the first `tokens` tokens, where each sees all before it.
constexpr double causal_pairs(double tokens) { return tokens * (tokens + 1) / 2; }

// The cached keys that a decoding request reads, and how that goes on as it decodes.
struct KeysRead {
  int keys = 0;
  int growth = 0;                                   // with each further token
  int holds_for = std::numeric_limits<int>::max();  // tokens; at least 1
};

struct MaskRule {
  KeysRead (*keys_read)(int window, int cached_tokens);
  double (*pairs)(int window, int tokens);  // unmasked, among the first `tokens`
};

struct AttentionMask {
  const MaskRule* rule = nullptr;  // null: every earlier token
  int window = 0;                  // tokens

  bool windowed() const { return rule != nullptr; }
  KeysRead keys_read(int cached_tokens) const {
    return windowed() ? rule->keys_read(window, cached_tokens) : KeysRead{cached_tokens, 1};
  }
  double pairs(int tokens) const {
    return windowed() ? rule->pairs(window, tokens) : causal_pairs(tokens);
  }

  friend bool operator==(AttentionMask, AttentionMask) = default;
};

inline constexpr MaskRule kLastTokensRule{
    [](int window, int cached) {
      return cached < window ? KeysRead{cached, 1, window - cached} : KeysRead{window};
    },
    [](int window, int tokens) {
      return causal_pairs(std::min(tokens, window)) + 1.0 * std::max(0, tokens - window) * window;
    }};

// Each query sees at most so many tokens: a sliding window, or as many as top-k chooses.
constexpr AttentionMask last_tokens(int count) { return {&kLastTokensRule, count}; }

}  // namespace moesim::detail
