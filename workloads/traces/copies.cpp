#include "workloads/traces/copies.hpp"

#include <algorithm>

namespace moesim::detail {

void SessionCopier::add(const TraceRow& row, std::size_t session) {
  int common = row.common_blocks;
  for (const BlockRun& run : row.block_runs) {
    Reach& reach = runs_[run.first];
    const int with_another = session == reach.furthest_session ? 0 : reach.furthest;
    reach.shared = std::max(reach.shared, std::min(run.blocks, std::max(common, with_another)));
    if (run.blocks > reach.furthest) reach = {session, run.blocks, reach.shared};
    common -= run.blocks;
  }
  for (const TraceRow& turn : row.later_turns) add(turn, session);
}

bool SessionCopier::sessions_share_blocks() const {
  return std::ranges::any_of(runs_, [](const auto& run) { return run.second.shared > 0; });
}

TraceRow SessionCopier::copy(TraceRow row, std::uint64_t number) const {
  if (number > 0) make_new(row, Seed(number).stream("copy")());
  return row;
}

void SessionCopier::make_new(TraceRow& row, std::uint64_t salt) const {
  std::vector<BlockRun> runs;
  bool parted = false;
  for (const BlockRun& run : row.block_runs) {
    const int kept = parted ? 0 : std::min(run.blocks, runs_.at(run.first).shared);
    append(runs, {run.first, kept});
    append(runs, {run.first + kept + salt, run.blocks - kept});
    parted = kept < run.blocks;
  }
  row.block_runs = std::move(runs);
  if (row.conversation) row.conversation = hash_pair(*row.conversation, salt);
  for (TraceRow& turn : row.later_turns) make_new(turn, salt);
}

}  // namespace moesim::detail
