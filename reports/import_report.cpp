#include "reports/import_report.hpp"

#include <fmt/core.h>

#include "core/shell.hpp"
#include "sim/scenario/launch_rules.hpp"

namespace moesim::detail {

std::string import_text(const Imported& imported, const Path& out) {
  const Scenario& scenario = imported.scenario;
  const Deployment& deployment = scenario.deployment;
  const Model model = served_model(scenario);
  std::string text = fmt::format("Wrote {}: {} in {} on {} x {}, with {} {}.\n", out.string(),
                                 model.name, name_of(kDtypes, weight_dtype(model)),
                                 scenario.cluster.nodes, scenario.cluster.node.name,
                                 name_of(kEngines, deployment.engine), deployment.engine_version);
  for (const auto& each : pools_of(deployment)) {
    const Pool& pool = *each.pool;
    text += fmt::format(
        "  {:<9}{} x tp {}, dp {}, ep {}, pp {}; for each rank {} tokens a step, {} requests and "
        "KV of {} tokens\n",
        each.role == Role::kDecode ? "decode" : each.name, pool.replicas, pool.tp, pool.dp, pool.ep,
        pool.pp, pool.max_batch_tokens, pool.max_batch_requests,
        kv_capacity_tokens({scenario, pool}, plan_memory(scenario, model, pool)));
  }
  return text + fmt::format(
                    "Next, to simulate it, and to see which benchmarks would calibrate it:\n  "
                    "moesim run {0}\n  moesim fit --scenario {0}\n",
                    shell_word(out.string()));
}

std::string import_json(Imported imported, Path out) {
  return fields_text([&](Fields& fields) {
    fields.path({"scenario", "The file written"}, out);
    fields.texts({"unsimulated", "Settings that may affect speed"}, imported.unsimulated);
    fields.texts({"warnings", "What was assumed, and what to doubt"}, imported.warnings);
  });
}

}  // namespace moesim::detail
