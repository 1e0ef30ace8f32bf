#include "tests/sim/runs.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "core/json.hpp"
#include "sim/run_options.hpp"
#include "sim/scenario/engine_features.hpp"

namespace moesim {

Scenario toy(const Changes& changes) {
  Json document = parse_json(R"({
    "model": {"name": "toy", "layers": 2, "hidden": 1024, "vocabulary": 1000,
              "attention": {"heads": 8}, "experts": {"count": 16, "top_k": 2, "width": 1024}},
    "cluster": {"node": "hgx-h100", "nodes": 4},
    "deployment": {"tp": 1}})",
                             "the toy");
  for (const std::string& change : changes) {
    overlay(document, parse_json("{" + change + "}", "a change"));
  }
  if (!document.contains("workload")) {
    document["workload"] = {{"requests", 1}, {"input_tokens", 100}, {"output_tokens", 10}};
  }
  return parse_scenario(document.dump());
}

MemoryPlan memory_of(const Scenario& scenario) {
  const Scenario resolved = resolve(scenario);
  return plan_memory(resolved, served_model(resolved), resolved.deployment.pool);
}

Scenario with_kv_tokens(Scenario scenario, int tokens) {
  scenario.deployment.pool.memory_fraction = 1;
  scenario = resolve(scenario);  // the engine's limits would otherwise shrink with the GPU
  const MemoryPlan plan = memory_of(scenario);
  scenario.cluster.node.gpu.memory_gb = in_gb(plan.fixed() + plan.footprint.of(tokens + 0.5));
  return scenario;
}

std::string script(const ScratchFolder& folder, const std::vector<Arrival>& arrivals) {
  std::string text = "arrived_at,num_prefill_tokens,num_decode_tokens\n";
  for (const Arrival& each : arrivals) {
    text += fmt::format("{},{},{}\n", each.at_s, each.input_tokens, each.output_tokens);
  }
  return fmt::format(R"("workload": {{"trace": "{}"}})", folder.write("script.csv", text).string());
}

Result simulate_as_given(const Scenario& scenario, Observer& observer) {
  return detail::simulate_with(scenario, observer,
                               {detail::usual_options(scenario.workload).until, false, false});
}

Result simulate_as_given(const Scenario& scenario) {
  Observer nobody;
  return simulate_as_given(scenario, nobody);
}

void Watched::stepped(const StepRecord& step) {
  steps.push_back(step);
  steps.back().layers = {};
  steps.back().pool = nullptr;
}

int Watched::token_budget(const StepRecord& step) const {
  const Deployment& deployment = result.scenario.deployment;
  const auto replica =
      std::ranges::find(result.replicas, step.first_gpu, &ReplicaResult::first_gpu);
  const Pool pool = replica->pool == "main" ? deployment.pool : deployment.prefill.value_or(Pool{});
  const detail::PoolSetup setup(result.scenario, pool);
  const int decodes =
      setup.budget_is_prompt_chunk() ? pool.max_batch_requests * setup.decode_tokens() : 0;
  return std::max(pool.max_batch_tokens, decodes) * pool.dp;
}

void Watched::ended(const Sequence& sequence, Ending ending, Duration now) {
  const auto id = static_cast<std::size_t>(sequence.request.id);
  requests.resize(std::max(requests.size(), id + 1));
  requests[id] = {sequence.request, ending, in_seconds(sequence.first_token_at.value_or(now)),
                  in_seconds(now)};
}

std::vector<int> Watched::step_tokens() const {
  std::vector<int> tokens(steps.size());
  std::ranges::transform(steps, tokens.begin(), &StepRecord::tokens);
  return tokens;
}

std::vector<double> Watched::first_tokens_s() const {
  std::vector<double> times(requests.size());
  std::ranges::transform(requests, times.begin(), &Served::first_token_s);
  return times;
}

std::vector<double> Watched::ends_s() const {
  std::vector<double> times(requests.size());
  std::ranges::transform(requests, times.begin(), &Served::end_s);
  return times;
}

Finding finding_for(const Result& result, std::string_view symptom) {
  const auto found = std::ranges::find(result.diagnosis, symptom, &Finding::symptom);
  return found == result.diagnosis.end() ? Finding{} : *found;
}

}  // namespace moesim
