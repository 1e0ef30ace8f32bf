#include "sim/scheduling/rank_order.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "sim/scheduling/scheduler.hpp"

namespace moesim::detail {

void RankOrder::reset(std::span<Scheduler* const> ranks) {
  ranks_ = ranks;
  measure_ = nullptr;
}

std::size_t RankOrder::least(Measure measure, std::size_t start) {
  if (std::exchange(measure_, measure) != measure) measure_all();
  for (const std::uint32_t rank : changed_) {
    if (rank < ranks_.size()) measure_again(rank);  // one that has left the list may still report
  }
  changed_.clear();

  // Moves right over whole subtrees until one holds the least. Past the end that is the root.
  const std::size_t leaves = tree_.size() / 2;
  std::size_t node = leaves + start;
  while (tree_[node] != tree_[1]) {
    node = (node + 1) >> std::countr_zero(node + 1);
  }
  while (node < leaves) node = 2 * node + (tree_[2 * node] == tree_[1] ? 0 : 1);
  return node - leaves;
}

void RankOrder::measure_all() {
  const std::size_t leaves = std::bit_ceil(ranks_.size());
  constexpr std::int64_t kMost = std::numeric_limits<std::int64_t>::max();
  tree_.assign(2 * leaves, {kMost, kMost});
  for (std::size_t rank = 0; rank < ranks_.size(); ++rank) {
    tree_[leaves + rank] = measure_(*ranks_[rank]);
    ranks_[rank]->report_next_change(changed_, rank);
  }
  for (std::size_t node = leaves; node-- > 1;)
    tree_[node] = std::min(tree_[2 * node], tree_[2 * node + 1]);
  changed_.clear();
}

void RankOrder::measure_again(std::size_t rank) {
  ranks_[rank]->report_next_change(changed_, rank);
  Load least = measure_(*ranks_[rank]);
  for (std::size_t node = tree_.size() / 2 + rank; node >= 1 && tree_[node] != least; node /= 2) {
    tree_[node] = least;
    least = std::min(least, tree_[node ^ 1]);
  }
}

}  // namespace moesim::detail
