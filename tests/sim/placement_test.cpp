#include "sim/experts/placement.hpp"

#include <set>

#include "core/csv.hpp"
#include "core/random.hpp"
#include "tests/support/files.hpp"

namespace moesim {
namespace {

using testing::HasSubstr;

Placement placed_for(const ExpertLoad& load, const GpuGroups& groups, int redundant,
                     Effort effort = Effort::kThorough) {
  return balance_experts({&load, 1}, groups, redundant, effort);
}

void expect_legal(const Placement& placement, int experts, const GpuGroups& groups) {
  for (const std::vector<int>& slots : placement) {
    std::set<std::pair<std::size_t, int>> gpu_experts;
    std::set<std::pair<std::size_t, int>> node_groups;
    for (std::size_t slot = 0; slot < slots.size(); ++slot) {
      gpu_experts.emplace(slot * groups.gpus / slots.size(), slots[slot]);
      node_groups.emplace(slot * groups.nodes / slots.size(),
                          slots[slot] * groups.expert_groups / experts);
    }
    ASSERT_EQ(gpu_experts.size(), slots.size()) << "a GPU holds an expert twice";
    ASSERT_EQ(std::set(slots.begin(), slots.end()).size(), experts);
    if (groups.confined()) {
      ASSERT_EQ(node_groups.size(), groups.expert_groups);
    }
  }
}

TEST(Placing, ImbalanceSplitsAnExpertOverItsCopiesAndSkipsDenseLayers) {
  // The GPUs get 6/2 + 1 and 6/2 + 3, whose mean is 5.
  EXPECT_DOUBLE_EQ(gpu_imbalance({{0, 1, 0, 2}, {0, 1, 0, 2}}, {{0, 0, 0}, {6, 1, 3}}, 2), 6.0 / 5);
}

TEST(Placing, FindsTheEvenSplitThatGreedyPackingMisses) {
  const ExpertLoad load{{8, 7, 6, 5, 3, 1}};  // 8 + 6 + 1 = 7 + 5 + 3; greedy gives 14 and 16
  EXPECT_DOUBLE_EQ(gpu_imbalance(placed_for(load, {2}, 0, Effort::kQuick), load, 2), 16.0 / 15);
  EXPECT_DOUBLE_EQ(gpu_imbalance(placed_for(load, {2}, 0), load, 2), 1);
}

TEST(Placing, ServesSeveralLoadsAtOnce) {
  // Their sum is even, and of the three pairings only {0, 3} suits both.
  const std::vector<ExpertLoad> loads{{{3, 3, 1, 1}}, {{3, 1, 3, 1}}, {{0, 2, 2, 4}}};
  const Placement placement = balance_experts(loads, {2}, 0, Effort::kThorough);
  for (const ExpertLoad& load : loads) EXPECT_DOUBLE_EQ(gpu_imbalance(placement, load, 2), 1);
}

TEST(Placing, IsLegalForAnyLoad) {
  Rng rng{7};
  for (int round = 0; round < 200; ++round) {
    const int nodes = 1 + rng.below(3);
    const GpuGroups groups{nodes * static_cast<int>(1 + rng.below(4)), nodes,
                           round % 2 == 0 ? 1 : 2 * nodes};
    const int experts = 2 * nodes * static_cast<int>(1 + rng.below(4));
    const int fewest = (experts + groups.gpus - 1) / groups.gpus;
    const int most = groups.confined() ? experts / nodes : experts;
    const int slots = groups.gpus * static_cast<int>(fewest + rng.below(most - fewest + 1));
    ExpertLoad load(1, std::vector<double>(experts));
    for (double& count : load[0]) count = rng.chance(0.3) ? 0 : 1 / rng.uniform();
    const Effort effort = round % 25 == 0 ? Effort::kThorough : Effort::kQuick;
    expect_legal(placed_for(load, groups, slots - experts, effort), experts, groups);
  }
}

TEST(Placing, BadLayoutsNameTheFix) {
  const ExpertLoad load{{1, 2, 3, 4}};
  EXPECT_THAT(input_error([&] { placed_for(load, {3}, 0); }), HasSubstr("use 2 redundant"));
  EXPECT_THAT(input_error([&] { placed_for(load, {2}, 6); }), HasSubstr("at most 4"));
  EXPECT_THAT(input_error([&] { placed_for(load, {2, 1, 3}, 0); }), HasSubstr("equal groups"));
  const std::vector<ExpertLoad> loads{load, {{1, 2}}};
  EXPECT_THAT(input_error([&] { balance_experts(loads, {2}, 0, Effort::kQuick); }),
              HasSubstr("different models"));
}

TEST(Placing, FilesReadBackAndBadOnesAreRefused) {
  const ScratchFolder folder;
  const Placement placement{{0, 1, 2, 0}, {2, 1, 0, 1}};
  EXPECT_EQ(read_placement(folder.write("p.json", placement_text(placement))), placement);
  const Path ragged = folder.write("r.json", R"({"physical_to_logical_map": [[0, 1], [0]]})");
  EXPECT_THAT(input_error([&] { read_placement(ragged); }), HasSubstr("map[1]: must have as many"));
}

TEST(Placing, IsAsEvenAsEplbOnEveryPublishedRow) {
  SKIP_WITHOUT_DATA();
  CsvReader table(data_path("routing/eplb_reference.csv"));
  int rows = 0;
  for (; table.next(); ++rows) {
    const ExpertLoad load = read_counts(data_path("routing") / table.text("counts_file"));
    const GpuGroups groups{table.integer("gpus"), table.integer("nodes"), table.integer("groups")};
    const Placement placement = placed_for(load, groups, table.integer("redundant"));
    expect_legal(placement, table.integer("experts"), groups);
    const double eplb = table.number("eplb_max_over_mean");
    const double limit = groups.gpus == 144 ? 0.996 * eplb : eplb + 0.00005;  // it has 4 decimals
    EXPECT_LE(gpu_imbalance(placement, load, groups.gpus), limit) << table.place();
  }
  EXPECT_GT(rows, 0);
}

}  // namespace
}  // namespace moesim
