#include "calibration/evidence/evidence_fit.hpp"

#include <fmt/format.h>

#include <numeric>

#include "calibration/validation/serving_files.hpp"
#include "sim/simulate.hpp"
#include "tests/support/files.hpp"

namespace moesim {
namespace {

const ErrorSummary& errors_of(const std::vector<ErrorSummary>& metrics, std::string_view name) {
  const auto found = std::ranges::find(metrics, name, &ErrorSummary::name);
  ensure(found != metrics.end(), "nothing measured that");
  return *found;
}

// Runs "measured" on an engine whose small kernels take three times as long as is assumed.
std::vector<MeasuredRun> runs_with_slow_small_kernels(const ScratchFolder& folder) {
  std::string table =
      "series,model,node,tp,concurrency,requests,input_tokens,output_tokens,tpot_mean_ms\n";
  for (const char* model : {"llama-3.1-8b", "olmoe-1b-7b", "deepseek-v2-lite", "qwen3-30b-a3b"}) {
    for (const int clients : {1, 8, 32})
      table += fmt::format("{0},{0},hgx-h100,1,{1},{1},16,40,1\n", model, clients);
  }
  std::vector<MeasuredRun> runs = read_serving_runs({folder.write("runs.csv", table)}, {});
  detail::Evidence planted{.groups = {{}}};
  planted.groups[0].effects[detail::term::kSmallKernels] = std::log(3);
  for (MeasuredRun& run : runs) {
    MeasuredRun real = run;
    if (real.scenario)
      real.scenario->deployment.own_evidence = std::make_shared<const detail::Evidence>(planted);
    run.measured = predict(real).figures;
  }
  return runs;
}

TEST(EvidenceFits, FindAPlantedEffectAndCarryItToModelsHeldOut) {
  const ScratchFolder folder;
  const EvidenceFit fit = fit_evidence(runs_with_slow_small_kernels(folder));
  EXPECT_GT(errors_of(fit.errors.before.metrics, "tpot_mean_ms").median, 0.15);
  EXPECT_LT(errors_of(fit.errors.fitted.metrics, "tpot_mean_ms").median, 0.04);
  EXPECT_LT(errors_of(fit.errors.held_out.metrics, "tpot_mean_ms").median, 0.08);
  const detail::EvidenceGroup* llama = fit.evidence.find({"model=llama"});
  ASSERT_NE(llama, nullptr);
  EXPECT_EQ(llama->runs, 3);

  // A scenario can name what was written.
  const Path file = folder.write("mine.json", to_json_text(fit.evidence));
  const Scenario scenario = resolve(parse_scenario(
      R"({"model": "llama-3.1-8b", "cluster": {"node": "hgx-h100"}, "workload": {}})",
      {"deployment.evidence_file=" + file.string()}));
  EXPECT_GT(detail::term_factors(scenario, scenario.deployment.pool)[detail::term::kSmallKernels],
            1.5);
}

TEST(EvidenceFits, WhatIsHeldOutDoesNotSeeItsOwnMeasurements) {
  const ScratchFolder folder;
  std::vector<MeasuredRun> runs = runs_with_slow_small_kernels(folder);
  const Validation before = hold_out(runs, HoldOut::kModels);
  runs[0].measured[kTpotMean] = 1.1 * runs[0].measured[kTpotMean].value_or(0);
  const Validation after = hold_out(runs, HoldOut::kModels);
  EXPECT_EQ(before.rows[1].prediction.figures, after.rows[1].prediction.figures);
  EXPECT_NE(before.rows[3].prediction.figures, after.rows[3].prediction.figures);
  EXPECT_THAT(input_error([&] { hold_out(runs, HoldOut::kGpus); }),
              testing::HasSubstr("two or more"));
}

// A slope that is not there would let the fit raise those terms without end.
TEST(TermShares, OfTheMedianGapHaveNothingOfPrompts) {
  const detail::PoolShares shares = detail::term_shares(simulate(parse_scenario(
      R"({"model": "qwen3-30b-a3b", "cluster": {"node": "hgx-h100"}, "deployment": {"tp": 2},
      "workload": {"rate_per_s": 4, "requests": 40, "input_tokens": 600, "output_tokens": 100}})")))
      [0];
  for (const auto term : {detail::term::kLaunches, detail::term::kPromptAttention}) {
    EXPECT_GT(shares.tpot[term], 0);
    EXPECT_NEAR(shares.itl_p50[term], 0, 1e-9);
  }
  EXPECT_NEAR(std::reduce(shares.itl_p50.begin(), shares.itl_p50.end()), 1, 1e-9);
}

std::vector<MeasuredRun> all_published_runs() {
  return read_serving_runs(
      {data_path("serving.csv"), data_path("2026/serving.csv"), data_path("2026/traffic/runs.csv")},
      {});
}

TEST(PublishedRuns, EveryRowAndEveryColumnIsRead) {
  SKIP_WITHOUT_DATA();
  for (const MeasuredRun& run : all_published_runs()) {
    EXPECT_EQ(run.error, "") << run.id;
    EXPECT_THAT(run.unread_columns, testing::IsEmpty()) << run.id;
  }
}

// The accuracy gate. Each limit is about a quarter above what the sample gave when the evidence was
// fitted, so a change to the simulator that moves its times needs scripts/fit-profiles.
TEST(PublishedRuns, EverySixthIsAsAccurateAsWhenTheEvidenceWasFitted) {
  SKIP_WITHOUT_DATA();
  const std::vector<MeasuredRun> all = all_published_runs();
  std::vector<MeasuredRun> sample;
  for (std::size_t i = 0; i < all.size(); i += 6) sample.push_back(all[i]);
  const Validation validation = validate(sample);
  EXPECT_EQ(validation.failed, 0);
  for (const auto& [name, median, p90] : {std::tuple{"tpot_mean_ms", 0.045, 0.15},
                                          {"throughput", 0.055, 0.18},
                                          {"ttft_mean_ms", 0.16, 0.75}}) {
    const ErrorSummary& errors = errors_of(validation.metrics, name);
    fmt::print("{}: {:.3f} / {:.3f}, {:.2f} covered\n", name, errors.median, errors.p90,
               errors.covered);
    EXPECT_LT(errors.median, median) << name;
    EXPECT_LT(errors.p90, p90) << name;
    EXPECT_GT(errors.covered, 0.75) << name;
  }
  EXPECT_GT(validation.pairs_in_order, 0.93 * validation.pairs);
}

}  // namespace
}  // namespace moesim
