// Every family runs, and its parts reach memory and the step.
#include <fmt/core.h>

#include "tests/sim/runs.hpp"

namespace moesim {
namespace {

void expect_model_runs(const std::string& model) {
  SCOPED_TRACE(model);
  const Result result = simulate_as_given(parse_scenario(fmt::format(
      R"({{"model": "{}", "cluster": {{"node": "hgx-b200", "nodes": 4}},
           "workload": {{"requests": 1, "input_tokens": 40, "output_tokens": 3}}}})",
      model)));
  EXPECT_EQ(result.requests.completed, 1);
  EXPECT_GT(result.step_time.attention, Seconds{});
}

TEST(ModelFamilies, EveryLanguageModelOfTheCatalogRuns) {
  for (const std::string_view name : model_catalog().names()) {
    if (!model_catalog().load<Model>(std::string(name)).vision)
      expect_model_runs(std::string(name));
  }
}

TEST(ModelFamilies, EveryConfigOf2026Runs) {
  SKIP_WITHOUT_DATA();
  int configs = 0;
  for (const auto& entry : std::filesystem::directory_iterator(data_path("2026/models"))) {
    if (entry.path().extension() == ".csv") continue;
    expect_model_runs(entry.path().string());
    ++configs;
  }
  EXPECT_GE(configs, 29);
}

// The toy's 32 experts each lose a third; or they lose half, and each layer gains two projections.
TEST(ModelFamilies, UngatedAndLatentExpertsTakeLessMemory) {
  const auto saved = [](const std::string& model) {
    return (memory_of(toy()).weights - memory_of(toy({R"("model": )" + model})).weights).value;
  };
  EXPECT_NEAR(saved(R"({"gated_ffns": false})"), 32 * kToyExpertBytes / 3, 1);
  EXPECT_NEAR(saved(R"({"experts": {"latent": 512}})"),
              32 * kToyExpertBytes / 2 - 2 * 2 * (1024 * 512 * 2), 1);
}

}  // namespace
}  // namespace moesim
