#pragma once

#include "calibration/kernels/portable/team.hpp"

namespace moesim::kernels {

// The rounds of sim/experts/overflow.hpp. Each is MakeOffers, SortByExpert and AdmitOffers.
struct OverflowRound {
  enum class Priority { kEarliest, kHighestGate, kLottery };

  bool first = true;
  int tokens = 0;
  int top_k = 0;
  int depth = 0;
  const int* ranking = nullptr;  // [token][depth]
  const float* gates = nullptr;
  int holders = 0;
  int capacity = 0;
  Priority priority = Priority::kEarliest;
  std::uint64_t seed = 0;

  int* offered = nullptr;  // by token: how far down its ranking it has gone
  int* offers = nullptr;   // by assignment: the expert that it asks for, or kNone
  int* room = nullptr;     // by holder
  int* choices = nullptr;  // by assignment: the expert that took it, or kNone

  MOESIM_PORTABLE std::uint32_t ticket(int assignment) const {
    return static_cast<std::uint32_t>(random_bits(seed, assignment) >> 32);
  }

  // The lowest keys are admitted. No two are equal.
  MOESIM_PORTABLE std::uint64_t key(int assignment) const {
    std::uint64_t rank = 0;
    if (priority == Priority::kHighestGate) rank = ~bits_of(gates[assignment]);
    if (priority == Priority::kLottery) rank = ticket(assignment);
    return rank << 32 | static_cast<std::uint32_t>(assignment);
  }
};

struct MakeOffers : OverflowRound {
  static constexpr int kTeam = 1;
  std::int64_t jobs() const { return tokens; }

  MOESIM_PORTABLE void operator()(int token, Solo /*team*/) const {
    int next = first ? 0 : offered[token];
    for (int a = token * top_k; a < (token + 1) * top_k; ++a) {
      if (first) choices[a] = kNone;
      if (!first && offers[a] == kNone) continue;
      offers[a] = next < depth ? ranking[static_cast<std::size_t>(token) * depth + next++] : kNone;
    }
    offered[token] = next;
  }
};

struct AdmitOffers : OverflowRound {
  static constexpr int kTeam = 256;

  const int* offsets = nullptr;  // of the offers, sorted by holder
  const int* order = nullptr;

  std::int64_t jobs() const { return holders; }

  template <class Team>
  MOESIM_PORTABLE void operator()(int holder, const Team& team) const {
    const int begin = offsets[holder];
    const int end = offsets[holder + 1];
    // The sum makes every member wait until the room has been read.
    const int left = team.sum(team.rank() != 0 ? 0 : (first ? capacity : room[holder]));
    const std::uint64_t bar = end - begin <= left ? ~std::uint64_t{0} : cut(begin, end, left, team);
    for (int row = begin + team.rank(); row < end; row += team.size()) {
      const int a = order[row];
      if (key(a) >= bar) continue;
      choices[a] = offers[a];
      offers[a] = kNone;
    }
    if (team.rank() == 0) room[holder] = left - least(left, end - begin);
  }

  // A bar that exactly `wanted` keys are under, found a bit at a time.
  template <class Team>
  MOESIM_PORTABLE std::uint64_t cut(int begin, int end, int wanted, const Team& team) const {
    std::uint64_t bar = 0;
    for (int bit = priority == Priority::kEarliest ? 31 : 63; bit >= 0 && wanted > 0; --bit) {
      const std::uint64_t trial = bar | std::uint64_t{1} << bit;
      int under = 0;
      for (int row = begin + team.rank(); row < end; row += team.size()) {
        under += key(order[row]) < trial ? 1 : 0;
      }
      under = team.sum(under);
      if (under <= wanted) bar = trial;
      if (under == wanted) break;
    }
    return bar;
  }
};

}  // namespace moesim::kernels
