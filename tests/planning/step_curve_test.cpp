#include "planning/search/step_curve.hpp"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "sim/observer.hpp"
#include "sim/simulate.hpp"

namespace moesim {
namespace {

struct StepFeature {
  const char* name;
  const char* change;
};

constexpr int kRankRequests = 36;  // enough for dual-batch overlap, and padded by a graph
constexpr int kPromptTokens = 100;
constexpr int kDecodeSteps = 12;

constexpr auto kStepFeatures = std::to_array<StepFeature>({
    {"plain", ""},
    {"dense", R"("model": {"experts": null, "dense_width": 8192}, "routing": null,
        "deployment": {"dp": 1, "ep": 1})"},
    {"dense_layers", R"("model": {"first_dense_layers": 2, "dense_width": 8192})"},
    {"tensor_parallel", R"("deployment": {"dp": 1, "ep": 1})"},
    {"across_nodes", R"("deployment": {"tp": 16, "dp": 1, "ep": 2})"},
    {"sliding",
     R"("model": {"attention_pattern": ["sliding", "full"], "attention": {"window": 64}})"},
    {"chunked",
     R"("model": {"attention_pattern": ["chunked", "full"], "attention": {"window": 104}})"},
    {"latent", R"("model": {"attention": {"kv_rank": 512, "rope_dim": 64}})"},
    {"all_kinds", R"("model": {"attention_pattern": ["linear", "sliding", "chunked", "full"],
        "attention": {"window": 35, "qk_norm": "all_heads"}, "linear_attention": {"key_heads": 16,
        "value_heads": 32, "key_dim": 128, "value_dim": 128, "conv_kernel": 4}})"},
    {"nccl_exchange", R"("deployment": {"all_to_all": "nccl"})"},
    // The evidence lengthens transfers, and with them the chance wait for the busiest of 16 links.
    {"deepep", R"("deployment": {"tp": 1, "dp": 16, "ep": 16, "all_to_all": "deepep",
        "evidence": "none"})"},
    {"fp8_dispatch", R"("deployment": {"tp": 1, "dp": 16, "ep": 16, "all_to_all": "deepep",
        "weight_dtype": "fp8", "kv_dtype": "fp8"})"},
    {"expert_groups", R"("model": {"experts": {"groups": 8, "groups_per_token": 2}},
        "deployment": {"tp": 1, "dp": 32, "ep": 32, "all_to_all": "deepep_normal"})"},
    {"gpu_groups", R"("deployment": {"all_to_all": "nccl"}, "placement": {"group_gpus": 2})"},
    {"gather_weights", R"("deployment": {"ep": 2}, "placement": {"sharding": "gather_weights"})"},
    {"dual_batch", R"("deployment": {"dual_batch_overlap": true})"},
    {"dual_batch_deepep", R"("deployment": {"dual_batch_overlap": true, "tp": 1, "dp": 16, "ep": 16,
        "all_to_all": "deepep", "evidence": "none"})"},
    {"shared_overlap", R"("deployment": {"shared_expert_overlap": true})"},
    {"speculation", R"("deployment": {"speculative": {"tokens": 2, "acceptance_rate": 0}})"},
    {"fp8_experts", R"("placement": {"fp8_experts": {"experts": [0, 1, 8, 9, 16, 17, 24, 25]}})"},
    {"copies", R"("placement": {"policy": "balanced", "redundant_experts": 32})"},
    {"stand_ins", R"("placement": {"residency": {"experts": 16, "on_miss": "stand_in"}})"},
    {"host_router", R"("deployment": {"router": {"location": "host", "head": "augmented"}})"},
    {"no_graphs", R"("deployment": {"graph_max_tokens": 0})"},
    {"prompts_in_graphs", R"("deployment": {"graph_max_tokens": 8192})"},
    {"host_in_turn", R"("deployment": {"overlap_scheduling": false})"},
    {"pipeline", R"("deployment": {"pp": 2})"},
    {"pipeline_across_nodes", R"("deployment": {"tp": 8, "dp": 1, "ep": 1, "pp": 2})"},
});

// Every rank starts its requests in one step, and then decodes them all together.
Scenario in_lockstep(const char* change) {
  Json document = parse_json(R"({"fidelity": "exact", "routing": "uniform",
      "model": {"layers": 8, "hidden": 2048, "vocabulary": 32000,
                "attention": {"heads": 16, "kv_heads": 4},
                "experts": {"count": 32, "top_k": 4, "width": 8192, "shared_width": 1024}},
      "cluster": {"node": "hgx-h100", "nodes": 4},
      "deployment": {"tp": 2, "dp": 2, "ep": 4, "pp": 1, "replicas": 1, "profile": {"base": "h100-vllm",
          "engine_costs": {"base": "vllm", "intake_us": 0, "intake_token_us": 0}}}})",
                             "the base");
  overlay(document, parse_json(fmt::format("{{{}}}", change), "a feature"));
  const Json& layout = document["deployment"];
  const int requests = kRankRequests * layout["dp"].get<int>() * layout["pp"].get<int>();
  document["workload"] = {{"concurrency", requests},
                          {"requests", requests},
                          {"input_tokens", kPromptTokens},
                          {"output_tokens", 1 + kDecodeSteps}};
  return resolve(parse_scenario(document.dump()));
}

struct StepLog final : Observer {
  bool watches(Duration /*time*/) const override { return true; }
  void stepped(const StepRecord& step) override { times.push_back(step.time); }

  std::vector<StepTime> times;
};

// What does not depend on routing is equal. The rest differs by chance alone, which also makes some
// rank or link the slowest; the curve leaves that wait out.
void expect_alike(const StepTime& planned, const StepTime& simulated) {
  constexpr double kChance = 0.03;
  const double total = in_ms(simulated.total());
  EXPECT_NEAR(in_ms(planned.attention), in_ms(simulated.attention), 1e-9);
  EXPECT_NEAR(in_ms(planned.dense), in_ms(simulated.dense), 1e-9);
  EXPECT_NEAR(in_ms(planned.experts), in_ms(simulated.experts), kChance * in_ms(simulated.experts));
  EXPECT_NEAR(in_ms(planned.communication), in_ms(simulated.communication),
              2 * kChance * in_ms(simulated.communication));
  EXPECT_GT(in_ms(planned.total()), (1 - kChance) * total - in_ms(simulated.straggling));
  EXPECT_LT(in_ms(planned.total()), (1 + kChance) * total);
}

class PlannedStep : public testing::TestWithParam<StepFeature> {};
INSTANTIATE_TEST_SUITE_P(Each, PlannedStep, testing::ValuesIn(kStepFeatures),
                         [](const auto& each) { return each.param.name; });

TEST_P(PlannedStep, TakesAsLongAsTheSimulatedOneUnderEvenRouting) {
  Scenario scenario = in_lockstep(GetParam().change);
  const Pool& pool = scenario.deployment.pool;
  StepLog log;
  simulate(scenario, log);
  ASSERT_EQ(log.times.size(), pool.pp * (1 + kDecodeSteps));

  // A pipeline's batches take turns. Its first batch meets no other in the stages.
  const StepCurve curve(scenario, served_model(scenario), pool);
  StepTime planned;
  StepTime simulated;
  for (int step = 1; step < kDecodeSteps; ++step) {
    planned.add(curve.parts({kRankRequests, 1.0 * kPromptTokens + step}));
    simulated.add(log.times[pool.pp * (1 + step)]);
  }
  {
    SCOPED_TRACE("decoding");
    expect_alike(planned, simulated);
  }

  SCOPED_TRACE("prompts");
  scenario.deployment.overlap_scheduling = false;  // nothing runs while the first step is scheduled
  const double tokens = kRankRequests * kPromptTokens;
  expect_alike(StepCurve(scenario, served_model(scenario), pool)
                   .parts({0, 0, tokens, tokens * pool.dp, kPromptTokens}),
               log.times.front());
}

TEST(StepCurves, TimeAVisionModelAsTheSimulatorDoes) {
  const Scenario scenario = resolve(parse_scenario(R"({"model": "yolo-master-v0.1-n",
      "fidelity": "exact", "routing": "uniform", "cluster": {"node": "hgx-h100"},
      "deployment": {"dp": 2, "ep": 2, "overlap_scheduling": false},
      "workload": {"concurrency": 256, "requests": 256}})"));
  StepLog log;
  simulate(scenario, log);
  ASSERT_EQ(log.times.size(), 1);
  const StepCurve curve(scenario, served_model(scenario), scenario.deployment.pool);
  expect_alike(curve.parts({0, 0, 128, 256, 1}), log.times.front());
}

// With a second for each launch, a step outside a graph takes minutes.
TEST(StepCurves, ReplayAGraphWithPromptsWhenTheScenarioSaysSo) {
  const auto prompt_step = [](const char* setting) {
    const Scenario scenario = resolve(parse_scenario(R"({"model": "olmoe-1b-7b",
        "cluster": {"node": "hgx-h100"}, "workload": {"requests": 1},
        "deployment": {"engine": "sglang", "tp": 1,
            "profile": {"base": "h100-sglang", "engine_costs": {"eager_kernel_us": 1e6, "piece_launches": 0}}}})",
                                                     {setting}));
    StepCurve::Work work;
    work.prompt_tokens = work.all_prompt_tokens = work.prompt_length = 100;
    return StepCurve(scenario, served_model(scenario), scenario.deployment.pool)(work);
  };
  EXPECT_GT(prompt_step("deployment.graphs_with_prompts=false"), Seconds{100});
  EXPECT_LT(prompt_step("deployment.graphs_with_prompts=true"), Seconds{1});
}

}  // namespace
}  // namespace moesim
