#include <fmt/format.h>
#include <gmock/gmock.h>

#include "calibration/validation/engine_fit.hpp"
#include "calibration/validation/serving_files.hpp"
#include "sim/simulate.hpp"
#include "tests/support/files.hpp"

namespace moesim {
namespace {

constexpr std::string_view kTableHead =
    "id,series,model,node,engine,tp,concurrency,requests,input_tokens,output_tokens,tpot_mean_ms\n";

std::vector<MeasuredRun> table_of(const ScratchFolder& folder, std::string_view rows) {
  return read_serving_runs({folder.write("runs.csv", fmt::format("{}{}", kTableHead, rows))}, {});
}

TEST(ServingTables, ARowIsAnOrdinaryScenarioWhateverItsNames) {
  const ScratchFolder folder;
  const Validation validation =
      validate(table_of(folder,
                        "a,x,llama-3.1-8b,hgx-h100,vllm,2,4,,100,20,5\n"
                        "b,y,llama-3.1-8b,hgx-h100,vllm,2,4,,100,20,10\n"));
  const double tpot =
      simulate(parse_scenario(R"({"model": "llama-3.1-8b", "cluster": {"node": "hgx-h100"},
      "deployment": {"tp": 2}, "workload": {"concurrency": 4, "requests": 40, "input_tokens": 100,
      "output_tokens": 20, "warmed_up": false}})"))
          .latency_ms.tpot.mean;
  EXPECT_EQ(validation.rows[0].prediction.figures[kTpotMean], tpot);
  EXPECT_EQ(validation.rows[1].error(kTpotMean), tpot / 10 - 1);
  EXPECT_DOUBLE_EQ(validation.metrics[0].median,
                   (std::abs(tpot / 5 - 1) + std::abs(tpot / 10 - 1)) / 2);
}

TEST(ServingTables, ARowThatCannotRunIsReportedAndCountsAsAMiss) {
  const ScratchFolder folder;
  const Validation validation =
      validate(table_of(folder,
                        "a,x,llama-3.1-8b,hgx-h100,vllm,1,4,,100,20,5\n"
                        "b,x,deepseek-v3,hgx-h100,vllm,1,4,,100,20,5\n"
                        "c,x,llama-3.1-8b,hgx-h100,vllm,1,4,,many,20,5\n"));
  EXPECT_EQ(validation.failed, 2);
  EXPECT_THAT(validation.rows[1].prediction.error, testing::HasSubstr("does not fit"));
  EXPECT_THAT(validation.rows[2].prediction.error, testing::HasSubstr("input_tokens"));
  EXPECT_TRUE(std::isinf(validation.metrics[0].median));
}

std::vector<MeasuredRun> row_with(const ScratchFolder& folder, std::string_view columns,
                                  std::string_view cells) {
  return read_serving_runs(
      {folder.write("runs.csv",
                    fmt::format("model,node,tp,concurrency,input_tokens,output_tokens,tpot_mean_ms,"
                                "{}\nolmoe-1b-7b,hgx-h100,1,2,100,20,5,{}\n",
                                columns, cells))},
      {});
}

// OLMoE's token takes 131 kB, so 2 x 400,000 of them are more than an H100 has.
TEST(ServingTables, ARunHasItsLoggedCapacityWhichIsStillPredicted) {
  const ScratchFolder folder;
  for (const auto& [cells, of_rank] : {std::pair{"1,4096", 4096}, {"2,800000", 400000}}) {
    const Validation validation = validate(row_with(folder, "dp,kv_tokens", cells));
    const ValidatedRun& row = validation.rows[0];
    EXPECT_EQ(simulate(row.run.scenario.value_or(Scenario{})).memory.kv_capacity_tokens, of_rank);
    EXPECT_EQ(row.run.measured[metric_index("kv_tokens")], of_rank);
    EXPECT_GT(row.prediction.figures[metric_index("kv_tokens")], 450000);
  }
}

TEST(ServingTables, DraftsAreSimulatedWithTheMeasuredAcceptance) {
  const ScratchFolder folder;
  const auto runs =
      row_with(folder, "speculative_tokens,acceptance_length,graph_max_requests", "2,1.75,4");
  EXPECT_EQ(runs[0].scenario.value_or(Scenario{}).deployment.pool.graph_max_tokens, 4 * (1 + 2));
  const Speculation drafts =
      runs[0].scenario.value_or(Scenario{}).deployment.speculative.value_or(Speculation{});
  EXPECT_EQ(drafts.tokens, 2);
  EXPECT_NEAR(drafts.acceptance_rate, 0.5, 1e-6);  // 1 + 1/2 + 1/4
  EXPECT_THAT(unrepeated_settings(runs), testing::IsEmpty());
  EXPECT_THAT(unrepeated_settings(row_with(folder, "speculative_tokens", "2")),
              testing::ElementsAre(testing::HasSubstr("no acceptance_length")));
  EXPECT_THAT(row_with(folder, "speculative_tokens,acceptance_length", "2,3.5")[0].error,
              testing::HasSubstr("from 1 to 3"));
}

TEST(ServingTables, APrefillPoolHasItsOwnSettings) {
  const ScratchFolder folder;
  const Deployment deployment =
      row_with(folder, "prefill_tp,max_batch_requests,memory_fraction,prefill_memory_fraction",
               "2,32,0.8,0.6")[0]
          .scenario.value_or(Scenario{})
          .deployment;
  EXPECT_EQ(deployment.pool.memory_fraction, 0.8);
  EXPECT_EQ(deployment.prefill.value_or(Pool{}).memory_fraction, 0.6);
  EXPECT_EQ(deployment.prefill.value_or(Pool{}).max_batch_requests, 32);
}

// They were measured, so they did start. SGLang's limit on a low-latency step is the one rule that
// some of them pass only because their clients never fill a batch.
TEST(PublishedRuns, OfNewerHardwareWouldStart) {
  SKIP_WITHOUT_DATA();
  for (const MeasuredRun& run : read_serving_runs({data_path("2026/serving.csv")}, {})) {
    EXPECT_THAT(check_launch(run.scenario.value_or(Scenario{})).reasons,
                testing::Each(testing::HasSubstr("would fail on a full step")))
        << run.id;
  }
}

TEST(ServingTables, APrefillPoolWithItsOwnColumnDoesNotInheritTheExchange) {
  const ScratchFolder folder;
  const auto exchange = [&](std::string_view columns, std::string_view cells) {
    const Path file = folder.write(
        "runs.csv",
        fmt::format("model,node,dp,prefill_dp,input_tokens,output_tokens,tpot_mean_ms,{}\n"
                    "olmoe-1b-7b,hgx-b200,2,2,8,2,1,{}\n",
                    columns, cells));
    const Scenario scenario = read_serving_runs({file}, {})[0].scenario.value_or(Scenario{});
    return scenario.deployment.prefill.value_or(Pool{}).all_to_all;
  };
  EXPECT_EQ(exchange("all_to_all", "deepep"), AllToAll::kDeepEp);
  EXPECT_NE(exchange("all_to_all,prefill_all_to_all", "deepep,"), AllToAll::kDeepEp);
  EXPECT_EQ(exchange("ep,prefill_ep,moe_backend", "2,2,deep_gemm_mega_moe"), AllToAll::kMegaMoe);
}

TEST(ServingTables, ABuildIsDatedByItsRowOrElseByItsVersion) {
  const ScratchFolder folder;
  const auto dated = [&](std::string_view cells) {
    const Deployment deployment =
        row_with(folder, "engine_version,date", cells)[0].scenario.value_or(Scenario{}).deployment;
    return deployment.engine_version + " " + deployment.engine_date;
  };
  EXPECT_EQ(dated("0.15.1,2026-03-04"), "0.15.1 2026-03-04");
  EXPECT_EQ(dated("dynamo-0.8,2026-03-04"), "2026-03-04 2026-03-04");
  EXPECT_EQ(dated("latest on 2025-05-09,"), "2025-05-09 2025-05-09");
  EXPECT_THAT(dated(","), testing::EndsWith(" unknown"));
}

TEST(ServingTables, ExpertSlotsAreTheExpertsAndTheirCopies) {
  const ScratchFolder folder;
  const Path file =
      folder.write("runs.csv",
                   "model,node,dp,prefill_tp,expert_slots,input_tokens,output_tokens,tpot_mean_ms\n"
                   "olmoe-1b-7b,hgx-h100,4,1,72,8,2,1\n");
  const Scenario scenario = read_serving_runs({file}, {})[0].scenario.value_or(Scenario{});
  EXPECT_EQ(scenario.placement.redundant_in(scenario.deployment.pool), 72 - 64);
  EXPECT_EQ(scenario.placement.redundant_in(scenario.deployment.prefill.value_or(Pool{})), 0);
}

TEST(ServingTables, FilledColumnsThatAreNotReadAreNamed) {
  const ScratchFolder folder;
  const Validation validation = validate(
      row_with(folder, "Prefix cache,kv_offload,empty,prefill_memory_fraction", "no,yes,,0.5"));
  EXPECT_THAT(
      validation.warnings,
      testing::ElementsAre(testing::HasSubstr(": kv_offload (1), prefill_memory_fraction (1).")));
  EXPECT_THAT(validation.rows[0].prediction.warnings,
              testing::Contains(testing::HasSubstr("kv_offload")));
}

TEST(BenchResults, DraftsThatTheScenarioLacksAreWarnedOf) {
  const ScratchFolder folder;
  const Path bench = folder.write("bench.json", R"({"completed": 2, "total_input_tokens": 20,
      "total_output_tokens": 20, "mean_tpot_ms": 5, "accept_length": 2.4})");
  const Path scenario =
      folder.write("s.json", R"({"model": "olmoe-1b-7b", "cluster": {"node": "hgx-h100"}})");
  EXPECT_THAT(unrepeated_settings(read_serving_runs({bench}, scenario)),
              testing::ElementsAre(testing::HasSubstr("deployment.speculative")));
  EXPECT_THAT(unrepeated_settings(
                  read_serving_runs({bench}, scenario, {"deployment.speculative.tokens=3"})),
              testing::IsEmpty());
}

TEST(ServingTables, AnOldVersionHasItsOwnCosts) {
  EXPECT_EQ(kReleases[release_of(Engine::kSglang, "v0.4.6.post1")].name, "sglang-0.4");
  EXPECT_EQ(kReleases[release_of(Engine::kSglang, "0.10.0")].name, "sglang");
  EXPECT_EQ(kReleases[release_of(Engine::kTrtllm, "0.12.0")].name, "trtllm-0");
  EXPECT_EQ(kReleases[release_of(Engine::kTrtllm, "nightly-0.8.1")].name, "trtllm");
  EXPECT_EQ(kReleases[release_of(Engine::kVllm, "0.4.0")].name, "vllm");
}

// Runs "measured" on an engine whose small kernels and sampling take twice the assumed time.
std::vector<MeasuredRun> runs_of_a_slow_engine(const ScratchFolder& folder) {
  std::string rows;
  for (const char* model : {"llama-3.1-8b", "olmoe-1b-7b", "deepseek-v2-lite"}) {
    for (const int clients : {1, 8, 64}) {
      rows += fmt::format("{0}-{1},{0},{0},hgx-h100,vllm,1,{1},{1},16,40,1\n", model, clients);
    }
  }
  std::vector<MeasuredRun> runs = table_of(folder, rows);
  const EngineCosts slow{.step_us = 600, .small_kernel_us = 6};
  for (MeasuredRun& run : runs) run.measured = predict(run, slow).figures;
  return runs;
}

TEST(EngineFits, RecoverPlantedCostsWellEnoughToPredictAModelHeldOut) {
  const ScratchFolder folder;
  const std::vector<MeasuredRun> runs = runs_of_a_slow_engine(folder);
  EXPECT_GT(validate(runs, std::vector<EngineCosts>(runs.size())).metrics[0].median, 0.1);
  const EngineFit fit = fit_engine_costs(runs, assumed_costs());
  EXPECT_LT(fit.fitted.metrics[0].p90, 0.04);
  EXPECT_LT(fit.held_out.metrics[0].median, 0.05);
}

TEST(EngineFits, FourBenchmarkResultsCorrectAProfile) {
  const ScratchFolder folder;
  const Path scenario =
      folder.write("node.json", R"({"model": "olmoe-1b-7b", "cluster": {"node": "hgx-h100"},
      "deployment": {"tp": 1, "evidence": "none"},
      "workload": {"input_tokens": 64, "output_tokens": 32, "prompts": "random"}})");
  const auto tpot_ms = [&](int clients, const std::string& profile) {
    return simulate(load_scenario(scenario, {fmt::format("workload.concurrency={}", clients),
                                             "deployment.profile=" + profile}))
        .latency_ms.tpot.mean;
  };
  std::vector<Path> files;
  for (const int clients : {1, 4, 16, 64}) {
    files.push_back(folder.write(
        fmt::format("bench{}.json", clients),
        fmt::format(
            R"({{"max_concurrency": {}, "request_rate": Infinity, "completed": {}, "total_input_tokens": {}, )"
            R"("total_output_tokens": {}, "mean_tpot_ms": {}}})",
            clients, 10 * clients, 640 * clients, 320 * clients,
            1.3 * tpot_ms(clients, "h100-vllm"))));
  }
  Warnings warnings;
  const Path out = folder.path() / "mine.json";
  correct_profile(read_serving_runs(files, scenario), "", "", out, warnings);
  for (const int clients : {2, 32})
    EXPECT_NEAR(tpot_ms(clients, out.string()) / tpot_ms(clients, "h100-vllm"), 1.3, 0.06);
}

TEST(BenchResults, ARealFileOfVllmIsRead) {
  SKIP_WITHOUT_DATA();
  const std::vector<MeasuredRun> runs =
      read_serving_runs({data_path("bench-results/vllm_bench_serve_2025-09.json")},
                        source_path("scenarios/quickstart.json"));
  ASSERT_EQ(runs.size(), 1);
  EXPECT_GT(runs[0].measured[kTpotMean], 0);
  EXPECT_GT(predict(runs[0]).figures[kOutputRate], 0);
}

TEST(PublishedRuns, AllRunAndDeepSeekOnManyH100IsWithinFifteenPercent) {
  SKIP_WITHOUT_DATA();
  const Validation validation = validate(read_serving_runs({data_path("serving.csv")}, {}));
  EXPECT_EQ(validation.rows.size(), 282);
  EXPECT_EQ(validation.failed, 0);
  int wide = 0;
  for (const ValidatedRun& row : validation.rows) {
    const Scenario scenario = row.run.scenario.value_or(Scenario{});
    if (scenario.cluster.node.name != "hgx-h100" || scenario.deployment.phase == Phase::kBoth)
      continue;
    ++wide;
    EXPECT_NEAR(row.error(kOutputRate).value_or(row.error(kInputRate).value_or(1)), 0, 0.15)
        << row.run.id;
  }
  EXPECT_EQ(wide, 5);
}

}  // namespace
}  // namespace moesim
