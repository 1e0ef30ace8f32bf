#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "sim/offload/tier_builder.hpp"
#include "tests/sim/runs.hpp"

namespace moesim {
namespace {

using testing::Contains;
using testing::HasSubstr;

const KvTierResult& tier_named(const Result& result, std::string_view name) {
  return *std::ranges::find(result.kv_tiers, name, &KvTierResult::name);
}

// The toy, with so much arithmetic for each token that a load is the quicker way to its KV.
const std::string kHeavyExperts = R"("model": {"experts": {"width": 65536}})";

std::string offload_of(const std::string& keys) {
  return fmt::format(R"("deployment": {{"kv_offload": {{{}}}}})", keys);
}

double gb_of_tokens(double tokens) { return tokens * kToyTokenBytes / 1e9; }

// Che, Tung and Wang (2002): an item stays for a time T after its last use, where T fills the
// cache.
double che_hit_rate(const std::vector<double>& chances, double room) {
  const auto held = [&](double time, bool weighted) {
    double sum = 0;
    for (const double chance : chances)
      sum += (weighted ? chance : 1) * -std::expm1(-chance * time);
    return sum;
  };
  double time = 0;
  for (double step = 1e6; step > 1e-3; step /= 2)
    time += held(time + step, false) < room ? step : 0;
  return held(time, true);
}

// 20 hot prefixes get 60% of the requests, 80 warm ones 30% and 400 cold ones 10%.
class CheApproximation : public testing::Test {
 protected:
  static constexpr int kPrefix = 4096;

  static Result run_with(const std::string& offload) {
    const std::string workload = fmt::format(
        R"("workload": {{"rate_per_s": 1, "requests": 30000, "system_prompt_tokens": {},
            "input_tokens": 1, "output_tokens": 1, "classes": [{{"share": 6, "system_prompts": 20}},
            {{"share": 3, "system_prompts": 80}}, {{"share": 1, "system_prompts": 400}}]}})",
        kPrefix);
    return simulate_as_given(
        with_kv_tokens(toy({kHeavyExperts, workload, offload_of(offload)}), 30 * kPrefix + 64));
  }
  static double expected(double prefixes) {
    std::vector<double> chances(20, 0.6 / 20);
    chances.insert(chances.end(), 80, 0.3 / 80);
    chances.insert(chances.end(), 400, 0.1 / 400);
    return che_hit_rate(chances, prefixes);
  }
};

// Written through, each tier sees every request, so it is an LRU cache of its own size.
TEST_F(CheApproximation, GivesTheHitsOfEachTier) {
  const Result result = run_with(
      fmt::format(R"("host_gb": {}, "ssd_gb": {}, "shared_in_node": true, "ssd_latency_ms": 0)",
                  gb_of_tokens(90 * kPrefix), gb_of_tokens(250 * kPrefix)));
  EXPECT_NEAR(tier_named(result, "gpu").hit_rate, expected(30), 0.012);
  EXPECT_NEAR(tier_named(result, "host").hit_rate, expected(90) - expected(30), 0.012);
  EXPECT_NEAR(tier_named(result, "ssd").hit_rate, expected(250) - expected(90), 0.012);
  EXPECT_NEAR(tier_named(result, "host").loaded_gb,
              gb_of_tokens(tier_named(result, "host").hit_tokens), 1e-6);
}

// One GPU of eight has an eighth of its node's memory. Written back, a tier as large as the GPU's
// cache adds most of its size; written through, it adds nothing.
TEST_F(CheApproximation, ShowsWhatWritingBackAdds) {
  const std::string size = fmt::format(R"("host_gb": {})", 8 * gb_of_tokens(30 * kPrefix));
  const Result through = run_with(size);
  EXPECT_NEAR(through.prefix_hit_rate, expected(30), 0.012);
  EXPECT_THAT(through.warnings, Contains(HasSubstr("mostly holds copies")));
  const Result back = run_with(size + R"(, "writes": "write_back")");
  EXPECT_GT(back.prefix_hit_rate, expected(45));
  EXPECT_LT(back.prefix_hit_rate, expected(60));
}

// A prompt, a long one that evicts it from the GPU, and the first again.
Scenario evicted_and_asked_again(const ScratchFolder& folder, int tokens, const Changes& more) {
  const Path trace =
      folder.write("trace.csv", fmt::format("arrived_at,input_tokens,output_tokens,prefixes\n"
                                            "0,{0},1,a:{1}\n100,32768,1,b:32768\n200,{0},1,a:{1}\n",
                                            tokens + 1, tokens));
  Changes changes{kHeavyExperts, kPlainCosts,
                  fmt::format(R"("workload": {{"trace": "{}"}})", trace.string())};
  changes.insert(changes.end(), more.begin(), more.end());
  return with_kv_tokens(toy(changes), 32768);
}

// Loading n tokens takes L + n b / B, and computing them n (a + c n / 2). They meet at the root of
// c n^2 / 2 + (a - b / B) n - L.
TEST(KvLoads, BeatRecomputingFromTheLengthOnPaper) {
  const ScratchFolder folder;
  const std::string offload = offload_of(R"("host_gb": 100, "host_latency_ms": 10)");
  const Scenario resolved = resolve(evicted_and_asked_again(folder, 16, {offload}));
  const detail::PromptCost cost =
      detail::prompt_cost(resolved, served_model(resolved), resolved.deployment.pool);
  // Two layers of two experts of 3 x 1024 x 65536 weights, at no more than the H100's 989 TFLOPS.
  const double at_peak_s = 2 * 2 * 2 * 3 * 1024 * 65536.0 / 989e12;
  EXPECT_THAT(cost.per_token.count(),
              testing::AllOf(testing::Gt(at_peak_s), testing::Lt(3 * at_peak_s)));
  const double gain_s = cost.per_token.count() - kToyTokenBytes / 64e9;
  const double pair_s = cost.per_pair.count();
  const double even = (std::sqrt(gain_s * gain_s + 2 * pair_s * 0.010) - gain_s) / pair_s;

  const int below = static_cast<int>(even) / 16 * 16 - 16;
  const Watched recomputed(evicted_and_asked_again(folder, below, {offload}));
  EXPECT_EQ(recomputed.result.tokens.cached, 0);
  EXPECT_EQ(recomputed.result.counters.kv_recomputed_tokens, below);
  const Watched loaded(evicted_and_asked_again(folder, below + 48, {offload}));
  EXPECT_EQ(tier_named(loaded.result, "host").hit_tokens, below + 48);
  // There the two ways really do take about as long, but for the step that follows a load.
  EXPECT_NEAR(loaded.first_tokens_s()[2] - 200, recomputed.first_tokens_s()[2] - 200, 0.004);
}

TEST(KvLoads, TakeTheTimeOfTheirSlowestLink) {
  constexpr int kTokens = 16384;
  const ScratchFolder folder;
  const auto wait_s = [&](const std::string& keys, const std::string& node) {
    const Watched run(evicted_and_asked_again(
        folder, kTokens,
        {offload_of(keys), fmt::format(R"("cluster": {{"node": {{{}}}}})", node)}));
    EXPECT_EQ(run.result.tokens.cached, kTokens);
    return run.first_tokens_s()[2] - 200;
  };
  const double gb = gb_of_tokens(kTokens);
  const double from_host = wait_s(R"("host_gb": 100)", R"("pcie_gb_per_s": 64)");
  const double rest = from_host - 0.001 - gb / 64;
  EXPECT_NEAR(wait_s(R"("host_gb": 100)", R"("pcie_gb_per_s": 16)"), rest + 0.001 + gb / 16, 2e-4);
  EXPECT_NEAR(wait_s(R"("ssd_gb": 100)", R"("ssd_gb_per_s": 10)"), rest + 0.005 + gb / 10, 2e-4);
  EXPECT_NEAR(wait_s(R"("store_gb": 100)", R"("gpus": 8)"), rest + 0.005 + gb / 50,
              2e-4);  // a NIC of 400 Gb/s
  EXPECT_NEAR(wait_s(R"("store_gb": 100, "store_gb_per_s": 20)", R"("gpus": 8)"),
              rest + 0.005 + gb / 20, 2e-4);
}

// With two layers, half of the shorter of the load and the step is hidden.
TEST(KvLoads, OverlapLayerByLayer) {
  const ScratchFolder folder;
  const Watched run(
      evicted_and_asked_again(folder, 16384, {offload_of(R"("host_gb": 100, "layerwise": true)")}));
  const StepTime& time = run.steps.back().time;
  const double load_s = 0.001 + gb_of_tokens(16384) / 64;
  const double host_s = 1500e-6 + 15e-6;  // scheduling one request, before the step
  const double work_s = in_seconds(time.total() - time.loading) - host_s;
  EXPECT_NEAR(in_seconds(time.total()) - host_s,
              std::max(load_s, work_s) + std::min(load_s, work_s) / 2, 2e-5);
}

// Each turn goes to the other replica, which lacks the last turn's message and reply.
TEST(KvStore, ServesWhatAnotherReplicaComputed) {
  const Changes sessions{kHeavyExperts,
                         R"("deployment": {"replicas": 2, "load_balancer": "round_robin"},
      "workload": {"concurrency": 1, "requests": 2, "input_tokens": 16384, "output_tokens": 1,
                   "conversation": {"turns": 2, "think_time_s": 1}})"};
  const auto cached_with = [&](const std::string& keys) {
    return simulate_as_given(toy({sessions[0], sessions[1], offload_of(keys)})).tokens.cached;
  };
  EXPECT_EQ(cached_with(R"("host_gb": 100)"), 0);
  EXPECT_EQ(cached_with(R"("host_gb": 100, "shared_in_node": true)"), 16384);
  EXPECT_EQ(cached_with(R"("store_gb": 100)"), 16384);
}

TEST(KvStorageCost, IsBoughtForTheShareOfANodeInUse) {
  const Result plain = simulate_as_given(toy());
  const Result with =
      simulate_as_given(toy({offload_of(R"("host_gb": 800, "ssd_gb": 8000, "store_gb": 50)")}));
  EXPECT_NEAR(with.cost.capex_usd - plain.cost.capex_usd, (100 + 50) * 15 + 1 * 300, 1e-6);
  EXPECT_EQ(tier_named(with, "host").capex_usd, 100 * 15);
}

TEST(LinkTraffic, NamesWhoLoadsEachLink) {
  const ScratchFolder folder;
  const Result result =
      simulate_as_given(evicted_and_asked_again(folder, 16384, {offload_of(R"("host_gb": 100)")}));
  ASSERT_FALSE(result.links.empty());
  const LinkResult& top = result.links[0];
  EXPECT_EQ(top.name, "PCIe of GPU 0, out");
  EXPECT_NEAR(top.gb_per_s * result.duration_s, gb_of_tokens(16384 + 32768), 1e-6);
  EXPECT_NEAR(top.utilisation, top.gb_per_s / 64, 1e-12);
  ASSERT_EQ(top.users.size(), 1);
  EXPECT_EQ(top.users[0].cargo, "kv_writes");
  EXPECT_EQ(top.users[0].replica, 0);

  // Two all-reduces in each of two layers. With two GPUs, each sends a token's 2,048 bytes once.
  const Result sharded =
      simulate_as_given(toy({R"("deployment": {"tp": 2, "graph_max_tokens": 0})"}));
  EXPECT_EQ(sharded.links[0].users[0].cargo, "collectives");
  EXPECT_NEAR(sharded.links[0].gb_per_s * sharded.duration_s, 4 * 2048 * 109 / 1e9, 1e-9);
}

}  // namespace
}  // namespace moesim
