// What stands between a benchmark's clients and the schedulers.
#include <fmt/format.h>

#include "sim/metrics/power.hpp"
#include "tests/sim/runs.hpp"

namespace moesim {
namespace {

std::string costs_with(std::string_view members) {
  return fmt::format(R"("deployment": {{"profile": {{"engine_costs": {{{}}}}}}})", members);
}

TEST(Frontends, TakeOneRequestAtATime) {
  const Watched run(toy({kMetronome, costs_with(R"("intake_us": 3e6)"),
                         R"("workload": {"requests": 3, "output_tokens": 1})"}));
  EXPECT_THAT(run.first_tokens_s(), at_seconds({3 + 1, 6 + 1, 9 + 1}));
}

TEST(Frontends, HoldOnlyTheFirstRequestsOfANewServer) {
  const Watched run(toy(
      {kMetronome, costs_with(R"("warm_up_ms": 5000)"),
       R"("workload": {"concurrency": 1, "requests": 2, "output_tokens": 1, "warmed_up": false})"}));
  EXPECT_THAT(run.first_tokens_s(), at_seconds({5 + 1, 6 + 1}));
}

TEST(Frontends, HandAPromptOnAfterADelay) {
  const Watched run(
      toy({kMetronome, R"("deployment": {"prefill": {"tp": 1, "profile": {"base": "h100-vllm",
      "engine_costs": {"step_us": 1e6, "frontend_ms": 0, "hand_off_ms": 2000}}}})"}));
  EXPECT_NEAR(run.first_tokens_s()[0], 1 + 2, 3 * kTick);
}

TEST(Clients, SendNoFasterThanTheirLimit) {
  const Watched run(
      toy({kMetronome, R"("workload": {"concurrency": 2, "requests": 4, "output_tokens": 1,
      "max_rate_per_s": 0.25})"}));
  EXPECT_THAT(run.first_tokens_s(), at_seconds({1, 4 + 1, 8 + 1, 12 + 1}));
  EXPECT_NEAR(run.result.latency_ms.ttft.max, 1000, 10);  // the wait to send is not in it
}

TEST(Clients, ATraceNamesItsSharedPartsAndWhichRequestsCount) {
  const ScratchFolder folder;
  const Path trace = folder.write(
      "trace.csv",
      "arrival_s,input_tokens,output_tokens,counts,prefixes\n"
      "0,100,9,0,a:64 b:32\n20,100,2,1,a:64 c:32\n40,100,2,1,a:64 b:32\n60,100,2,1,c:64\n");
  const Result result = simulate_as_given(toy(
      {kMetronome,
       fmt::format(
           R"("workload": {{"trace": "{}", "trace_format": {{"columns": {{"scored": "counts"}}}}}})",
           trace.string())}));
  EXPECT_EQ(result.tokens.cached, 64 + 96);
  EXPECT_EQ(result.requests.completed, 4);
  EXPECT_NEAR(result.latency_ms.e2e.max, 2000, 20);
}

TEST(KvLimits, HoldAsManyTokensAsTheySay) {
  const MemoryPlan plan = memory_of(toy({R"("deployment": {"max_kv_tokens": 1000})"}));
  EXPECT_DOUBLE_EQ(plan.kv.value, 1000 * kToyTokenBytes);
}

// A step yields 1 + 1/2 + 1/4 tokens, whether its drafts are drawn in it or ahead.
TEST(Drafts, OfALargeBatchEndRepliesInAsManySteps) {
  const Result result = simulate_as_given(
      toy({kMetronome, R"("deployment": {"speculative": {"tokens": 2, "acceptance_rate": 0.5,
      "draft_layers": 0}}, "workload": {"requests": 200, "input_tokens": 4, "output_tokens": 701})"}));
  EXPECT_NEAR(result.latency_ms.tpot.mean, 1000 / 1.75, 5);
  EXPECT_EQ(result.tokens.output, 200 * 701);
}

TEST(RandomPrompts, GiveRepliesThatTouchFewerExperts) {
  const auto touched = [](std::string_view prompts) {
    return simulate_as_given(
               toy({fmt::format(
                   R"("routing": {{"load_cv": 0.8}}, "deployment": {{"speculative": {{"tokens": 3}}}},
        "workload": {{"concurrency": 2, "requests": 40, "input_tokens": 1, "prompts": "{}"}})",
                   prompts)}))
        .routing.experts_touched_mean;
  };
  EXPECT_LT(touched("random"), 0.9 * touched("text"));
}

TEST(Power, FollowsWhatStepsWaitFor) {
  const Gpu gpu{.idle_w = 100, .busy_w = 500, .max_w = 600};
  detail::StepTerms terms{};
  terms[detail::term::kWeights] = 1;
  EXPECT_DOUBLE_EQ(detail::power_in_steps(terms, gpu), (600.0 - 100) / (500 - 100));
  const double capped = detail::power_in_steps(terms, gpu);
  terms[detail::term::kLaunches] = 3;
  EXPECT_LT(detail::power_in_steps(terms, gpu), capped / 2);
}

}  // namespace
}  // namespace moesim
