#include <fmt/core.h>

#include <set>

#include "sim/policies/tables.hpp"
#include "tests/sim/runs.hpp"

namespace moesim {
namespace {

using testing::Contains;
using testing::HasSubstr;

template <class Choose>
Policies balancing_by(Choose rule) {
  struct Own final : BalancingPolicy {
    explicit Own(Choose given) : rule(given) {}
    std::size_t choose(const RankChoice& choice) override { return rule(choice); }
    Choose rule;
  };
  return {.balancing = [rule] { return std::make_unique<Own>(rule); }};
}

Policies batching_by(void (*rule)(StepBuilder&)) {
  struct Own final : BatchingPolicy {
    explicit Own(void (*given)(StepBuilder&)) : rule(given) {}
    void fill(StepBuilder& step) override { rule(step); }
    void (*rule)(StepBuilder&);
  };
  return {.batching = [rule] { return std::make_unique<Own>(rule); }};
}

TEST(OwnPolicy, ChoosesTheReplica) {
  const Scenario scenario =
      toy({kMetronome, R"("deployment": {"replicas": 3, "max_batch_requests": 1},
      "workload": {"requests": 6, "input_tokens": 8, "output_tokens": 1})"});
  const Result result =
      simulate(scenario, balancing_by([](const RankChoice& /*choice*/) { return 2; }));
  EXPECT_EQ(result.replicas[2].steps, 6);
  EXPECT_NEAR(result.duration_s, 6, kTick);
  EXPECT_THAT(result.warnings, Contains(HasSubstr("own policy")));
  EXPECT_THAT(input_error([&] {
                simulate(scenario, balancing_by([](const RankChoice& /*choice*/) { return 3; }));
              }),
              HasSubstr("chose rank 3 of 3"));
}

// Static batching: the second request waits until the first has written its 10 tokens.
TEST(OwnPolicy, FillsTheStep) {
  const ScratchFolder folder;
  const Scenario scenario = toy({kMetronome, script(folder, {{0, 8, 10}, {2.5, 8, 10}})});
  EXPECT_NEAR(simulate(scenario).duration_s, 13, 2 * kTick);
  EXPECT_NEAR(simulate(scenario, batching_by([](StepBuilder& step) {
                         if (step.rank().running() == 0) step.admit_waiting();
                         step.add_decodes();
                         step.continue_prompts();
                       }))
                  .duration_s,
              20, 2 * kTick);
  EXPECT_THAT(input_error([&] { simulate(scenario, batching_by([](StepBuilder& /*step*/) {})); }),
              HasSubstr("ran nothing"));
}

// A prompt of 100 tokens takes 4 steps of 25, whatever is asked for twice.
TEST(OwnPolicy, CannotRunATokenTwiceOrOverspend) {
  const Result result = simulate(toy({kMetronome}), batching_by([](StepBuilder& step) {
                                   step.limit_tokens(25);
                                   for (int round = 0; round < 2; ++round) {
                                     step.admit_waiting();
                                     step.continue_prompts();
                                     step.add_decodes();
                                   }
                                 }));
  EXPECT_EQ(result.steps, 4 + 9);
  EXPECT_EQ(result.routing.assignments, (100 + 9) * 2 * 2);
}

// Three prompts of 512 tokens come round in turn, and two fit. The least recently used is always
// the next one wanted. If the first is worth more, it stays, and is hit in each of the 9 later
// rounds.
TEST(OwnPolicy, ChoosesWhatIsEvicted) {
  const ScratchFolder folder;
  std::string rows;
  for (int i = 0; i < 30; ++i) {
    rows += fmt::format(
                R"({{"timestamp": {}, "input_length": 512, "output_length": 1, "hash_ids": [{}]}})",
                1000 * i, i % 3) +
            "\n";
  }
  const Scenario scenario =
      with_kv_tokens(toy({fmt::format(R"("workload": {{"trace": "{}"}})",
                                      folder.write("turns.jsonl", rows).string())}),
                     1024);
  EXPECT_EQ(simulate(scenario).tokens.cached, 0);
  const Policies first_stays{
      .retention = [](const Request& request) { return request.id % 3 == 0 ? 1.0 : 0.0; }};
  EXPECT_EQ(simulate(scenario, first_stays).tokens.cached, 9 * 511);
}

TEST(PolicyTables, EachRowIsReadByItsNameAndRuns) {
  const auto check = [](const auto& rows, const char* key) {
    std::set<int> values;
    for (const auto& row : rows) {
      EXPECT_TRUE(values.insert(static_cast<int>(row.value)).second) << row.name;
      const Result result = simulate(
          toy({fmt::format(R"("deployment": {{"replicas": 2, "{}": "{}"}})", key, row.name)}));
      EXPECT_EQ(result.requests.completed, 1) << row.name;
      EXPECT_THAT(to_json_text(result.scenario),
                  HasSubstr(fmt::format(R"("{}": "{}")", key, row.name)));
    }
  };
  check(detail::balancing_policies(), "load_balancer");
  check(detail::batching_policies(), "batching");
  EXPECT_THROW(detail::make_policy(detail::value_named<Balancer>("forgotten")), std::logic_error);
}

}  // namespace
}  // namespace moesim
