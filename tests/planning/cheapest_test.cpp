#include "planning/cheapest.hpp"

#include <gmock/gmock.h>

#include <atomic>

#include "planning/search/space.hpp"
#include "sim/simulate.hpp"
#include "tests/support/files.hpp"

namespace moesim {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::HasSubstr;
using testing::Not;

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
    EXPECT_EQ(to_json_text(best.scenario), to_json_text(all.best.value_or(Assessment{}).scenario))
        << rate;
    EXPECT_LT(pruned.tally.simulated, all.tally.simulated);
    EXPECT_EQ(all.tally.simulated + all.tally.out_of_memory, all.tally.listed);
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

std::vector<Launch> launches_of(const std::vector<std::string>& settings, Warnings& warnings) {
  return launch_commands(
      resolve(parse_scenario(
          R"json({"name": "$(reboot)", "model": {"base": "deepseek-v3", "name": "$(reboot)"},
    "cluster": {"node": "hgx-h200", "nodes": 3}, "placement": {"policy": "balanced", "redundant_experts": 16},
    "deployment": {"tp": 2, "dp": 8, "max_batch_tokens": 1024, "max_batch_requests": 64, "kv_dtype": "fp8", "all_to_all": "deepep_low_latency",
                   "prefill": {"tp": 8}}, "workload": {}})json",
          settings)),
      warnings);
}

TEST(Launching, FlagsHaveEachEnginesMeaning) {
  Warnings warnings;
  const std::vector<Launch> vllm = launches_of({}, warnings);
  ASSERT_EQ(vllm.size(), 2);
  EXPECT_EQ(vllm[0].pool, "prefill");
  EXPECT_EQ(vllm[1].nodes, 2);
  EXPECT_THAT(
      vllm[1].command,
      AllOf(HasSubstr("--tensor-parallel-size 2 "), HasSubstr("--data-parallel-size-local 4 "),
            HasSubstr("--max-num-seqs 64 "), HasSubstr(R"("num_redundant_experts":16)"),
            Not(HasSubstr("--quantization")), Not(HasSubstr("reboot"))));
  // SGLang counts over all 8 ranks.
  EXPECT_THAT(
      launches_of({"deployment.engine=sglang"}, warnings)[1].command,
      AllOf(HasSubstr("--tp-size 16 "), HasSubstr("--chunked-prefill-size 8192 "),
            HasSubstr("--max-running-requests 512 "), HasSubstr("--disaggregation-mode decode")));
  EXPECT_TRUE(warnings.empty());

  launches_of({"deployment.speculative.tokens=2"}, warnings);
  EXPECT_THAT(warnings, Contains(HasSubstr("deployment.speculative")));
}

}  // namespace
}  // namespace moesim
