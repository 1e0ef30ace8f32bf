#include "sim/scenario/unused_keys.hpp"

#include "tests/sim/runs.hpp"

namespace moesim {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

struct UnusedKeyCase {
  const char* key;
  const char* unused;
  const char* remedy;  // laid over `unused`, it gives the key an effect
};

constexpr UnusedKeyCase kUnusedKeyCases[] = {
    {"model.attention.window", R"("model": {"attention": {"window": 16}})",
     R"("model": {"attention_pattern": ["sliding"]})"},
    {"deployment.trim_windows", R"("deployment": {"trim_windows": false})",
     R"("model": {"attention_pattern": ["sliding"], "attention": {"window": 16}})"},
    {"model.dense_width", R"("model": {"dense_width": 512})",
     R"("model": {"first_dense_layers": 1})"},
    {"deployment.chunked_prefill", R"("deployment": {"phase": "decode", "chunked_prefill": false})",
     R"("deployment": {"phase": "both"})"},
    {"cost.pue", R"("cost": {"pue": 2, "rent_usd_per_gpu_hour": 3})",
     R"("cost": {"rent_usd_per_gpu_hour": null})"},
    {"planning.release_idle_nodes", R"("planning": {"release_idle_nodes": true})",
     R"("cost": {"rent_usd_per_gpu_hour": 3})"},
    {"faults.events[0]", R"("faults": {"events": [{"kind": "gpu", "at_s": 500, "slowdown": 2}]})",
     R"("faults": {"events": [{"kind": "gpu", "at_s": 0.001, "slowdown": 2}]})"},
    {"faults.events[0]", R"("faults": {"events": [{"kind": "gpu", "gpu": 1, "slowdown": 2}]})",
     R"("deployment": {"tp": 2})"},
    {"faults.events[0]", R"("faults": {"events": [{"kind": "nic", "slowdown": 2}]})",
     R"("cluster": {"nodes": 2}, "deployment": {"dp": 16})"},
    {"faults.retries", R"("faults": {"retries": 5})",
     R"("faults": {"events": [{"kind": "out_of_memory"}]})"},
    {"cache_aware",
     R"("deployment": {"replicas": 2, "load_balancer": "cache_aware", "prefix_cache": false},
        "workload": {"requests": 2, "system_prompt_tokens": 64})",
     R"("deployment": {"prefix_cache": true})"},
    {"cache_aware", R"("deployment": {"replicas": 2, "load_balancer": "cache_aware"})",
     R"("workload": {"requests": 2, "system_prompt_tokens": 64})"},
    {"deployment.load_balancer", R"("deployment": {"load_balancer": "random"})",
     R"("deployment": {"dp": 2})"},
    {"placement.policy balanced", R"("placement": "balanced")", R"("deployment": {"tp": 2})"},
    {"placement.rebalance",
     R"("deployment": {"tp": 2}, "placement": {"rebalance": {"interval_steps": 1000}})",
     R"("placement": {"rebalance": {"interval_steps": 2}})"},
    {"cluster.fabric", R"("cluster": {"fabric": "ib-edr"})",
     R"("cluster": {"nodes": 2}, "deployment": {"dp": 16})"},
    {"routing.domain_correlation", R"("routing": {"domain_correlation": 0.5})",
     R"("workload": {"requests": 2, "classes": [{"domain": "a"}, {"domain": "b"}]})"},
    {"routing.favourites", R"("routing": {"favourites": 4, "stickiness": 0})",
     R"("routing": {"stickiness": 0.2})"},
    {"workload.system_prompts", R"("workload": {"requests": 2, "system_prompts": 4})",
     R"("workload": {"system_prompt_tokens": 64})"},
    {"workload.input_tokens",
     R"("workload": {"requests": 2, "input_tokens": 7, "classes": [{"input_tokens": 9}]})",
     R"("workload": {"classes": [{"input_tokens": 9}, {}]})"},
    {"workload.mix_changes[0]",
     R"("workload": {"requests": 5, "rate_per_s": 1, "classes": [{}, {}],
                     "mix_changes": [{"at_s": 100, "shares": [1, 0]}]})",
     R"("workload": {"rate_per_s": 0.001})"},
    {"slo.tpot_*", R"("deployment": {"phase": "prefill"}, "slo": {"tpot_p95_ms": 1})",
     R"("deployment": {"phase": "both"})"},
    {"controls.priority_tiers", R"("controls": {"priority_tiers": true})",
     R"("workload": {"requests": 2, "classes": [{"priority": "low"}, {}]})"},
    {"controls.pinning", R"("controls": {"pinning": {"above_tokens": 500, "group_experts": 4}})",
     R"("controls": {"pinning": {"above_tokens": 50}})"},
    {"controls.packing", R"("controls": {"packing": {"short_tokens": 50}})",
     R"("controls": {"packing": {"short_tokens": 500}})"}};

const std::string kOneNode = R"("cluster": {"nodes": 1})";

TEST(UnusedKeys, EachWarnsOnlyWhileItHasNoEffect) {
  for (const auto& [key, unused, remedy] : kUnusedKeyCases) {
    SCOPED_TRACE(unused);
    const auto named = Contains(AllOf(HasSubstr(key), HasSubstr("no effect")));
    const Result result = simulate(toy({kOneNode, unused}));
    EXPECT_THAT(result.warnings, named);
    EXPECT_EQ(simulate(parse_scenario(to_json_text(result.scenario))).warnings, result.warnings);
    EXPECT_THAT(simulate(toy({kOneNode, unused, remedy})).warnings, Not(named));
  }
}

TEST(UnusedKeys, DefaultsNeverWarn) {
  for (const std::string_view name : model_catalog().names()) {
    for (const Choice<Engine>& engine : kEngines) {
      Scenario scenario = parse_scenario(
          R"({"cluster": {"node": "gb200-nvl72"}, "workload": {}, "cost": {"rent_usd_per_gpu_hour": 3}})",
          {"model=" + std::string(name), "deployment.engine=" + std::string(engine.name)});
      EXPECT_THAT(detail::unused_key_warnings({.scenario = resolve(scenario)}), IsEmpty()) << name;
    }
  }
}

TEST(UnusedKeys, TextSettingsOfAVisionModelAreNamedTogether) {
  const Result result = simulate(parse_scenario(R"({"model": "yolo-master-v0.1-n",
      "cluster": {"node": "hgx-h100"}, "workload": {"requests": 4},
      "deployment": {"prefix_cache": false, "stream_interval": 8}})"));
  EXPECT_THAT(result.warnings,
              Contains(HasSubstr("deployment.prefix_cache, deployment.stream_interval have no")));
}

TEST(UnusedKeys, ASearchIsNotWarnedOfTheLayoutThatItChose) {
  const Scenario scenario = toy({R"("placement": "balanced")"});
  const auto idle_nodes = Contains(HasSubstr("1 of the 4 nodes"));
  EXPECT_THAT(simulate(scenario).warnings, idle_nodes);
  EXPECT_THAT(simulate_without_health(scenario).warnings,
              AllOf(Not(idle_nodes), Not(Contains(HasSubstr("no effect")))));
}

}  // namespace
}  // namespace moesim
