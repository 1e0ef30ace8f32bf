// The names of a request's KV blocks, by which requests find the prefix that they share.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace moesim {

// Blocks that follow each other, named first, first + 1 and so on. A name stands for its block
// together with all before it, so a session of any length is a run or two.
struct BlockRun {
  std::uint64_t first = 0;
  int blocks = 0;

  std::uint64_t end() const { return first + blocks; }
  bool operator==(const BlockRun&) const = default;
};

namespace detail {

// Lengthens the last run if `run` continues it.
inline void append(std::vector<BlockRun>& runs, BlockRun run) {
  if (run.blocks <= 0) return;
  if (runs.empty() || runs.back().end() != run.first) return runs.push_back(run);
  runs.back().blocks += run.blocks;
}

// A stretch of blocks, whose names are held elsewhere: as runs, or else one by one.
class Blocks {
 public:
  Blocks() = default;
  explicit Blocks(std::span<const std::uint64_t> names)
      : names_(names), to_(static_cast<int>(names.size())) {}
  explicit Blocks(std::span<const BlockRun> runs) : runs_(runs) {
    for (const BlockRun& run : runs) to_ += run.blocks;
  }

  int size() const { return to_ - from_; }
  bool empty() const { return size() == 0; }
  // At most that many.
  Blocks first(int count) const {
    Blocks part = *this;
    part.to_ = from_ + std::clamp(count, 0, size());
    return part;
  }
  Blocks after(int count) const {
    Blocks part = *this;
    part.from_ += std::clamp(count, 0, size());
    return part;
  }

  // Takes off the first run, which is empty if nothing is left.
  BlockRun take_run() {
    if (empty()) return {};
    if (runs_.empty()) return {names_[from_++], 1};
    for (; from_ >= runs_.front().blocks; runs_ = runs_.subspan(1)) {
      from_ -= runs_.front().blocks;
      to_ -= runs_.front().blocks;
    }
    const BlockRun run{runs_.front().first + from_, std::min(to_, runs_.front().blocks) - from_};
    from_ += run.blocks;
    return run;
  }
  std::uint64_t last_name() const { return after(size() - 1).take_run().first; }

 private:
  std::span<const BlockRun> runs_;
  std::span<const std::uint64_t> names_;
  int from_ = 0;
  int to_ = 0;
};

}  // namespace detail
}  // namespace moesim
