#include "workloads/traces/turns.hpp"

#include "workloads/block_names.hpp"

namespace moesim::detail {

// Its own conversation comes first. A row cannot wait for one of another session.
std::vector<TurnLinker::Latest> TurnLinker::awaited_by(const TraceRow& row) const {
  std::vector<Latest> awaited;
  const auto await = [&](std::uint64_t conversation) {
    const auto found = latest_.find(conversation);
    if (found != latest_.end() && (awaited.empty() || found->second.opening == awaited[0].opening))
      awaited.push_back(found->second);
  };
  if (row.conversation) await(*row.conversation);
  for (const std::uint64_t other : row.awaited_conversations) await(other);
  return awaited;
}

bool TurnLinker::can_follow(const TraceRow& row) const { return !awaited_by(row).empty(); }

void TurnLinker::add(TraceRow row) {
  const std::uint64_t first_block = row.block_runs.empty() ? 0 : row.block_runs[0].first;
  const std::optional<std::uint64_t> conversation = row.conversation;
  Latest added{openings_->size(), 0, first_block};
  if (row.delay) {
    const std::vector<Latest> awaited = awaited_by(row);
    const Latest& before = awaited.front();
    for (const Latest& each : awaited) row.awaited_steps.push_back(each.step);
    // A prompt that begins as the conversation did already holds its history.
    const bool begins_alike = first_block != 0 && first_block == before.first_block;
    if (row.prompt == TurnPrompts::kNew || (row.prompt == TurnPrompts::kUnknown && !begins_alike))
      added.owner = add_history(before, row);
    std::vector<TraceRow>& turns = (*openings_)[before.opening].later_turns;
    turns.push_back(std::move(row));
    added = {before.opening, static_cast<int>(turns.size()), before.first_block, added.owner};
  } else {
    openings_->push_back(std::move(row));
  }
  if (conversation) latest_[*conversation] = added;
}

// The row's own ids are dropped: text that follows a history of its own is shared with nobody.
std::uint64_t TurnLinker::add_history(const Latest& latest, TraceRow& row) {
  constexpr int kBlockTokens = 16;  // vLLM's
  TraceRow& opening = (*openings_)[latest.opening];
  TraceRow& before = latest.step == 0 ? opening : opening.later_turns[latest.step - 1];
  const auto name_all = [](TraceRow& turn, std::uint64_t owner) {
    extend(turn.block_runs, owner, (turn.input_tokens + turn.output_tokens) / turn.block_tokens);
  };
  const std::uint64_t fresh = hash_pair(latest.opening, opening.later_turns.size());
  if (latest.owner == 0) {
    if (before.block_runs.empty()) before.block_tokens = kBlockTokens;
    before.block_runs =
        runs_of(Blocks(before.block_runs).first(before.input_tokens / before.block_tokens));
    name_all(before, mix64(hash_pair(latest.opening, latest.step)));
  }
  const bool continues = latest.owner != 0 && row.conversation == before.conversation;
  const std::uint64_t owner = continues ? latest.owner : fresh;
  const int history = std::min(before.input_tokens + before.output_tokens, kMostTokens);
  row.input_tokens = std::min(history + row.input_tokens, kMostTokens);
  row.block_tokens = before.block_tokens;
  row.block_runs = before.block_runs;
  name_all(row, owner);
  ++lengthened_turns_;
  return owner;
}

}  // namespace moesim::detail
