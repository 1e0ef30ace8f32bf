#include "tests/sim/runs.hpp"

namespace moesim {
namespace {

using testing::HasSubstr;

// The first example of the README, which is healthy, with something planted in it.
Result planted(const std::vector<std::string>& settings) {
  std::vector<std::string> all{"workload.requests=600"};
  all.insert(all.end(), settings.begin(), settings.end());
  return simulate_as_given(load_scenario(source_path("scenarios/quickstart.json"), all));
}

void expect_finding(const Result& result, std::string_view symptom, const char* cause,
                    const char* setting) {
  const Finding finding = finding_for(result, symptom);
  EXPECT_THAT(finding.cause, HasSubstr(cause)) << symptom;
  EXPECT_THAT(finding.remedy, HasSubstr(setting)) << symptom;
  EXPECT_THAT(finding.evidence, testing::ContainsRegex("[0-9]")) << symptom;
}

TEST(Diagnosis, AHealthyRunRaisesNothing) {
  for (const char* engine : {"vllm", "sglang", "trtllm"}) {
    const Result result =
        planted({std::string("deployment.engine=") + engine, "workload.rate_per_s=4"});
    EXPECT_TRUE(result.diagnosis.empty()) << engine << ": " << result.diagnosis.front().symptom;
  }
}

TEST(Diagnosis, AP99Spike) {
  expect_finding(
      planted({R"(faults.events=[{"kind": "gpu", "at_s": 20, "duration_s": 8, "slowdown": 50}])"}),
      "P99 spike", "a fault", "replicas");
  expect_finding(
      planted(
          {R"(workload.classes=[{"share": 99, "output_tokens": 16}, {"input_tokens": 32000}])"}),
      "P99 spike", "long prompts", "max_batch_tokens");
}

TEST(Diagnosis, SlowRepliesAreTracedToTheLargestPartOfAStep) {
  expect_finding(
      planted({"cluster.node.nvlink_gb_per_s=2", "workload.rate_per_s=1", "slo.tpot_p95_ms=5"}),
      "slow replies", "communication", "one node");
}

TEST(Diagnosis, ADropRateOverOnePercent) {
  constexpr std::string_view kSymptom = "drop rate over 1%";
  expect_finding(planted({"capacity.fixed=2", "workload.requests=20"}), kSymptom,
                 "capacity is below", "capacity.factor");
  expect_finding(
      planted({"capacity.factor=1.2", "workload.requests=20", "workload.output_tokens=1"}),
      kSymptom, "hot experts", "capacity.factor");
  expect_finding(
      simulate(toy({R"("routing": "uniform", "faults": {"events": [{"kind": "expert"}]})"})),
      kSymptom, "stopped", "heartbeat_timeout_s");
}

TEST(Diagnosis, IdleGpus) {
  expect_finding(planted({"deployment.tp=8", "deployment.ep=8", "workload.rate_per_s=null",
                          "workload.output_tokens=1", "model=mixtral-8x7b", "routing.load_cv=1.2"}),
                 "idle GPUs", "hot experts share a GPU", "balanced");
  expect_finding(planted({R"(deployment.prefill={"tp": 2, "replicas": 3})"}), "idle GPUs", "pools",
                 "prefill.replicas");
}

TEST(Diagnosis, ASlowFirstToken) {
  constexpr std::string_view kSymptom = "slow first token";
  expect_finding(planted({R"(deployment.cold_start={"router_warmup_ms": 8000})"}), kSymptom,
                 "cold start", "lead_s");
  expect_finding(
      planted({"workload.input_tokens=30000", "workload.rate_per_s=0.02", "workload.requests=20"}),
      kSymptom, "prompts take long", "deployment.tp");
  const std::string crowd =
      R"("workload": {"concurrency": 8, "input_tokens": 200, "output_tokens": 5})";
  expect_finding(simulate(with_kv_tokens(toy({kMetronome, crowd}), 416)), kSymptom, "KV memory",
                 "kv_dtype");
  expect_finding(simulate(toy({kMetronome, crowd, R"("deployment": {"max_batch_requests": 2})"})),
                 kSymptom, "batch limit", "max_batch_requests");
}

TEST(Diagnosis, AnExpertAtZeroLoad) {
  const Result result =
      planted({R"(faults.events=[{"kind": "expert_load", "expert": 7, "layer": 3}])"});
  expect_finding(result, "expert at zero load", "failed to load", "redundant_experts");
  EXPECT_THAT(finding_for(result, "expert at zero load").evidence,
              HasSubstr("expert 7 of MoE layer 3"));
}

}  // namespace
}  // namespace moesim
