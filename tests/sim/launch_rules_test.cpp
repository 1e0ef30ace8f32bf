#include "sim/scenario/launch_rules.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "core/csv.hpp"
#include "tests/sim/runs.hpp"

namespace moesim {
namespace {

Scenario deployed(std::string_view model, std::string_view node, std::string_view deployment) {
  return resolve(parse_scenario(fmt::format(
      R"({{"model": {}, "cluster": {{"node": "{}", "nodes": 8}}, "deployment": {{{}}},
           "workload": {{"requests": 1, "input_tokens": 8, "output_tokens": 2}}}})",
      model, node, deployment)));
}

constexpr const char* kDeepSeek = R"("deepseek-v3")";
constexpr const char* kQwenInBlocks =
    R"({"base": "qwen3-235b-a22b", "precision": {"experts": {"dtype": "fp8", "block_scaled": true}}})";

struct Refusal {
  const char* model;
  const char* node;
  const char* deployment;
  const char* mended;  // laid over it
  const char* reason;
};

constexpr auto kRefusals = std::to_array<Refusal>({
    // 4 x 256 x 8192 x (2 x 7168 + 224) bytes.
    {kDeepSeek, "hgx-h200",
     R"("dp": 32, "all_to_all": "deepep_low_latency", "max_batch_tokens": 8192)",
     R"("max_batch_tokens": 256)", "122.1 GB"},
    {kDeepSeek, "hgx-h100",
     R"("dp": 16, "all_to_all": "deepep_low_latency", "max_batch_tokens": 2048)",
     R"("max_batch_tokens": 256)", "30.5 GB"},
    {kDeepSeek, "hgx-b300",
     R"("engine": "sglang", "dp": 16, "all_to_all": "deepep", "max_batch_requests": 1025)",
     R"("max_batch_requests": 1024)", "at most 1024 tokens"},
    {kDeepSeek, "hgx-h200",
     R"("engine": "sglang", "dp": 16, "all_to_all": "deepep", "max_batch_requests": 1024, "memory_fraction": 0.95)",
     R"("memory_fraction": 0.8)", "memory_fraction leaves"},
    {R"({"base": "deepseek-v3", "experts": {"count": 320}})", "hgx-h200",
     R"("dp": 40, "all_to_all": "deepep_normal")", R"("dp": 32)", "no kernels for 40 ranks"},
    {R"("gpt-oss-120b")", "hgx-h200", R"("engine": "sglang", "dp": 8, "all_to_all": "deepep")",
     R"("all_to_all": "deepep_normal")", "hidden size of 2880"},
    {kDeepSeek, "hgx-h200", R"("dp": 16, "all_to_all": "deepep")", R"("engine": "sglang")",
     "changes its mode"},
    {kDeepSeek, "hgx-h100", R"("dp": 32)", R"("max_batch_tokens": 2048)", "experts' workspace"},
    // 1536 / 8 = 192.
    {kQwenInBlocks, "hgx-h200", R"("tp": 8)", R"("ep": 8)", "no multiple of the 128"},
    {R"("llama-4-scout")", "hgx-h100", R"("tp": 4, "max_context_tokens": 10485760)",
     R"("max_context_tokens": 131072)", "one request of max_context_tokens"},
    {R"("llama-3.1-8b")", "hgx-h100", R"("chunked_prefill": false, "max_context_tokens": 9000)",
     R"("max_batch_tokens": 9000)", "without chunked_prefill"},
    {R"("llama-3.1-8b")", "hgx-h100", R"("max_batch_tokens": 256, "max_batch_requests": 257)",
     R"("max_batch_requests": 256)", "above max_batch_tokens"},
    {kDeepSeek, "hgx-h200", R"("dp": 16, "dual_batch_overlap": true)",
     R"("all_to_all": "deepep_low_latency")", "needs a backend"},
    {kDeepSeek, "hgx-h200",
     R"("dp": 16, "all_to_all": "deepep_normal", "dual_batch_overlap": true, "engine_version": "0.10")",
     R"("engine_version": "0.11")", "set engine_version to 0.11.0"},
    {kDeepSeek, "hgx-h200", R"("tp": 8, "ep": 4)", R"("engine": "sglang")", "both spread and cut"},
    {kDeepSeek, "hgx-h200", R"("engine": "trtllm", "tp": 2, "dp": 8)", R"("tp": 1)",
     "both tp and dp"},
    {kDeepSeek, "mi355x", R"("engine": "trtllm", "tp": 8)", R"("engine": "atom")", "AMD's GPUs"},
    {kDeepSeek, "mi355x", R"("dp": 8, "all_to_all": "deepep_normal")", R"("all_to_all": "mori")",
     "DeepEP needs NVIDIA"},
    {kDeepSeek, "hgx-b200",
     R"("dp": 16, "all_to_all": "nvlink_one_sided", "max_batch_tokens": 2048)", R"("dp": 8)",
     "one NVLink switch"},
});

TEST(LaunchRules, EachRefusesWithItsReasonUntilItIsMended) {
  for (const Refusal& each : kRefusals) {
    EXPECT_THAT(check_launch(deployed(each.model, each.node, each.deployment)).reasons,
                testing::ElementsAre(testing::HasSubstr(each.reason)));
    Json mended = parse_json(fmt::format("{{{}}}", each.deployment), "");
    overlay(mended, parse_json(fmt::format("{{{}}}", each.mended), ""));
    const std::string members = mended.dump();
    EXPECT_THAT(check_launch(deployed(each.model, each.node, members.substr(1, members.size() - 2)))
                    .reasons,
                testing::IsEmpty())
        << members;
  }
}

TEST(LaunchRules, WhatWouldNotStartIsStillSimulated) {
  const Result result =
      simulate(deployed(kRefusals[0].model, kRefusals[0].node, kRefusals[0].deployment));
  EXPECT_EQ(result.requests.completed, 1);
  EXPECT_FALSE(result.launch.possible);
  EXPECT_THAT(result.warnings, testing::Contains(testing::StartsWith("This would not start")));
}

TEST(LaunchRules, MegaMoeNeedsBlackwellAndMxfp4Experts) {
  const auto reasons = [](std::string_view model, const char* node) {
    return check_launch(deployed(model, node, R"("dp": 8, "all_to_all": "mega_moe")")).reasons;
  };
  EXPECT_THAT(reasons(R"("deepseek-v4-flash")", "hgx-b200"), testing::IsEmpty());
  EXPECT_THAT(reasons(R"("deepseek-v4-flash")", "hgx-h200"),
              testing::ElementsAre(testing::HasSubstr("Blackwell")));
  EXPECT_THAT(reasons(kDeepSeek, "hgx-b200"), testing::ElementsAre(testing::HasSubstr("MXFP4")));
}

TEST(LaunchRules, TheDefaultLayoutStarts) {
  for (const std::string_view model : model_catalog().names()) {
    if (model_catalog().load<Model>(std::string(model)).vision) continue;
    for (const auto& [node, engine] :
         {std::pair{"hgx-h200", "vllm"}, {"hgx-b200", "sglang"}, {"gb300-nvl72", "trtllm"}}) {
      const Scenario scenario =
          deployed(fmt::format("\"{}\"", model), node, fmt::format(R"("engine": "{}")", engine));
      EXPECT_THAT(check_launch(scenario).reasons, testing::IsEmpty()) << model << " " << node;
    }
  }
  // Its smallest layout on small GPUs is tp 8, where the experts cannot be cut.
  EXPECT_EQ(deployed(kQwenInBlocks, "l40s", R"("kv_dtype": "fp8")").deployment.pool.ep, 8);
}

TEST(EngineMemory, DeepEpsBufferGrowsWithTheBudgetAndNotWithTheRanks) {
  const auto buffers = [](int dp, int tokens) {
    return memory_of(
               deployed(kDeepSeek, "hgx-h200",
                        fmt::format(R"("dp": {}, "max_batch_tokens": {}, "graph_max_tokens": 0,
                                             "all_to_all": "deepep_low_latency")",
                                    dp, tokens)))
        .buffers.value;
  };
  EXPECT_NEAR(buffers(16, 512) - buffers(32, 256), 4.0 * 256 * 256 * (2 * 7168 + 7168 / 32.0), 1);
}

TEST(EngineMemory, Mxfp4SlicesArePaddedAndAVisionTowerIsLoaded) {
  const auto weights = [](const std::string& change) {
    return memory_of(toy({R"("deployment": {"tp": 2, "weight_dtype": "mxfp4"})", change})).weights;
  };
  // Slices of 400 and of 512 both take 512.
  EXPECT_EQ(weights(R"("model": {"experts": {"width": 800}})"), weights(""));
  EXPECT_NEAR((weights(R"("model": {"vision_tower_parameters": 1e6})") - weights("")).value, 1e6,
              1);
}

// One of the toy's two layers has a window, so a token has half its bytes in each pool.
TEST(EngineMemory, SglangGivesWindowedLayersAPoolOfTheirOwn) {
  const std::string windowed = R"("deployment": {"engine": "sglang"}, "model": {
      "attention": {"window": 128}, "attention_pattern": ["full", "sliding"]})";
  const MemoryResult memory = simulate(toy({windowed})).memory;
  EXPECT_NEAR(memory.kv_capacity_tokens, 1e9 * memory.kv_capacity_gb / (1.8 * kToyTokenBytes / 2),
              1e-3 * memory.kv_capacity_tokens);
  EXPECT_EQ(
      memory_of(toy({windowed, R"("deployment": {"prefix_cache": false})"})).footprint.per_token,
      Bytes{kToyTokenBytes / 2});
}

TEST(EngineMemory, CapacityIsNearWhatEnginesLogged) {
  SKIP_WITHOUT_DATA();
  const Path table = data_path("2026/kv-capacity.csv");
  int rows = 0;
  int near = 0;
  for (CsvReader row(table, {"model"}); row.next();) {
    const std::optional<double> logged = row.optional_number("kv_tokens_per_rank");
    if (!logged) continue;
    const Path config = table.parent_path() / row.text("model");
    std::vector<std::string> settings{
        fmt::format("model={}", exists(config) ? config.string() : config.filename().string()),
        fmt::format("cluster.node={}", row.text("node")),
        fmt::format("cluster.nodes={}", row.text("nodes"))};
    for (const char* key : {"engine", "engine_version", "weight_dtype", "kv_dtype", "tp", "dp",
                            "ep", "pp", "memory_fraction", "max_batch_tokens"}) {
      if (!row.optional_text(key).empty())
        settings.push_back(fmt::format("deployment.{}={}", key, row.text(key)));
    }
    const Scenario scenario = resolve(parse_scenario(R"({"workload": {}})", settings));
    const MemoryPlan plan = memory_of(scenario);
    const auto tokens =
        static_cast<double>(detail::kv_capacity_tokens({scenario, scenario.deployment.pool}, plan));
    const double missed = std::abs(tokens - *logged);
    ++rows;
    near += missed <= 0.05 * *logged || plan.kv * (missed / tokens) <= mebibytes(2048) ? 1 : 0;
  }
  EXPECT_GE(rows, 20);
  EXPECT_GE(5 * near, 4 * rows);
}

}  // namespace
}  // namespace moesim
