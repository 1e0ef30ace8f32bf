#include <fmt/format.h>

#include "tests/sim/runs.hpp"

namespace moesim {
namespace {

// Up to four replicas, each on a node of one GPU.
const std::string kFourNodes =
    R"("cluster": {"node": {"base": "hgx-h100", "gpus": 1}}, "deployment": {"replicas": 4})";

std::string scaling_by(const std::string& keys) {
  return fmt::format(R"("deployment": {{"autoscaling": {{{}}}}})", keys);
}

double replicas_at(const Result& result, double at_s) {
  return result.series.replicas.at(static_cast<std::size_t>(at_s / result.series.interval_s));
}

// One replica for three quarters of each period, and four for the last quarter.
Result square_wave(const std::string& cost) {
  const ScratchFolder folder;
  return simulate_as_given(
      toy({kFourNodes, script(folder, {{0, 10, 1}, {8000, 10, 1}}), R"("cost": )" + cost,
           scaling_by(R"("period_s": 4000, "node_delay_s": 200, "start_up_s": 50,
                    "schedule": [{"at_s": 0, "replicas": 1}, {"at_s": 3000, "replicas": 4}])")}));
}

TEST(SquareWave, IsBilledForTheTimeThatEachNodeIsHeld) {
  const Result hourly = square_wave(R"({"rent_usd_per_gpu_hour": 4})");
  EXPECT_NEAR(hourly.cost.usd_per_hour, 4 * (1 + 3 * 0.25), 1e-3);

  // The reserved node is paid for all the time, though it is used for a quarter of it.
  const Result mixed = square_wave(R"({"mix": {"owned_nodes": 1, "reserved_nodes": 1,
      "reserved_usd_per_gpu_hour": 2.5, "hourly_usd_per_gpu_hour": 4}})");
  const Result one_owned = simulate_as_given(toy({kFourNodes, R"("deployment": {"replicas": 1},
      "workload": {"rate_per_s": 0.001, "requests": 3, "output_tokens": 1})"}));
  EXPECT_NEAR(mixed.cost.usd_per_hour, one_owned.cost.usd_per_hour + 2.5 + 4 * 2 * 0.25, 1e-3);
  EXPECT_EQ(mixed.cost.capex_usd, one_owned.cost.capex_usd);
  const AutoscalingResult scaling = mixed.autoscaling.value_or(AutoscalingResult{});
  EXPECT_NEAR(scaling.hourly_gpu_hours, 2 * 2000 / 3600.0, 1e-3);
  EXPECT_EQ(scaling.starts, 6);
  EXPECT_EQ(scaling.stops, 6);
  // Two of the three wait for a node. Each loads its weights from SSDs of 25 GB/s.
  const double load_s = mixed.memory.weights_gb / 25;
  EXPECT_NEAR(scaling.mean_start_s, 200 * 2 / 3.0 + load_s + 50, 1e-3);
  EXPECT_NEAR(scaling.mean_replicas, 1 + 3 * (1000 - scaling.mean_start_s) / 4000, 1e-3);
}

// The second replica is no longer wanted after 10 s, but its request runs until 100 s.
TEST(Draining, EndsItsRequestsAndIsPaidFor) {
  const ScratchFolder folder;
  const Watched run(toy(
      {kMetronome, kFourNodes, script(folder, {{0, 10, 200}, {0, 10, 100}, {20, 10, 1}}),
       R"("cost": {"rent_usd_per_gpu_hour": 1})",
       scaling_by(R"("schedule": [{"at_s": 0, "replicas": 2}, {"at_s": 10, "replicas": 1}])")}));
  EXPECT_EQ(run.result.requests.completed, 3);
  EXPECT_EQ(run.result.replicas[1].steps, 100);
  EXPECT_NEAR(run.result.cost.usd_per_hour, 1.5, 0.01);
}

TEST(Restarting, FindsAColdCache) {
  const ScratchFolder folder;
  const Path trace =
      folder.write("trace.csv",
                   "arrived_at,input_tokens,output_tokens,prefixes\n"
                   "0,200,1,a:160\n1,200,1,a:160\n500,200,1,a:160\n501,200,1,a:160\n");
  const Result result = simulate_as_given(toy(
      {kFourNodes, R"("deployment": {"load_balancer": "round_robin"})",
       fmt::format(R"("workload": {{"trace": "{}"}})", trace.string()),
       scaling_by(
           R"("schedule": [{"at_s": 0, "replicas": 2}, {"at_s": 10, "replicas": 1}, {"at_s": 20, "replicas": 2}])")}));
  EXPECT_EQ(result.tokens.cached, 160);  // on the replica that stayed
}

// 60 clients, at a target of 25 requests for each replica.
TEST(Following, RequestsSettlesAtTheirNumberOverTheTarget) {
  const Result result = simulate_as_given(toy(
      {kMetronome, kFourNodes, scaling_by(R"("target": 25)"),
       R"("workload": {"concurrency": 60, "duration_s": 2000, "input_tokens": 10, "output_tokens": {"uniform": [20, 60]}})"}));
  EXPECT_NEAR(replicas_at(result, 200), 4, 1e-9);  // for the first five minutes none goes
  EXPECT_NEAR(replicas_at(result, 1500), 3, 1e-9);
}

// Nothing comes for a quarter of an hour, and then 64 long requests, of which a replica runs 8.
TEST(Following, TheQueueOrKvGrowsThePoolAfterABurst) {
  const ScratchFolder folder;
  std::vector<Arrival> arrivals(64, {900, 800, 200});
  arrivals.insert(arrivals.begin(), {0, 10, 1});
  for (const char* keys :
       {R"("follows": "queue", "target": 4)", R"("follows": "kv_use", "target": 0.2)"}) {
    const Result result = simulate_as_given(with_kv_tokens(
        toy({kMetronome, kFourNodes, scaling_by(keys), script(folder, arrivals)}), 8192));
    EXPECT_NEAR(replicas_at(result, 800), 1, 1e-9) << keys;
    EXPECT_NEAR(replicas_at(result, 1200), 4, 1e-9) << keys;
  }
}

TEST(AutoscalingSettings, StayWithinThePool) {
  EXPECT_THAT(
      [] {
        resolve(toy({kFourNodes, scaling_by(R"("schedule": [{"at_s": 0, "replicas": 5}])")}));
      },
      testing::ThrowsMessage<InputError>(testing::HasSubstr("asks for 5 replicas")));
}

}  // namespace
}  // namespace moesim
