#include <fmt/format.h>

#include "tests/sim/runs.hpp"

namespace moesim {
namespace {

const std::string kOneAtATime = R"("deployment": {"max_batch_requests": 1})";

std::string clients_who(const std::string& keys) {
  return fmt::format(R"("workload": {{"clients": {{{}}}}})", keys);
}

// The first request would hold all the memory for 100 steps. It is dropped when its fourth ends.
TEST(Timeouts, FreeTheKvAtTheEndOfTheStep) {
  const ScratchFolder folder;
  const Watched run(with_kv_tokens(toy({kMetronome, script(folder, {{0, 400, 100}, {2.5, 400, 1}}),
                                        clients_who(R"("timeout_s": 3.5)")}),
                                   512));
  EXPECT_THAT(run.ends_s(), at_seconds({3.5, 5}));
  EXPECT_EQ(run.requests[0].ending, Ending::kTimedOut);
  EXPECT_EQ(run.result.requests.timed_out, 1);
  EXPECT_EQ(run.result.requests.completed, 1);
  EXPECT_EQ(run.result.steps, 5);
}

TEST(Timeouts, ForTheFirstTokenSpareAReplyThatHasBegun) {
  const ScratchFolder folder;
  const Watched run(toy({kMetronome, kOneAtATime, script(folder, {{0, 10, 8}, {0.5, 10, 1}}),
                         clients_who(R"("first_token_timeout_s": 3)")}));
  EXPECT_THAT(run.ends_s(), at_seconds({8, 3.5}));
}

// It times out at 3.5 s, and again about 4 s later. Its third attempt finds the rank free at 10 s.
TEST(Retries, AreNoArrivalsAndCountInTheLatency) {
  const ScratchFolder folder;
  const Watched run(
      toy({kMetronome, kOneAtATime, script(folder, {{0, 10, 10}, {0.5, 10, 1}}),
           clients_who(R"("first_token_timeout_s": 3, "retries": 2, "backoff_s": 1)")}));
  EXPECT_THAT(run.ends_s(), at_seconds({10, 11}));
  EXPECT_EQ(run.result.requests.arrived, 2);
  EXPECT_EQ(run.result.requests.sent_again, 2);
  EXPECT_NEAR(run.result.latency_ms.ttft.max, 10500, 1e3 * kTick);
}

// A reply takes 5 s, and half of the users mean to cancel, at an exponential time with mean 5 s.
TEST(Cancellations, HaveTheirShareAndMissNoSlo) {
  const Result result = simulate_as_given(toy({kMetronome, R"("slo": {"ttft_p95_ms": 5000},
      "workload": {"rate_per_s": 0.001, "requests": 4000, "input_tokens": 10, "output_tokens": 5})",
                                               clients_who(R"("cancel_share": 0.5)")}));
  EXPECT_NEAR(result.requests.cancelled / 4000.0, 0.5 * (1 - std::exp(-1)), 0.02);
  EXPECT_EQ(result.requests.rejected, result.requests.cancelled);
  EXPECT_TRUE(result.slo.met);
  EXPECT_EQ(result.goodput.value_or(Goodput{}).share, 1);
}

// M/D/1 with one place in the queue: at a load of r it turns away 1 - 1 / (r + exp(-r)).
TEST(QueueLimit, TurnsAwayTheShareOnPaper) {
  const Result result =
      simulate_as_given(toy({kMetronome, kOneAtATime, R"("deployment": {"max_queued_requests": 1},
      "slo": {"ttft_p95_ms": 5000}, "workload": {"rate_per_s": 1.5, "requests": 20000, "input_tokens": 10, "output_tokens": 1})"}));
  EXPECT_NEAR(result.requests.queue_full / 20000.0, 1 - 1 / (1.5 + std::exp(-1.5)), 0.01);
  EXPECT_LT(result.latency_ms.ttft.max, 2010);
  EXPECT_FALSE(result.slo.met);
}

// Replies take 2 s and 6 s. The class with its own limit is held to that, and the other to the
// SLO's.
TEST(ClassSlos, DecideGoodputAndTheVerdict) {
  const auto run_with = [](int batch_ms) {
    return simulate_as_given(toy({kMetronome, fmt::format(R"(
        "slo": {{"e2e_p50_ms": 3500, "classes": [{{"name": "batch", "e2e_p95_ms": {}}}]}},
        "workload": {{"rate_per_s": 0.01, "requests": 1000, "input_tokens": 10, "classes": [
          {{"name": "chat", "share": 3, "output_tokens": 2}}, {{"name": "batch", "output_tokens": 6}}]}})",
                                                          batch_ms)}));
  };
  const Result loose = run_with(8000);
  EXPECT_TRUE(loose.slo.met);
  EXPECT_EQ(loose.goodput.value_or(Goodput{}).share, 1);

  const Result tight = run_with(5000);
  EXPECT_FALSE(tight.slo.met);
  EXPECT_EQ(tight.slo.checks.back().key, "batch.e2e_p95_ms");
  const double chats = static_cast<double>(tight.classes[0].completed);
  const Goodput goodput = tight.goodput.value_or(Goodput{});
  EXPECT_NEAR(goodput.share, chats / 1000, 1e-12);
  EXPECT_NEAR(goodput.output_tokens_per_s, 2 * chats / tight.duration_s, 1e-12);
  EXPECT_EQ(tight.classes[1].goodput.value_or(Goodput{1}).share, 0);
  EXPECT_EQ(parse_scenario(to_json_text(tight.scenario)).slo.limits, tight.scenario.slo.limits);
}

TEST(ClassSlos, NameAClassOfTheWorkload) {
  EXPECT_THAT(
      [] { resolve(toy({R"("slo": {"classes": [{"name": "defualt", "e2e_p95_ms": 1}]})"})); },
      testing::ThrowsMessage<InputError>(testing::HasSubstr("did you mean \"default\"")));
}

// Three sub-agents start from the parent's 1,600 tokens, and its next turn waits for them.
TEST(SubAgentRuns, HitTheirParentsPrefix) {
  const Watched run(
      toy({kMetronome, R"("workload": {"concurrency": 1, "requests": 5, "input_tokens": 1600,
      "output_tokens": 1, "conversation": {"turns": 2, "sub_agents":
        {"chance": 1, "count": 3, "turns": 1, "input_tokens": 50, "output_tokens": 2}}})"}));
  std::vector<double> ends = run.ends_s();
  std::ranges::sort(ends);
  EXPECT_THAT(ends, at_seconds({1, 3, 3, 3, 4}));
  EXPECT_EQ(run.result.tokens.cached, 4 * 1600);
}

TEST(GatewayLogs, GiveTheHitsThatTheyRecord) {
  const ScratchFolder folder;
  const Path log = folder.write(
      "log.csv",
      "arrived_at,prompt_tokens,completion_tokens,cached_tokens\n0,1000,5,920\n1,2000,5,1840\n");
  const Watched run(toy({fmt::format(R"("workload": {{"trace": "{}"}})", log.string())}));
  EXPECT_DOUBLE_EQ(run.result.prefix_hit_rate, 0.92);
  EXPECT_EQ(run.steps.front().tokens, 80);
}

}  // namespace
}  // namespace moesim
