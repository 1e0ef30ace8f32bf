#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "core/fields.hpp"
#include "core/units.hpp"
#include "workloads/blocks.hpp"

namespace moesim {

enum class Priority : std::uint8_t { kHigh, kMedium, kLow };

inline constexpr std::array<Choice<Priority>, 3> kPriorities{{
    {"high", "Served first where priority tiers are on", Priority::kHigh},
    {"medium", "The usual tier", Priority::kMedium},
    {"low", "Served last", Priority::kLow},
}};

// Its row of that table, where those that are served first come first.
constexpr int rank_of(Priority priority) {
  return static_cast<int>(std::ranges::find(kPriorities, priority, &Choice<Priority>::value) -
                          kPriorities.begin());
}

struct Request {
  std::int64_t id = 0;  // from 0, each used once
  Duration arrival{};
  int input_tokens = 1;   // at least 1
  int output_tokens = 1;  // at least 1
  int request_class = 0;  // index into Workload::class_names()
  int domain = 0;         // index into Workload::domain_names()
  Priority priority = Priority::kMedium;

  std::int64_t conversation = -1;  // -1: stands alone
  int turn = 0;
  std::uint32_t topic = 0;  // turns on one subject share it

  // Each hash names `block_tokens` tokens together with all before them. They may stop short of
  // the prompt's end, or run on through the reply. Empty: nothing is shared with other requests.
  std::vector<std::uint64_t> block_hashes;
  int block_tokens = 0;
  // Of the prompt, tokens whose KV is taken to exist: the history of a session that was already
  // under way when the run began.
  int precomputed_tokens = 0;
  bool scored = true;   // otherwise it loads the system, but counts in no latency of requests
  int later_turns = 0;  // of a traced or forking session that it opens; they take the next ids

  // The names of `block_hashes` in brief. Where there are any, they are what the simulator reads.
  std::vector<BlockRun> block_runs = {};

  detail::Blocks blocks() const {
    return block_runs.empty() ? detail::Blocks(block_hashes) : detail::Blocks(block_runs);
  }
  // Fills in `block_hashes`, which a simulation leaves empty until someone asks.
  void list_block_hashes() {
    if (!block_hashes.empty()) return;
    for (const BlockRun& run : block_runs) {
      for (int i = 0; i < run.blocks; ++i) block_hashes.push_back(run.first + i);
    }
  }
};

}  // namespace moesim
