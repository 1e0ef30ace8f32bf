#include <gmock/gmock.h>

#include "planning/cheapest.hpp"
#include "planning/search/space.hpp"

namespace moesim {
namespace {

// Nodes of one GPU, and few designs.
Scenario on_single_gpus(const std::vector<std::string>& settings) {
  return parse_scenario(
      R"({"model": "qwen3-30b-a3b", "cluster": {"node": {"base": "hgx-h100", "gpus": 1, "price": 35000}},
    "deployment": {"engine": "vllm", "weight_dtype": "fp8", "kv_dtype": "bf16", "max_batch_tokens": 8192,
                   "max_batch_requests": 128, "load_balancer": "sticky"},
    "workload": {"rate_per_s": 15, "input_tokens": 8000, "output_tokens": 20},
    "slo": {"ttft_p95_ms": 2000, "tpot_p95_ms": 200},
    "planning": {"max_gpus": 16, "fabrics": ["ib-ndr"], "redundant_experts": [0], "seeds": 2, "attempts": 3,
      "confidence": 0.5, "split_prefill": false, "nodes": [{"base": "hgx-h100", "gpus": 1, "price": 35000}]}})",
      settings);
}

// A node pays for itself if the rent of the hours that it is needed is more than it costs to own.
TEST(ElasticPlans, OwnTheNodesThatAreBusyEnough) {
  const Cheapest found = find_cheapest(
      on_single_gpus({R"(workload.daily_cycle={"amplitude": 0.9, "period_s": 7200})",
                      R"(planning.burst={"hourly_usd_per_gpu_hour": 3.5, "node_delay_s": 30})"}),
      Thoroughness::kPruned);
  const ElasticPlan plan = found.elastic.value_or(ElasticPlan{});
  ASSERT_GT(plan.peak_nodes, 3);
  ASSERT_EQ(plan.options.size(), plan.peak_nodes + 1);
  EXPECT_NEAR(plan.options[0].cost.usd_per_hour, 3.5 * plan.options[0].hourly_node_hours / 2, 1e-9);
  const double owned_usd = plan.options.back().cost.usd_per_hour / plan.peak_nodes;
  const auto rent_of = [&](std::size_t node) {
    return 3.5 * (plan.options[node].hourly_node_hours - plan.options[node + 1].hourly_node_hours) /
           2;
  };
  ASSERT_THAT(plan.cheapest, testing::AllOf(testing::Gt(0), testing::Lt(plan.peak_nodes)));
  EXPECT_GT(rent_of(plan.cheapest - 1), 0.9 * owned_usd);
  EXPECT_LT(rent_of(plan.cheapest), 1.1 * owned_usd);
  // The mean load is 1 / 1.9 of the peak, and whole replicas that start early can only add to that.
  EXPECT_THAT(plan.options[0].hourly_node_hours / 2 / plan.peak_nodes,
              testing::AllOf(testing::Gt(0.5), testing::Lt(0.8)));

  const SimulatedCycle cycle = plan.simulated.value_or(SimulatedCycle{});
  EXPECT_TRUE(cycle.meets_slo);
  EXPECT_NEAR(cycle.usd_per_hour / plan.options[plan.cheapest].cost.usd_per_hour, 1, 0.02);
  EXPECT_EQ(to_json_text(parse_scenario(to_json_text(plan.scenario))), to_json_text(plan.scenario));
}

// Turn n has the n - 1 messages before it as its history, 4.5 on average, and nine turns in ten are
// followed by a pause. A GPU keeps about 20 such histories, enough for 0.2 requests a second.
TEST(HostMemoryPlans, AreEstimatedToCarryMoreWhereHistoriesOutgrowTheGpus) {
  const auto likely_load = [](const char* offload) {
    const Scenario scenario = on_single_gpus(
        {R"(workload={"rate_per_s": 0.1, "system_prompt_tokens": 1600, "input_tokens": 3200, "output_tokens": 1,
        "conversation": {"turns": 10, "think_time_s": 100}})",
         "slo.tpot_p95_ms=null", offload});
    const Demand demand = survey_demand(scenario);
    EXPECT_NEAR(demand.history_tokens, 4.5 * 3200, 32);
    EXPECT_NEAR(demand.pause_s, 90, 0.1);
    LayoutSpace space(scenario, demand, LayoutSpace::Precisions::kSearched);
    const std::optional<ReplicaEstimate> estimate =
        space.fit(space.list(1).candidates.at(0).main).estimate;
    return estimate ? estimate->load_curve().points.back().requests_per_s : NAN;
  };
  EXPECT_GT(likely_load("deployment.kv_offload.host_gb=2000"),
            2 * likely_load("deployment.kv_offload=null"));
}

// 60 prefixes of 32,000 tokens take 190 GB, and a GPU has 40 for them. Each miss takes a second.
TEST(HostMemoryPlans, BuyMemoryOnlyWhileItIsCheaperThanGpus) {
  const auto plan_at = [](const char* price) {
    return find_cheapest(
        on_single_gpus(
            {R"(workload={"rate_per_s": 2, "system_prompt_tokens": 32000, "system_prompts": 60,
        "input_tokens": 100, "output_tokens": 20})",
             "slo.ttft_p95_ms=4000", "slo.tpot_p95_ms=null", "planning.host_gb=[0, 256]", price}),
        Thoroughness::kPruned);
  };
  const Cheapest cheap = plan_at("cost.host_memory_usd_per_gb=15");
  ASSERT_EQ(cheap.by_host_memory.size(), 2);
  const Scenario with_memory = cheap.best.value_or(Assessment{}).scenario;
  EXPECT_TRUE(with_memory.deployment.offloads_kv());
  EXPECT_EQ(with_memory.cluster.nodes, 1);
  EXPECT_GT(cheap.by_host_memory[0].cheapest.value_or(Contender{}).scenario.cluster.nodes, 1);
  EXPECT_FALSE(plan_at("cost.host_memory_usd_per_gb=5000")
                   .best.value_or(Assessment{})
                   .scenario.deployment.offloads_kv());
}

TEST(Searches, RefuseAFleetThatScales) {
  EXPECT_THAT(
      [] {
        find_cheapest(on_single_gpus({"deployment.autoscaling.target=4"}), Thoroughness::kPruned);
      },
      testing::ThrowsMessage<InputError>(testing::HasSubstr("planning.burst")));
}

}  // namespace
}  // namespace moesim
