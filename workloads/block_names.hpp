// Making the names of blocks, as runs.
#pragma once

#include <string_view>

#include "workloads/blocks.hpp"

namespace moesim::detail {

// Adds blocks until there are `blocks`, each named by its owner and its position.
void extend(std::vector<BlockRun>& runs, std::uint64_t owner, int blocks);

std::vector<BlockRun> runs_of(Blocks blocks);

// A trace's hash_ids, such as "[7, 8, 9]". Some traces name a block by its own tokens alone, so a
// name is made from the id and the name before. An id that counts up by one continues the run.
std::vector<BlockRun> chain_ids(std::string_view list);

// A prompt that begins with these parts, each as name:tokens. A block is named by all the parts
// that reach into it or come before it. Other text names nothing that is shared.
std::vector<BlockRun> chain_parts(std::string_view parts, int input_tokens, int block_tokens);

}  // namespace moesim::detail
