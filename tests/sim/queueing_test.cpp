#include "sim/network/network.hpp"
#include "tests/sim/runs.hpp"

namespace moesim {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// Pollaczek-Khinchine: at a load r, the mean wait is r / (2 (1 - r)) service times.
TEST(Queueing, OneServerWithFixedServiceWaitsAsMD1) {
  const Result result = simulate(toy({kMetronome, R"("deployment": {"max_batch_requests": 1},
      "workload": {"rate_per_s": 0.6, "requests": 200000, "input_tokens": 8, "output_tokens": 1})"}));
  EXPECT_NEAR(result.latency_ms.queue.mean, 750, 15);
  EXPECT_NEAR(result.latency_ms.e2e.mean, 1750, 15);
  EXPECT_NEAR(result.busy_share, 0.6, 0.005);
  EXPECT_FALSE(result.overloaded);
}

// The requests in each step are counted apart from the latencies that the law predicts them from.
TEST(Queueing, TheRequestsInServiceObeyLittlesLaw) {
  const Watched run(toy({kMetronome, R"("workload": {"rate_per_s": 2, "requests": 3000,
      "input_tokens": 8, "output_tokens": {"uniform": [1, 20]}})"}));
  double request_seconds = 0;
  for (const StepRecord& step : run.steps)
    request_seconds += step.requests * step.time.total().count();
  const Latencies& latency = run.result.latency_ms;
  EXPECT_NEAR(request_seconds / run.result.duration_s,
              run.result.throughput.requests_per_s * (latency.e2e.mean - latency.queue.mean) / 1000,
              1e-3);
  EXPECT_NEAR(request_seconds / run.result.duration_s, 2 * 10.5, 1);
}

TEST(Queueing, AClosedLoopKeepsItsClientsInFlight) {
  const Result result = simulate(toy({kMetronome, R"("workload": {"concurrency": 5,
      "requests": 500, "input_tokens": 8, "output_tokens": 4})"}));
  EXPECT_NEAR(result.throughput.requests_per_s * result.latency_ms.e2e.mean / 1000, 5, 0.05);
}

TEST(Queueing, LatenciesAreThoseThatAClientSees) {
  const Result result = simulate(toy({kMetronome}));
  EXPECT_EQ(result.steps, 10);
  EXPECT_NEAR(result.latency_ms.ttft.mean, 1000, 1);
  EXPECT_NEAR(result.latency_ms.tpot.mean, 1000, 1);
  EXPECT_NEAR(result.latency_ms.itl.p99, 1000, 5);
  EXPECT_NEAR(result.latency_ms.e2e.max, 10000, 10);
  EXPECT_NEAR(result.throughput.input_tokens_per_s, 10, kTick);
}

TEST(Queueing, AnOverloadedDeploymentIsSaidToBe) {
  const Result result = simulate(toy({kMetronome, R"("deployment": {"max_batch_requests": 1},
      "workload": {"rate_per_s": 1.2, "requests": 2000, "input_tokens": 8, "output_tokens": 1})"}));
  EXPECT_TRUE(result.overloaded);
  EXPECT_EQ(result.requests.completed, 2000);
  EXPECT_THAT(result.warnings, testing::Contains(HasSubstr("overloaded")));
}

// Up to 500 requests wait for the step in hand, which is no backlog.
TEST(Queueing, AShortRunAtAHighRateIsNotOverloaded) {
  EXPECT_FALSE(simulate(toy({kMetronome, R"("workload": {"rate_per_s": 500, "requests": 1900,
      "input_tokens": 8, "output_tokens": 1})"}))
                   .overloaded);
}

TEST(Queueing, ARequestThatCouldNeverFitIsRejectedAndCounted) {
  const ScratchFolder folder;
  const Result result = simulate(
      with_kv_tokens(toy({script(folder, {{0, 500, 13}, {1, 500, 14}, {2, 10, 10}})}), 512));
  EXPECT_EQ(result.requests.completed, 2);
  EXPECT_EQ(result.requests.too_long, 1);
  EXPECT_EQ(result.tokens.output, 23);
}

TEST(Queueing, ReplicasShareTheLoad) {
  for (const char* balancer : {"least_loaded", "round_robin"}) {
    const Watched run(toy({kMetronome, std::string(R"("workload": {"requests": 6, "input_tokens": 8,
        "output_tokens": 1}, "deployment": {"replicas": 3, "max_batch_requests": 1,
        "load_balancer": ")") + balancer + "\"}"}));
    EXPECT_THAT(run.ends_s(), at_seconds({1, 1, 1, 2, 2, 2})) << balancer;
  }
}

// A and 3A bytes on one link: each has half until A ends, at 2A / B; the other ends at 4A / B.
TEST(Flows, TwoOnOneLinkShareItUntilOneEnds) {
  const Topology topology({resolve(toy()).cluster});
  EventQueue events;
  Network network(topology, events);
  std::vector<double> ends;
  for (const double gb : {450, 1350}) {
    network.send({{topology.path(0, 1), gigabytes(gb)}},
                 [&] { ends.push_back(in_seconds(events.now())); });
  }
  network.send({{topology.path(2, 3), gigabytes(450)}},
               [&] { ends.push_back(in_seconds(events.now())); });
  while (!events.empty()) events.run_next();
  EXPECT_THAT(ends, at_seconds({1, 2, 4}));
}

TEST(Events, RunByTimeAndThenInTheOrderGiven) {
  EventQueue events;
  std::vector<int> order;
  for (const int id : {20, 10, 21, 11})
    events.at(Duration{id / 10}, [&, id] { order.push_back(id); });
  while (!events.empty()) events.run_next();
  EXPECT_THAT(order, ElementsAre(10, 11, 20, 21));
}

}  // namespace
}  // namespace moesim
