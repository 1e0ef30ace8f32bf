#include <fmt/format.h>

#include "tests/sim/runs.hpp"

namespace moesim {
namespace {

using testing::ElementsAre;

TEST(Batching, VllmFillsWhatDecodesLeaveWithAChunk) {
  const ScratchFolder folder;
  const Watched run(toy({kMetronome, script(folder, {{0, 10, 5}, {0.5, 250, 1}}),
                         R"("deployment": {"max_batch_tokens": 100})"}));
  EXPECT_THAT(run.step_tokens(), ElementsAre(10, 100, 100, 53, 1));
  EXPECT_THAT(run.ends_s(), at_seconds({5, 4}));
}

TEST(Batching, SglangRunsPromptsAloneWhileDecodesWait) {
  const ScratchFolder folder;
  const Watched run(toy({kMetronome, script(folder, {{0, 10, 3}, {0.5, 250, 1}}),
                         R"("deployment": {"engine": "sglang", "max_batch_tokens": 100})"}));
  EXPECT_THAT(run.step_tokens(), ElementsAre(10, 100, 100, 50, 1, 1));
  EXPECT_NEAR(run.result.latency_ms.itl.max, 4000, 10);
}

// Each needs 320 of the 512 tokens by its end. Together they fill the memory at 256 each.
const std::string kTwoThatOutgrowMemory =
    R"("workload": {"requests": 2, "input_tokens": 224, "output_tokens": 97})";

TEST(Batching, VllmPreemptsTheNewestAndComputesItAgain) {
  const Watched run(with_kv_tokens(toy({kMetronome, kTwoThatOutgrowMemory}), 512));
  EXPECT_EQ(run.result.requests.preemptions, 1);
  EXPECT_EQ(run.step_tokens()[97], 224 + 33);
  EXPECT_EQ(run.result.steps, 97 + 97 - 33);
  EXPECT_EQ(run.result.tokens.input, 2 * 224);
  EXPECT_EQ(run.result.tokens.output, 2 * 97);
}

TEST(Batching, TrtllmStartsARequestOnlyWithRoomForItsWholeReply) {
  const Watched run(with_kv_tokens(
      toy({kMetronome, kTwoThatOutgrowMemory, R"("deployment": {"engine": "trtllm"})"}), 512));
  EXPECT_EQ(run.result.requests.preemptions, 0);
  EXPECT_NEAR(run.requests[1].first_token_s, 98, 0.1);
}

TEST(Batching, DataParallelRanksStepTogether) {
  const ScratchFolder folder;
  const Watched run(
      toy({kMetronome, script(folder, {{0, 10, 3}, {0.5, 10, 1}}), R"("deployment": {"dp": 2})"}));
  EXPECT_THAT(run.first_tokens_s(), at_seconds({1, 2}));
}

TEST(Batching, AStreamIntervalSendsTokensInChunks) {
  const Result result = simulate(toy({kMetronome, R"("deployment": {"stream_interval": 4})"}));
  EXPECT_NEAR(result.latency_ms.itl.p50, 4000, 20);
  EXPECT_NEAR(result.latency_ms.tpot.mean, 1000, 1);
}

TEST(HostTime, IsHiddenBehindTheStepBeforeOnlyWithOverlap) {
  const auto tpot_ms = [](double host_s, bool overlap) {
    Scenario scenario = resolve(toy({kMetronome}));
    scenario.deployment.overlap_scheduling = overlap;
    if (auto& profile = scenario.deployment.pool.profile)
      profile->engine_costs.host_step_us = 1e6 * host_s;
    return simulate(scenario).latency_ms.tpot.mean;
  };
  EXPECT_NEAR(tpot_ms(0.4, false), 1400, 1);
  EXPECT_NEAR(tpot_ms(0.4, true), 1000, 1);
  EXPECT_NEAR(tpot_ms(1.5, true), 1500, 1);
}

TEST(CudaGraphs, PadAStepToTheNextCapturedSize) {
  const auto dense_us = [](int requests, int graph_tokens) {
    const Watched run(toy({kPlainCosts,
                           fmt::format(R"("deployment": {{"graph_max_tokens": {}}},
        "workload": {{"requests": {}, "input_tokens": 1, "output_tokens": 2}})",
                                       graph_tokens, requests),
                           R"("model": {"vocabulary": 1})"}));
    return 1e6 * run.steps.back().time.dense.count();
  };
  EXPECT_GT(dense_us(257, 512), dense_us(257, 0));
  EXPECT_NEAR(dense_us(257, 512), dense_us(272, 0), 0.05);
}

TEST(CudaGraphs, SpareASmallStepItsLaunches) {
  const Result eager = simulate(toy({kPlainCosts, R"("deployment": {"graph_max_tokens": 0,
      "overlap_scheduling": false})"}));
  const Result graphed =
      simulate(toy({kPlainCosts, R"("deployment": {"overlap_scheduling": false})"}));
  EXPECT_GT(eager.step_time.overhead, graphed.step_time.overhead + microseconds(100));
}

TEST(CudaGraphs, HoldAPromptOnlyIfPiecewise) {
  const auto first_overhead = [](const char* setting) {
    return Watched(toy({kMetronome, R"("deployment": {"engine": "sglang",
        "profile": {"engine_costs": {"eager_kernel_us": 1e6, "piece_launches": 0}}})",
                        setting}))
        .steps[0]
        .time.overhead.count();
  };
  // Each layer has more than 10 kernels. SGLang graphs prompts from 0.5.10 on.
  EXPECT_GT(first_overhead(R"("deployment": {"engine_version": "0.5.9"})"), 20);
  EXPECT_NEAR(first_overhead(R"("deployment": {"engine_version": "0.5.10"})"), 1, kTick);
  EXPECT_NEAR(
      first_overhead(R"("deployment": {"engine_version": "0.5.9", "graphs_with_prompts": true})"),
      1, kTick);
  // The prompt has 100 tokens, and the limit of decodes does not bind it.
  EXPECT_NEAR(first_overhead(R"("deployment": {"graph_max_tokens": 8})"), 1, kTick);
  EXPECT_GT(first_overhead(R"("deployment": {"prompt_graph_max_tokens": 99})"), 20);
  // Between the pieces of such a graph, each of the two layers launches its attention.
  EXPECT_NEAR(
      first_overhead(R"("deployment": {"profile": {"engine_costs": {"piece_launches": 4}}})"),
      1 + 2 * 4, kTick);
}

// Four stages of a quarter of a second: a batch leaves every quarter once the first is through.
TEST(Pipeline, KeepsABatchInEachStage) {
  const Watched run(toy({kMetronome, R"("model": {"layers": 4}, "deployment": {"pp": 4},
      "workload": {"requests": 4, "input_tokens": 8, "output_tokens": 2})"}));
  EXPECT_THAT(run.first_tokens_s(), at_seconds({1, 1.25, 1.5, 1.75}));
  EXPECT_THAT(run.ends_s(), at_seconds({2, 2.25, 2.5, 2.75}));
}

// A step gives 1 + a + a^2 + a^3 tokens, and routes 4.
TEST(Speculation, AcceptsAGeometricRunOfDraftsAndRoutesThemAll) {
  const Result result = simulate(toy({kMetronome, R"("deployment": {"speculative":
      {"tokens": 3, "acceptance_rate": 0.5, "draft_layers": 0}},
      "workload": {"requests": 1, "input_tokens": 1, "output_tokens": 20000})"}));
  EXPECT_NEAR(1000 / result.latency_ms.tpot.mean, 1.875, 0.03);
  EXPECT_EQ(result.routing.assignments, (1 + 4 * (result.steps - 1)) * 2 * 2);
}

const std::string kSystemPrompts = R"("workload": {"concurrency": 1, "requests": 100,
    "system_prompt_tokens": 1024, "input_tokens": 64, "output_tokens": 1})";

TEST(PrefixCache, ComputesASharedPrefixOnce) {
  const Watched run(toy({kSystemPrompts}));
  EXPECT_EQ(run.result.tokens.cached, 99 * 1024);
  EXPECT_EQ(run.steps.back().tokens, 64);
  EXPECT_EQ(
      simulate(toy({kSystemPrompts, R"("deployment": {"prefix_cache": false})"})).tokens.cached, 0);
}

TEST(PrefixCache, CacheAwareBalancingKeepsAConversationOnItsReplica) {
  const auto cached = [](std::string_view deployment) {
    return simulate(toy({fmt::format(R"("deployment": {{{}}})", deployment),
                         R"("workload": {"rate_per_s": 1,
        "duration_s": 200, "input_tokens": 1024, "output_tokens": 32,
        "conversation": {"turns": 2, "think_time_s": 5}})"}))
        .tokens.cached;
  };
  const auto alone = static_cast<double>(cached(R"("replicas": 1)"));
  EXPECT_GT(alone, 150 * 1024);
  EXPECT_NEAR(cached(R"("replicas": 4, "load_balancer": "cache_aware")") / alone, 1, 0.01);
  EXPECT_NEAR(cached(R"("replicas": 4, "load_balancer": "random")") / alone, 0.25, 0.1);
}

// NVLink is slowed until the KV of 1,000 tokens takes 2 s.
Scenario split_pools(int requests) {
  Scenario scenario =
      toy({kMetronome, fmt::format(R"("cluster": {{"node": {{"nvlink_gb_per_s": {}}}}},
      "workload": {{"requests": {}, "input_tokens": 1000, "output_tokens": 3}})",
                                   1000 * kToyTokenBytes / 2e9, requests)});
  scenario.deployment.prefill = scenario.deployment.pool;
  return scenario;
}

TEST(SplitPools, TheFirstTokenWaitsForItsKvAndTransfersShareTheLink) {
  const Watched one(split_pools(1));
  EXPECT_THAT(one.first_tokens_s(), at_seconds({3}));
  EXPECT_THAT(one.ends_s(), at_seconds({5}));
  EXPECT_NEAR(one.result.counters.kv_transferred_gb, 1000 * kToyTokenBytes / 1e9, 1e-9);
  EXPECT_THAT(Watched(split_pools(2)).first_tokens_s(), at_seconds({5, 5}));
}

TEST(SplitPools, EitherRunsAlone) {
  const Watched prefill(toy({kMetronome, R"("deployment": {"phase": "prefill"})"}));
  EXPECT_THAT(prefill.step_tokens(), ElementsAre(100));
  const Watched decode(toy({kMetronome, R"("deployment": {"phase": "decode"})"}));
  EXPECT_EQ(decode.step_tokens(), std::vector<int>(10, 1));
}

// The same prompt of 8 chunks, twice. The second can hit only what has been computed, so it is
// answered no sooner than the first, wherever in the pipeline it is sent.
TEST(PrefixCaching, HitsABlockOnlyOnceItIsComputed) {
  const ScratchFolder folder;
  const std::string row =
      R"(, "input_length": 4096, "output_length": 1, "hash_ids": [1, 2, 3, 4, 5, 6, 7, 8]})";
  const Path trace = folder.write(
      "twice.jsonl", R"({"timestamp": 0)" + row + "\n" + R"({"timestamp": 1)" + row + "\n");
  for (const char* pp : {"1", "2"}) {
    const Watched run(toy(
        {kMetronome, R"("deployment": {"max_batch_tokens": 512, "pp": )" + std::string(pp) + "}",
         R"("workload": {"trace": ")" + trace.string() + R"("})"}));
    EXPECT_GE(run.requests[1].first_token_s, run.requests[0].first_token_s) << pp;
    EXPECT_GE(run.result.routing.assignments, (4096 + 1) * 2 * 2) << pp;
  }
}

// A chunk takes a second through all p stages, and the next follows one stage behind: n chunks take
// (n + p - 1) / p.
TEST(Pipeline, APromptsChunksFollowEachOtherThroughTheStages) {
  for (const int stages : {1, 2, 4}) {
    const Result result = simulate(toy({kMetronome, R"("model": {"layers": 4},
        "workload": {"requests": 1, "input_tokens": 800, "output_tokens": 3},
        "deployment": {"max_batch_tokens": 100, "pp": )" +
                                                        std::to_string(stages) + "}"}));
    EXPECT_NEAR(result.latency_ms.ttft.mean / 1e3, (8 + stages - 1.0) / stages, kTick) << stages;
    EXPECT_NEAR(result.latency_ms.tpot.mean / 1e3, 1, kTick) << stages;
    EXPECT_LT(in_seconds(result.between_steps), kTick) << stages;
  }
}

// The first request warms a replica and keeps it in a step. Two more come with its prefix of 2,048
// tokens and 100 of their own: behind the second, the third has 200 to wait for, against 2,148 on
// the cold replica.
TEST(PrefixCaching, QueuedWorkLeavesOutWhatIsCached) {
  const ScratchFolder folder;
  std::string rows;
  for (const auto& [ms, last] : {std::pair{"0", "5"}, {"2500", "6"}, {"2501", "7"}}) {
    rows += R"({"input_length": 2148, "output_length": 5, "timestamp": )" + std::string(ms) +
            R"(, "hash_ids": [1, 2, 3, 4, )" + last + "]}\n";
  }
  const Result result = simulate(
      toy({kMetronome, R"("deployment": {"replicas": 2, "load_balancer": "cache_aware"})",
           R"("workload": {"trace": ")" + folder.write("shared.jsonl", rows).string() + R"("})"}));
  EXPECT_EQ(result.tokens.cached, 2 * 2048);
  EXPECT_EQ(result.replicas[1].steps, 0);
}

}  // namespace
}  // namespace moesim
