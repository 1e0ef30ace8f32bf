// Seeded draws of experts by weight, one at a time or for a batch of tokens.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace moesim {

// The router's unit of work: one seeded draw of an expert. Taking the k best of log(weight) plus
// Gumbel noise is the same as drawing by weight until k distinct experts turn up, in the same order
// (Plackett and Luce), and the second way costs O(k), not O(experts).
//
// A draw is a hash of the token's keys, so any token of any layer can be routed without history.

using ExpertId = std::uint16_t;
constexpr ExpertId kNoExpert = 0xFFFF;
constexpr int kMaxRoutedExperts = 2048;
constexpr int kGroupShift = 21;  // the least that divides exactly for every size of group

struct TokenKeys {
  std::uint32_t own = 0;
  std::uint32_t run = 0;        // shared with its neighbours
  std::uint32_t favourite = 0;  // shared with its request
  std::uint32_t table = 0;      // where its alias tables start; with a trace, also see `replay`
  std::uint32_t replay = 0;     // its token in the trace
};

// Tokens as columns, which is how the vector path reads them.
struct TokenBatch {
  std::vector<std::uint32_t> own, run, favourite, table, replay;

  std::size_t size() const { return own.size(); }
  TokenKeys operator[](std::size_t i) const {
    return {own[i], run[i], favourite[i], table[i], replay[i]};
  }
  void push_back(const TokenKeys& keys);
  void clear();
};

// What every draw of one layer shares.
struct DrawRules {
  const std::uint32_t* tables = nullptr;  // already offset to this layer
  std::uint32_t salt = 0;
  int table_bits = 1;
  std::uint32_t reuse = 0;       // in 1/1024
  std::uint32_t stickiness = 0;  // in 1/4096
  std::uint32_t favourites = 1;
  std::uint32_t group_reciprocal = 0;  // group = expert * this >> kGroupShift
  std::uint32_t groups_per_token = 1;
  int max_draws = 0;  // after these, the remaining experts are scanned instead

  std::uint32_t group_of(std::uint32_t expert) const {
    return expert * group_reciprocal >> kGroupShift;
  }
};

// The multipliers are those of the "lowbias32" hash that Chris Wellons found by search.
constexpr std::uint32_t kMixFirst = 0x7feb352dU;
constexpr std::uint32_t kMixSecond = 0x846ca68bU;
constexpr std::uint32_t kDrawStride = 0x9e3779b9U;

constexpr std::uint32_t mix32(std::uint32_t x) {
  x = (x ^ (x >> 16)) * kMixFirst;
  x = (x ^ (x >> 15)) * kMixSecond;
  return x ^ (x >> 16);
}

// Masks, because the conditions of a draw are coin tosses that no branch predictor can learn.
constexpr std::uint32_t either(bool first, std::uint32_t a, std::uint32_t b) {
  return b ^ ((a ^ b) & (0U - static_cast<std::uint32_t>(first)));
}

inline ExpertId draw_expert(const DrawRules& rules, const TokenKeys& token, std::uint32_t index) {
  const std::uint32_t salt = rules.salt + index * kDrawStride;
  const std::uint32_t shared = mix32(token.run + salt);
  const std::uint32_t fate = either((shared & 1023) < rules.reuse, shared, mix32(token.own + salt));
  const std::uint32_t favourite =
      token.favourite + rules.salt + ((fate >> 22) * rules.favourites >> 10);
  const std::uint32_t bits = mix32(either((fate >> 10 & 4095) < rules.stickiness, favourite, fate));
  const std::uint32_t column = bits >> (32 - rules.table_bits);
  const std::uint32_t entry = rules.tables[token.table + column];
  return either((bits & 0xFFFF) < (entry >> 16), column, entry & 0xFFFF);
}

// Walker's alias table: each entry is a 16-bit threshold above a 16-bit alias. An expert of weight
// 0 is never drawn, unless all are.
void fill_alias_table(std::span<const double> weights, std::span<std::uint32_t> table);

// These write the `k` best experts of each token into choices[slot * tokens + token], the same
// bits by either path. A token that ran out of draws has kNoExpert in its last slot.
void draw_top_k_scalar(const DrawRules& rules, const TokenBatch& tokens, int k, ExpertId* choices);
void draw_top_k_vector(const DrawRules& rules, const TokenBatch& tokens, int k, ExpertId* choices);

}  // namespace moesim
