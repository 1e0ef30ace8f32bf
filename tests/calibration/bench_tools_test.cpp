// The results of each load generator, and logs of nccl-tests, as users bring them.
#include <gmock/gmock.h>

#include "calibration/fitting/fit.hpp"
#include "calibration/validation/serving_files.hpp"
#include "tests/support/files.hpp"

namespace moesim {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::vector<MeasuredRun> runs_in(const Path& file) {
  const ScratchFolder folder;
  return read_serving_runs(
      {file},
      folder.write(
          "s.json",
          R"({"model": "qwen3-30b-a3b", "cluster": {"node": "hgx-h100"}, "workload": {}})"),
      {});
}

std::vector<MeasuredRun> runs_of(std::string_view text) {
  const ScratchFolder folder;
  return runs_in(folder.write("result.txt", text));
}

Workload workload_of(const MeasuredRun& run) { return run.scenario.value_or(Scenario{}).workload; }

TEST(BenchTools, GuidellmsInterTokenLatencyIsTpot) {
  const auto runs = runs_of(R"({"metadata": {"guidellm_version": "0.8.1"}, "benchmarks": [{
    "config": {"strategy": {"type_": "concurrent", "streams": 4}, "backend": {"model": "Qwen/Qwen3-30B-A3B-FP8"}},
    "metrics": {"request_totals": {"successful": 12}, "prompt_token_count": {"successful": {"mean": 100}},
      "output_token_count": {"successful": {"mean": 20}}, "request_latency": {"successful": {"mean": 0.58}},
      "time_per_output_token_ms": {"successful": {"mean": 29}},
      "inter_token_latency_ms": {"successful": {"mean": 20, "percentiles": {"p99": 21}}}}}]})");
  ASSERT_EQ(runs.size(), 1);
  EXPECT_EQ(runs[0].measured[kTpotMean], 20);
  EXPECT_EQ(runs[0].measured[kTpotP99], 21);
  EXPECT_DOUBLE_EQ(runs[0].measured[kE2eMean].value_or(0), 580);
  EXPECT_EQ(workload_of(runs[0]).concurrency, 4);
  EXPECT_THAT(runs[0].warnings, testing::IsEmpty());
}

TEST(BenchTools, AiperfsLoadIsItsLastPhaseAndAnotherModelIsNamed) {
  const auto runs = runs_of(R"({"aiperf_version": "0.13.0", "request_count": {"avg": 16.0},
    "input_sequence_length": {"avg": 100}, "output_sequence_length": {"avg": 20}, "time_to_first_token": {"avg": 208, "p99": 222},
    "input_config": {"models": {"items": [{"name": "openai/gpt-oss-120b"}]}, "phases": [
      {"kind": "warmup", "type": "concurrency", "concurrency": 1}, {"kind": "profiling", "type": "constant", "rate": 5}]}})");
  EXPECT_EQ(runs.at(0).measured[kTtftP99], 222);
  EXPECT_EQ(workload_of(runs[0]).rate_per_s, 5);
  EXPECT_GT(workload_of(runs[0]).burstiness, 1000);
  EXPECT_THAT(runs[0].warnings,
              ElementsAre(HasSubstr("measured on the model openai/gpt-oss-120b")));
}

TEST(BenchTools, EachPrintedBlockIsARun) {
  const auto block = [](const std::string& load, const std::string& tpot) {
    return load +
           "\r\n======= Serving Benchmark Result =======\r\n  Successful requests:  10\r\nTotal "
           "input tokens: 1000\r\n" +
           "Total generated tokens: 200\r\n\x1b[1mMean TPOT (ms):\x1b[0m " + tpot +
           "\r\n====================\r\n";
  };
  const auto runs =
      runs_of("$ vllm bench serve\n" + block("Maximum request concurrency: 2", "5.5") +
              block("Traffic request rate: 3.0", "7"));
  ASSERT_EQ(runs.size(), 2);
  EXPECT_EQ(runs[0].measured[kTpotMean], 5.5);
  EXPECT_EQ(workload_of(runs[0]).concurrency, 2);
  EXPECT_EQ(workload_of(runs[1]).rate_per_s, 3);
  EXPECT_FALSE(workload_of(runs[1]).concurrency);
}

TEST(BenchTools, AnEndlessRateIsNone) {
  const auto runs = runs_of(
      R"({"request_rate":Infinity,"max_concurrency":2,"completed":4,"total_input_tokens":40,"total_output_tokens":8,"mean_tpot_ms":3})");
  EXPECT_EQ(workload_of(runs.at(0)).concurrency, 2);
  EXPECT_FALSE(workload_of(runs[0]).max_rate_per_s);
}

TEST(BenchTools, AFileOfAnotherKindIsCalledThat) {
  EXPECT_THAT(input_error([] { runs_of("my notes\n"); }),
              HasSubstr("result.txt: is no benchmark result that moesim reads"));
}

TEST(BenchTools, RealFilesGiveTheirFigures) {
  SKIP_WITHOUT_DATA();
  EXPECT_EQ(runs_in(data_path("2026/files/guidellm_report.json")).size(), 2);
  const MeasuredRun stage = runs_in(data_path("2026/files/inference_perf_stage.json")).at(0);
  EXPECT_EQ(workload_of(stage).rate_per_s, 4);
  EXPECT_NEAR(stage.measured[kTpotMean].value_or(0), 13.40, 0.01);
  const MeasuredRun pasted = runs_in(data_path("2026/files/vllm_console_block.txt")).at(0);
  EXPECT_EQ(workload_of(pasted).concurrency, 8);
  EXPECT_EQ(pasted.measured[kTtftP99], 1371.17);
  EXPECT_EQ(pasted.measured[kOutputRate], 866.55);
}

TEST(NcclLogs, OfAMemoryVariantFitItsModelAndAFailedOneSaysSo) {
  SKIP_WITHOUT_DATA();
  for (const char* name : {"nccl_a100_40gb_all_reduce.txt", "nccl_a100_40gb_all_gather.txt"}) {
    Warnings warnings;
    const Measurements measured = read_measurements({data_path("2026/files") / name}, warnings);
    EXPECT_EQ(measured.collectives.at(0).gpus, 8);
    EXPECT_EQ(measured.collectives[0].nodes, 2);
    EXPECT_EQ(fit_profile(measured, {.name = "mine", .base = "a100-vllm"}, warnings).profile.gpu,
              "a100");
  }
  Warnings warnings;
  EXPECT_THAT(input_error([&] {
                read_measurements({data_path("2026/files/nccl_failed_run.txt")}, warnings);
              }),
              HasSubstr("nccl-tests run that failed"));
}

}  // namespace
}  // namespace moesim
