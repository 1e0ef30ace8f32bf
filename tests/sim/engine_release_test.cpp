// The expected values are the releases' own, from their source; docs/engines.md has the rules.
#include <fmt/format.h>

#include <utility>

#include "sim/scenario/engine_features.hpp"
#include "tests/sim/runs.hpp"

namespace moesim {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

std::string release_for(Engine engine, std::string_view text) {
  return detail::engine_release(engine, text).version;
}

TEST(EngineReleases, TheLastOneUpToAVersionOrADateApplies) {
  EXPECT_EQ(release_for(Engine::kVllm, "0.19.2rc1"), "0.18.0");
  EXPECT_EQ(release_for(Engine::kVllm, "0.20"), "0.20.0");
  EXPECT_EQ(release_for(Engine::kVllm, "0.9.2"), "0.9.0");  // not after 0.10, as text would be
  EXPECT_EQ(release_for(Engine::kSglang, "v0.4.6.post1"), "0.4.6");
  EXPECT_EQ(release_for(Engine::kVllm, "2026-04 patched"), "0.20.0");  // of April 27
  EXPECT_EQ(release_for(Engine::kVllm, "2026-04-26"), "0.18.0");
  EXPECT_EQ(release_for(Engine::kVllm, "0.1"), "0.8.0");
  EXPECT_EQ(release_for(Engine::kSglang, ""), "1.0.1");
}

TEST(EngineReleases, AVersionThatCannotBeReadIsRefusedAndAnUnknownOneWarns) {
  for (const char* version : {"latest", "2026-13", "99999999999.1"}) {
    EXPECT_THAT(input_error([&] {
                  toy({fmt::format(R"("deployment": {{"engine_version": "{}"}})", version)});
                }),
                HasSubstr("deployment.engine_version: must begin with a version or a date"));
  }
  EXPECT_THAT(simulate(toy({R"("deployment": {"engine_version": "7.0"})"})).warnings,
              Contains(HasSubstr("newer than any release")));
}

TEST(EngineReleases, EachComesAfterTheOneBeforeAndNamesOnlyKnownFeatures) {
  const auto known = [](const std::string& name) {
    return std::ranges::count(detail::engine_features(), name, &detail::EngineFeature::name) == 1;
  };
  for (const auto& engine : kEngines) {
    std::string date;
    for (const detail::EngineRelease& release : detail::engine_releases(engine.value)) {
      EXPECT_LT(std::exchange(date, release.date), release.date) << release.name();
      detail::FeatureNames names;
      for (const auto* list : {&release.prompt_graphs_off_with, &release.overlap_off_with,
                               &release.prefix_cache_off_with, &release.dual_batch_needs})
        names.insert(names.end(), list->begin(), list->end());
      for (const auto* list :
           {&release.before, &release.environment, &release.flags, &release.config})
        for (const auto& each : *list) names.push_back(each.first);
      EXPECT_THAT(names, testing::Each(testing::Truly(known))) << release.name();
    }
  }
}

Deployment deepseek_on(std::string_view node, std::string_view deployment) {
  return resolve(parse_scenario(fmt::format(
                     R"({{"model": "deepseek-v3", "cluster": {{"node": "{}", "nodes": 4}},
                          "deployment": {{{}}}, "workload": {{}}}})",
                     node, deployment)))
      .deployment;
}

TEST(EngineDefaults, VllmsFollowItsReleaseAndTheGpu) {
  const Deployment old = deepseek_on("hgx-b200", R"("dp": 8, "engine_version": "0.13")");
  EXPECT_EQ(old.pool.max_batch_tokens, 8192);
  EXPECT_EQ(old.pool.memory_fraction, 0.9);
  EXPECT_EQ(old.graph_tokens(old.pool, true), 512);
  EXPECT_EQ(old.pool.all_to_all, AllToAll::kGatherScatter);
  EXPECT_FALSE(old.overlap_scheduling);

  const Deployment today = deepseek_on("hgx-b200", R"("dp": 8)");
  EXPECT_EQ(today.engine_version, "0.35.0");
  EXPECT_EQ(today.pool.max_batch_tokens, 16384);
  EXPECT_EQ(today.pool.memory_fraction, 1);
  EXPECT_EQ(today.graph_tokens(today.pool, true), 8192);
  EXPECT_EQ(today.graph_tokens(today.pool, false), 1024);
  EXPECT_EQ(today.pool.all_to_all, AllToAll::kNvlinkOneSided);
  EXPECT_EQ(deepseek_on("hgx-b200", R"("dp": 16)").pool.all_to_all, AllToAll::kGatherScatter);

  const Pool deepep =
      deepseek_on("hgx-h200", R"("dp": 16, "all_to_all": "deepep_low_latency")").pool;
  EXPECT_EQ(deepep.max_batch_tokens, 256);
  EXPECT_EQ(deepep.max_batch_requests, 256);
}

TEST(EngineDefaults, SglangSharesItsChunkAndReservesMemoryForEachRank) {
  const Pool pool = deepseek_on("hgx-h200", R"("engine": "sglang", "dp": 8)").pool;
  EXPECT_EQ(pool.max_batch_tokens, 8192 / 8);
  // 512 + 1.5 x 8192 + 128 x 8 + 2 x 512 + 4.5 x 512 x 8 + 1536 = 34,816 of 143,771 MiB.
  EXPECT_EQ(pool.memory_fraction, 0.758);
  // At dp 32 that reserve would be more than an H100 has.
  EXPECT_GT(deepseek_on("hgx-h100", R"("engine": "sglang", "dp": 32)").pool.memory_fraction, 0.8);
  const Deployment piped = deepseek_on("hgx-h200", R"("engine": "sglang", "tp": 8, "pp": 2)");
  EXPECT_EQ(piped.graph_tokens(piped.pool, true), 0);
}

TEST(EngineDefaults, GraphsHoldTheDraftsOfTheirRequests) {
  EXPECT_EQ(deepseek_on("hgx-h200", R"("engine": "trtllm", "tp": 8, "speculative": {"tokens": 3})")
                .pool.graph_max_tokens,
            128 * 4);
}

TEST(EngineDefaults, AResultTakesThoseOfAnotherRelease) {
  const ScratchFolder folder;
  const Path file = folder.write("result.json", to_json_text(simulate(toy())));
  const Deployment old =
      resolve(load_scenario(file, {"deployment.engine_version=0.10"})).deployment;
  EXPECT_EQ(old.engine_version, "0.10");
  EXPECT_EQ(old.pool.memory_fraction, 0.9);
  EXPECT_FALSE(old.overlap_scheduling);
  EXPECT_EQ(resolve(load_scenario(file, {"deployment.engine=sglang"})).deployment.engine_version,
            "1.0.1");
}

TEST(EngineScheduling, SglangsChunkDoesNotLimitItsDecodes) {
  const Watched run(toy({kMetronome, R"("deployment": {"engine": "sglang", "max_batch_tokens": 4},
      "workload": {"requests": 12, "input_tokens": 1, "output_tokens": 2})"}));
  EXPECT_THAT(run.step_tokens(), ElementsAre(4, 4, 4, 12));
}

TEST(EngineScheduling, ARequestBeyondTheContextLimitIsRejected) {
  const ScratchFolder folder;
  const Result result = simulate(toy({R"("deployment": {"max_context_tokens": 100})",
                                      script(folder, {{0, 90, 10}, {0, 90, 11}})}));
  EXPECT_EQ(result.requests.completed, 1);
  EXPECT_EQ(result.requests.too_long, 1);
}

std::vector<double> first_tokens_with(std::string_view deployment,
                                      const std::vector<Arrival>& arrivals) {
  const ScratchFolder folder;
  return Watched(toy({kMetronome, fmt::format(R"("deployment": {{{}}})", deployment),
                      script(folder, arrivals)}))
      .first_tokens_s();
}

// The first request is on rank 0 for long. Rank 1 is free again when the third comes, but in turn
// it goes to rank 0, and waits there for the one place.
TEST(EngineScheduling, SglangTakesRanksInTurnAndVllmTheEmptiest) {
  const std::vector<Arrival> arrivals{{0, 1, 10}, {0, 1, 1}, {2.5, 1, 1}};
  const std::string ranks = R"("dp": 2, "max_batch_requests": 1)";
  EXPECT_THAT(first_tokens_with(ranks, arrivals), at_seconds({1, 1, 4}));
  EXPECT_THAT(first_tokens_with(ranks + R"(, "engine": "sglang")", arrivals),
              at_seconds({1, 1, 11}));
  EXPECT_THAT(first_tokens_with(ranks + R"(, "engine": "sglang", "dp_balancer": "fewest_requests")",
                                arrivals),
              at_seconds({1, 1, 4}));
}

// Steps start at each whole second, and the second request would have its token at 3 s.
TEST(EngineScheduling, PromptsAreHeldBackInEachEnginesWay) {
  const std::vector<Arrival> two{{0, 1, 20}, {1.5, 1, 1}};
  // Open at 0, so again at 4.
  EXPECT_THAT(first_tokens_with(R"("prompt_wait_steps": 4)", two), at_seconds({1, 5}));
  // It looks at 1, after the prompt's step, and so again at 5.
  EXPECT_THAT(first_tokens_with(R"("engine": "sglang", "prompt_wait_steps": 4)", two),
              at_seconds({1, 6}));
  // With both ranks decoding, a lone prompt waits its 4 steps, or until the other rank has one.
  const std::string together = R"("engine": "trtllm", "dp": 2, "prompt_wait_steps": 4)";
  EXPECT_THAT(first_tokens_with(together, {{0, 1, 20}, {0, 1, 20}, {1.5, 1, 1}}),
              at_seconds({1, 1, 7}));
  EXPECT_THAT(first_tokens_with(together, {{0, 1, 20}, {0, 1, 20}, {1.5, 1, 1}, {2.5, 1, 1}}),
              at_seconds({1, 1, 4, 4}));
}

}  // namespace
}  // namespace moesim
