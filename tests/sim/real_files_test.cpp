#include "tests/sim/runs.hpp"

namespace moesim {
namespace {

using testing::HasSubstr;

TEST(RealFiles, DeepSeekServesAnHourOfAzureUnderItsMeasuredRouting) {
  SKIP_WITHOUT_DATA();
  const Result result = simulate(parse_scenario(
      R"({"model": "deepseek-v3", "cluster": {"node": "hgx-h100", "nodes": 4},
          "deployment": {"dp": 32, "ep": 32}, "routing": {"source": "counts"}})",
      {"routing.file=" + data_path("routing/counts/deepseek-v3_decode_in1000out1000.json").string(),
       "workload.trace=" + data_path("traces/azure2023_conv.csv").string()}));
  EXPECT_EQ(result.requests.completed, 19366);
  EXPECT_EQ(result.tokens.input, 22361870);
  EXPECT_EQ(result.tokens.output, 4088665);
}

TEST(RealFiles, MooncakeReachesItsPrefixHitsAndFewerInLessMemory) {
  SKIP_WITHOUT_DATA();
  const Scenario scenario =
      toy({R"("workload": {"concurrency": 1, "trace": ")" +
           data_path("traces/mooncake_conversation_first5000.jsonl").string() + "\"}"});
  const auto hits = [&](int tokens) {
    return simulate(with_kv_tokens(scenario, tokens)).tokens.cached;
  };
  const std::int64_t unlimited = hits(100'000'000);
  EXPECT_NEAR(unlimited, 22170900, 221709);
  const std::int64_t some = hits(5'000'000);
  EXPECT_LT(some, unlimited);
  EXPECT_LT(hits(500'000), some);
}

TEST(RealFiles, ARecordedTokenTraceDrivesARunAndSaysWhatItLacks) {
  SKIP_WITHOUT_DATA();
  const Result result = simulate(parse_scenario(
      R"({"model": "mixtral-8x7b", "cluster": {"node": "hgx-h100"}, "deployment": {"tp": 2},
          "fidelity": "exact", "routing": {"source": "tokens"}, "capacity": {"factor": 1.2},
          "workload": {"requests": 100, "input_tokens": 64, "output_tokens": 16}})",
      {"routing.file=" + data_path("routing/tokens/mixtral-8x7b_40requests.jsonl").string()}));
  EXPECT_NEAR(result.routing.load_cv, 0.15, 0.08);
  EXPECT_THAT(result.warnings, testing::Contains(HasSubstr("only choices")));
}

}  // namespace
}  // namespace moesim
