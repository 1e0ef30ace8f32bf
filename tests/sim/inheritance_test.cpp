#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "sim/scenario/document.hpp"
#include "tests/sim/runs.hpp"

namespace moesim {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::Not;

class Inheritance : public testing::Test {
 protected:
  using Settings = std::vector<std::string>;

  Path original(const Settings& settings = {}) const {
    const Path plain = folder.write("plain.json", R"({"model": "olmoe-1b-7b",
        "cluster": {"node": "hgx-h100"}, "workload": {"concurrency": 2, "output_tokens": 4}})");
    return folder.write("original.json", json_text_of(plain, settings));
  }
  Path result_of(const Path& file) const {
    return folder.write("result.json", to_json_text(simulate(load_scenario(file))));
  }
  Scenario over(const Path& base, std::string_view changes) const {
    return resolve(load_scenario(folder.write(
        "child.json", fmt::format(R"({{"base": "{}", {}}})", base.string(), changes))));
  }
  static std::string resolved(const Path& file, const Settings& settings) {
    return to_json_text(resolve(load_scenario(file, settings)));
  }
  static std::string json_text_of(const Path& file, const Settings& settings) {
    return json_text(scenario_document(file, settings));
  }
  static double price_of(std::string_view node) {
    return node_catalog().load<Node>(node).price.usd;
  }

  ScratchFolder folder;
};

TEST_F(Inheritance, AChangeToAResultIsThatChangeToItsScenario) {
  const std::vector<std::pair<Settings, Settings>> cases{
      {{}, {}},
      {{}, {"deployment.engine=sglang"}},
      {{"deployment.engine=sglang"}, {"deployment.engine=trtllm"}},
      {{}, {"cluster.node=hgx-a100"}},
      {{}, {"cluster.node.gpu=h200"}},
      {{}, {"cluster.nodes=2"}},
      {{}, {"model=deepseek-v2-lite"}},
      {{}, {"model=llama-3.1-70b"}},
      {{"model=gpt-oss-20b"}, {"model=qwen3-30b-a3b"}},
      {{}, {"deployment.max_batch_requests=16"}},
      {{"deployment.tp=2", "deployment.prefill.tp=1"}, {"deployment.engine=sglang"}},
      {{"deployment.router.location=host"}, {"deployment.router.location=own_gpu"}},
      {{"deployment.tp=2", "placement.rebalance.interval_steps=5"},
       {"placement.rebalance.interval_steps=50"}},
      {{R"(workload.classes=[{"name": "a"}, {"name": "b", "output_tokens": 9}])"},
       {"workload.output_tokens=6"}},
      {{"workload.concurrency=null", "workload.rate_per_s=5", "workload.requests=9",
        "workload.daily_cycle.period_s=60"},
       {"workload.daily_cycle.period_s=10"}},
      // What the user chose stays.
      {{"name=mine", "deployment.tp=4", "deployment.block_tokens=128", "deployment.kv_dtype=fp8",
        "deployment.chunked_prefill=false"},
       {"deployment.engine=sglang", "model=qwen3-30b-a3b"}}};
  for (const auto& [given, change] : cases) {
    SCOPED_TRACE(fmt::format("{} then {}", fmt::join(given, " "), fmt::join(change, " ")));
    const Path file = original(given);
    EXPECT_EQ(resolved(result_of(file), change), resolved(file, change));
  }
}

TEST_F(Inheritance, AFileOverAResultWorksItsDefaultsOutAgain) {
  const Path file = original();
  const std::string_view change = R"("deployment": {"engine": "sglang"})";
  EXPECT_EQ(to_json_text(over(result_of(file), change)), to_json_text(over(file, change)));
}

TEST_F(Inheritance, AValueThatIsSetStaysThoughItWasTheOldDefault) {
  const Path result = result_of(original());
  const Json document =
      detail::document_to_vary(result, {"deployment.block_tokens=16"}, {"deployment.engine"});
  const Scenario point = resolve(parse_scenario(json_text(document), {"deployment.engine=sglang"}));
  EXPECT_EQ(point.deployment.block_tokens, 16);
  EXPECT_EQ(point.deployment.batching, Batching::kPrefillFirst);
  EXPECT_EQ(profile_of(point.deployment.pool).engine, "sglang");
}

TEST_F(Inheritance, PartOfAResultsProfileCanStillBeSet) {
  const Scenario scenario = load_scenario(
      result_of(original()), {"deployment.profile.engine_costs.step_us=7", "deployment.tp=1"});
  EXPECT_EQ(profile_of(scenario.deployment.pool).engine_costs.step_us, 7);
}

TEST_F(Inheritance, AChosenProfileIsKeptWithAWarning) {
  const Path result = result_of(original({"deployment.profile=h200-vllm"}));
  const Warnings warnings = simulate(load_scenario(result, {"deployment.engine=sglang"})).warnings;
  EXPECT_THAT(warnings, Contains(HasSubstr("deployment.profile is for vllm")));
  EXPECT_THAT(warnings, Contains(HasSubstr("deployment.profile was measured on h200")));
}

TEST_F(Inheritance, OtherGpusDoNotTakeTheOldNodesPrice) {
  const std::string_view h200 = R"("cluster": {"node": {"gpu": "h200"}})";
  for (const Settings& given : {Settings{}, Settings{"cluster.node.price=5"}}) {
    const Scenario scenario = over(original(given), h200);
    EXPECT_EQ(scenario.cluster.node.price.usd, price_of("hgx-h200"));
    EXPECT_THAT(simulate(scenario).warnings, Contains(HasSubstr("set cluster.node.price")));
  }
  const Path file = original();
  EXPECT_EQ(load_scenario(file, {"cluster.node.gpus=4"}).cluster.node.price.usd,
            price_of("hgx-h100") / 2);
  EXPECT_EQ(load_scenario(result_of(file), {"cluster.node.price=5", "cluster.node.gpus=4"})
                .cluster.node.price.usd,
            5);
  EXPECT_EQ(load_scenario(file, {"cluster.node.gpu.memory_gb=90"}).cluster.node.price.usd,
            price_of("hgx-h100"));
  EXPECT_FALSE(load_scenario(file, {"cluster.node=hgx-h20", "cluster.node.price.usd=5"})
                   .cluster.node.price.estimate);
}

TEST_F(Inheritance, AWholeGpuOrModelTakesNothingFromTheOldOne) {
  const Scenario scenario = over(original(), R"(
      "model": {"name": "dense", "layers": 2, "hidden": 1024, "vocabulary": 1000,
                "dense_width": 2048, "attention": {"heads": 8}},
      "cluster": {"node": {"gpu": {"name": "new", "memory_gb": 48, "memory_gb_per_s": 900,
                                   "bf16_tflops": 300}}})");
  EXPECT_EQ(scenario.model.experts.count, 0);
  EXPECT_EQ(scenario.cluster.node.gpu.fp8_tflops, 0);
  EXPECT_EQ(scenario.cluster.node.price.usd, 0);
}

TEST_F(Inheritance, RentAndMemoryFractionWarnUntilTheyAreGivenAgain) {
  const Path file = original({"cost.rent_usd_per_gpu_hour=2", "deployment.memory_fraction=0.7"});
  const auto rent = Contains(HasSubstr("cost.rent_usd_per_gpu_hour was given for another GPU"));
  const Result moved = simulate(over(file, R"("cluster": {"node": "hgx-b200"})"));
  EXPECT_THAT(moved.warnings, rent);
  EXPECT_EQ(moved.scenario.cost.rent_usd_per_gpu_hour, 2);

  const Path result = folder.write("moved.json", to_json_text(moved));
  EXPECT_EQ(to_json_text(simulate(load_scenario(result))), to_json_text(moved));
  EXPECT_THAT(simulate(load_scenario(result, {"cost.rent_usd_per_gpu_hour=5"})).warnings,
              Not(rent));
  EXPECT_THAT(simulate(load_scenario(file, {"cluster.node.nics=2"})).warnings, Not(rent));
  EXPECT_THAT(simulate(load_scenario(file, {"deployment.engine=trtllm"})).warnings,
              Contains(HasSubstr("memory_fraction was given for another engine")));
}

}  // namespace
}  // namespace moesim
