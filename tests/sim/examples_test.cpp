#include "tests/sim/runs.hpp"

namespace moesim {
namespace {

Result feature(const std::string& name, const std::vector<std::string>& settings = {}) {
  return simulate(load_scenario(source_path("scenarios/features/" + name + ".json"), settings));
}

TEST(Examples, WouldStartButForTheHypotheticalOnes) {
  for (const auto& file : std::filesystem::recursive_directory_iterator(source_path("scenarios"))) {
    const Path& path = file.path();
    if (path.extension() != ".json" || path.stem().extension() == ".schema" ||
        path.string().find("reference-1.8t") != std::string::npos) {
      continue;
    }
    EXPECT_TRUE(check_launch(resolve(load_scenario(path))).possible) << path;
  }
}

TEST(FeatureExamples, AllServeTheirWholeLoad) {
  for (const auto& file : std::filesystem::directory_iterator(source_path("scenarios/features"))) {
    const Result result = simulate(load_scenario(file));
    EXPECT_EQ(result.requests.completed, result.requests.arrived) << file;
    EXPECT_FALSE(result.overloaded) << file;
  }
}

TEST(FeatureExamples, AreSlowerWithTheirFeatureOff) {
  for (const auto& [name, off] :
       {std::pair{"deepep-overlap", "deployment.dual_batch_overlap=false"},
        {"host-and-graphs", "deployment.graph_max_tokens=0"},
        {"host-and-graphs", "deployment.overlap_scheduling=false"},
        {"prefix-cache", "deployment.load_balancer=random"},
        {"speculation", "deployment.speculative=null"},
        {"rebalancing", "placement.rebalance=null"}}) {
    EXPECT_GT(feature(name, {off}).latency_ms.e2e.mean, feature(name).latency_ms.e2e.mean) << off;
  }
}

}  // namespace
}  // namespace moesim
