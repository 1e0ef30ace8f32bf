#include "planning/search/step_curve.hpp"

#include <gtest/gtest.h>

namespace moesim {
namespace {

// With a second for each launch, a step outside a graph takes minutes.
TEST(StepCurves, ReplayAGraphWithPromptsWhenTheScenarioSaysSo) {
  const auto prompt_step = [](const char* setting) {
    const Scenario scenario = resolve(parse_scenario(R"({"model": "olmoe-1b-7b",
        "cluster": {"node": "hgx-h100"}, "workload": {"requests": 1},
        "deployment": {"engine": "sglang", "tp": 1,
            "profile": {"base": "h100-sglang", "engine_costs": {"eager_kernel_us": 1e6}}}})",
                                                     {setting}));
    StepCurve::Work work;
    work.prompt_tokens = work.all_prompt_tokens = work.prompt_length = 100;
    return StepCurve(scenario, served_model(scenario), scenario.deployment.pool)(work);
  };
  EXPECT_GT(prompt_step("deployment.graphs_with_prompts=false"), Seconds{100});
  EXPECT_LT(prompt_step("deployment.graphs_with_prompts=true"), Seconds{1});
}

}  // namespace
}  // namespace moesim
