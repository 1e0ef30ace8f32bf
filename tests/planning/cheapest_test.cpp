#include "planning/cheapest.hpp"

#include <gmock/gmock.h>

#include <atomic>

#include "planning/search/space.hpp"
#include "sim/simulate.hpp"
#include "tests/support/files.hpp"

namespace moesim {
namespace {

using testing::HasSubstr;

// Nodes of one GPU, so that the count matters at a light demand.
Scenario small_search(const std::vector<std::string>& settings = {}) {
  return parse_scenario(R"({"model": "mixtral-8x7b", "cluster": {"node": "hgx-h100"},
    "deployment": {"weight_dtype": "fp8", "kv_dtype": "bf16", "max_batch_tokens": 4096},
    "workload": {"rate_per_s": 30, "requests": 200, "input_tokens": 1000, "output_tokens": 32},
    "slo": {"ttft_p95_ms": 250, "tpot_p95_ms": 30},
    "planning": {"max_gpus": 4, "fabrics": ["ib-ndr"], "redundant_experts": [0], "seeds": 2, "nodes": [
      {"base": "hgx-h100", "gpus": 2, "price": 70000}, {"base": "hgx-h200", "gpus": 2, "price": 80000}]}})",
                        settings);
}

TEST(Planning, FindsWhatExhaustiveSearchFinds) {
  for (const char* rate :
       {"workload.rate_per_s=8", "workload.rate_per_s=25", "workload.rate_per_s=40"}) {
    const Cheapest pruned = find_cheapest(small_search({rate}), Thoroughness::kPruned);
    const Cheapest all = find_cheapest(small_search({rate}), Thoroughness::kExhaustive);
    const Assessment best = pruned.best.value_or(Assessment{});
    ASSERT_TRUE(best.meets_slo) << rate;
    EXPECT_EQ(best.name, all.best.value_or(Assessment{}).name) << rate;
    EXPECT_LE(pruned.tally.simulated, all.tally.simulated);
    EXPECT_EQ(all.tally.passed_over, 0);
    EXPECT_GT(all.tally.listed, pruned.tally.listed);
    EXPECT_GE(best.seed_loads.low, pruned.demand.peak);
    EXPECT_TRUE(simulate(parse_scenario(to_json_text(best.scenario))).slo.met);
    for (std::size_t i = 1; i < pruned.frontier.size(); ++i) {
      EXPECT_GE(pruned.frontier[i].cost.tco_usd, pruned.frontier[i - 1].cost.tco_usd);
      EXPECT_GT(pruned.frontier[i].tokens_per_s_per_user,
                pruned.frontier[i - 1].tokens_per_s_per_user);
    }
  }
}

TEST(Planning, NoCandidateCarriesMoreThanItsBound) {
  for (const char* engine : {"deployment.engine=vllm", "deployment.engine=sglang"}) {
    const Scenario scenario =
        small_search({engine, "cluster.node.gpus=4", "model=qwen3-30b-a3b", "slo.tpot_p95_ms=15"});
    Trials trials(survey_demand(scenario), {}, 1);
    LayoutSpace space(scenario, trials.demand(), LayoutSpace::Precisions::kAsGiven);
    const std::vector<Candidate> candidates = space.list(1).candidates;
    ASSERT_GT(candidates.size(), 10);
    for (const Candidate& candidate : candidates) {
      const Scenario laid_out = space.scenario_of(candidate);
      EXPECT_FALSE(trials.test(laid_out, std::max(0.1, candidate.greatest_load)).holds)
          << to_json_text(laid_out.deployment);
    }
  }
}

TEST(Planning, LimitsAndRentsChangeTheAnswer) {
  const auto best_of = [](const std::vector<std::string>& settings) {
    return find_cheapest(small_search(settings), Thoroughness::kPruned).best.value_or(Assessment{});
  };
  const std::string light = "workload.rate_per_s=2";
  EXPECT_EQ(best_of({light}).name, "1 x hgx-h100");
  // A rented node takes no capital.
  const Assessment rented = best_of(
      {light, "planning.max_capex_usd=1000",
       R"(planning.nodes=["hgx-h100", {"node": {"base": "hgx-h200", "gpus": 2}, "rent_usd_per_gpu_hour": 9}])"});
  EXPECT_EQ(rented.name, "1 x hgx-h200");
  EXPECT_EQ(rented.cost.usd_per_hour, 2 * 9);
}

TEST(Planning, SaysWhatCameNearest) {
  const Cheapest found = find_cheapest(
      small_search({"slo.tpot_p95_ms=0.5", "workload.rate_per_s=2"}), Thoroughness::kPruned);
  EXPECT_FALSE(found.best);
  EXPECT_EQ(found.nearest.value_or(Scenario{}).cluster.node.name, "hgx-h200");
  ASSERT_EQ(found.missed.size(), 1);
  EXPECT_EQ(found.missed[0].key, "tpot_p95_ms");
}

TEST(Planning, ASearchThatIsStoppedKeepsItsBestSoFar) {
  const Cheapest whole = find_cheapest(small_search(), Thoroughness::kPruned);
  for (const int simulations : {0, whole.simulations - 10}) {
    std::atomic<int> count = 0;
    const Cheapest part = find_cheapest(
        small_search(), Thoroughness::kPruned, [&](double /*share*/) { ++count; },
        [&] { return count >= simulations; });
    EXPECT_TRUE(part.interrupted);
    EXPECT_EQ(part.best.value_or(Assessment{}).name,
              simulations > 0 ? whole.best.value_or(Assessment{}).name : "");
    EXPECT_EQ(part.launches.empty(), simulations == 0);
  }
}

TEST(Planning, ARunOfTheWinnerCostsWhatThePlanSaid) {
  const Assessment best =
      find_cheapest(
          small_search({"workload.requests=null", "planning.max_gpus=2", "workload.rate_per_s=8",
                        R"(planning.nodes=[{"base": "hgx-h100", "gpus": 1, "price": 35000}])"}),
          Thoroughness::kPruned)
          .best.value_or(Assessment{});
  ASSERT_TRUE(best.meets_slo);
  EXPECT_NEAR(simulate(best.scenario).steady_state.cost.usd_per_million_output_tokens /
                  best.deciding_cost().usd_per_million_output_tokens,
              1, 0.05);
}

TEST(Planning, BadInputNamesTheFix) {
  const auto error_of = [](const std::string& setting) {
    return input_error([&] { find_cheapest(small_search({setting}), Thoroughness::kPruned); });
  };
  EXPECT_THAT(error_of("slo=null"), HasSubstr("slo: is missing"));
  EXPECT_THAT(error_of("workload.rate_per_s=null"), HasSubstr("add rate_per_s"));
  EXPECT_THAT(error_of("model=deepseek-v3"), HasSubstr("raise max_gpus"));
  EXPECT_THAT(error_of("planning.max_power_kw=1"), HasSubstr("within the budget and the power"));
  EXPECT_THAT(error_of(R"(planning.nodes=[{"gpu": "h100"}])"), HasSubstr("has no price"));
  EXPECT_THAT(error_of(R"(planning.nodes=["hgx-h101"])"), HasSubstr("did you mean"));
  EXPECT_THAT(error_of(R"(planning.kv_dtypes=["fp9"])"), HasSubstr("planning.kv_dtypes"));
  EXPECT_THAT(error_of(R"(routing={"source": "counts", "file": "absent.json"})"),
              HasSubstr("absent.json"));
}

// Its experts are 1,536 wide, so they cannot be cut in 8 slices of whole blocks.
Scenario block_scaled_search(const std::vector<std::string>& settings = {}) {
  return parse_scenario(
      R"({"model": {"base": "qwen3-235b-a22b", "layers": 4, "precision": {"experts": {"dtype": "fp8", "block_scaled": true}}},
    "cluster": {"node": "hgx-h200"}, "slo": {"ttft_p95_ms": 500},
    "workload": {"rate_per_s": 5, "input_tokens": 100, "output_tokens": 4},
    "planning": {"max_gpus": 8, "nodes": ["hgx-h200"], "fabrics": ["ib-ndr"], "seeds": 2}})",
      settings);
}

TEST(Planning, ListsOnlyWhatWouldStart) {
  for (const char* engine : {"vllm", "sglang", "trtllm"}) {
    const Scenario scenario = block_scaled_search({std::string("deployment.engine=") + engine});
    const Demand demand = survey_demand(scenario);
    LayoutSpace space(scenario, demand, LayoutSpace::Precisions::kAsGiven);
    const LayoutSpace::Listing listing = space.list(1);
    EXPECT_GT(listing.unlaunchable, 0);
    bool exchanges = false;
    for (const Candidate& candidate : listing.candidates) {
      const Scenario listed = resolve(space.scenario_of(candidate));
      exchanges |= listed.deployment.pool.exchanges_tokens();
      EXPECT_THAT(check_launch(listed).reasons, testing::IsEmpty()) << engine;
    }
    EXPECT_TRUE(exchanges) << engine;
  }
}

TEST(Planning, SaysWhyNothingWouldStart) {
  EXPECT_THAT(input_error([] {
                find_cheapest(block_scaled_search({"deployment.engine=atom"}),
                              Thoroughness::kPruned);
              }),
              HasSubstr("atom does not run on NVIDIA's GPUs"));
}

}  // namespace
}  // namespace moesim
