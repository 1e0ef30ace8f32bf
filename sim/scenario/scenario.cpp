#include "sim/scenario/scenario.hpp"

#include <fmt/core.h>
#include "sim/scenario/modality.hpp"

namespace moesim {

Cluster Scenario::measured_cluster(const Pool& pool) const {
  const KvOffload offload = deployment.kv_offload.value_or(KvOffload{});
  const KvStorage storage{offload.host_gb, offload.ssd_gb, offload.store_gb,
                          offload.store_gb_per_s};
  return as_measured({node_of(pool), cluster.nodes, cluster.fabric, storage}, node_scales_of(pool));
}

void Scenario::fail(std::string_view key, std::string_view problem) const {
  Place{source, std::string(key)}.fail(problem);
}

void Scenario::require(bool holds, std::string_view key, std::string_view problem) const {
  if (!holds) fail(key, problem);
}

void describe(Fields& fields, Scenario& scenario) {
  static constexpr std::array<Choice<Fidelity>, 2> kFidelities{{
      {"fast", "Route a sample of steps and layers, and draw the rest from it", Fidelity::kFast},
      {"exact", "Route every token through every layer", Fidelity::kExact},
  }};
  int version = kFormatVersion;
  fields.integer({"format_version", "The version of this format"}, version, {1, 1e9});
  fields.check(version <= kFormatVersion, "format_version", "is from a newer moesim; upgrade");
  if (fields.reading()) scenario.source = fields.place().file;

  fields.text({"name", "Shown in reports. Default: the model and hardware"}, scenario.name);
  fields.integer({"seed", "The same seed gives the same result"}, scenario.seed, {0, 9e15});
  fields.choice({"fidelity", "How routing is simulated"}, scenario.fidelity, kFidelities);
  fields.object(required("model", "A catalog name, a Hugging Face config.json or its folder"),
                scenario.model, model_catalog().expander());
  fields.object(required("cluster", R"(The hardware, such as {"node": "hgx-h100", "nodes": 1})"),
                scenario.cluster);
  fields.object({"deployment", "The engine, and how the model is laid over the GPUs"},
                scenario.deployment);
  fields.object({"routing", "How tokens choose experts"}, scenario.routing, expand_routing);
  fields.object({"placement", "Where the experts are"}, scenario.placement, expand_placement);
  fields.object(
      {"capacity", "A limit on each expert's work in a step. Default: nothing is dropped"},
      scenario.capacity);
  fields.object({"controls", "Measures against overload"}, scenario.controls);
  fields.object({"faults", "Failures and slowdowns"}, scenario.faults);
  if (fields.reading()) detail::modality_of(scenario.model).set_lengths(scenario.workload);
  fields.object(required("workload", R"(The traffic, such as {"trace": "requests.csv"})"),
                scenario.workload);
  fields.object({"slo", "Limits that the result is checked against"}, scenario.slo);
  fields.object({"cost", "Prices. Default: owned, at catalog prices"}, scenario.cost);
  fields.object(
      {"planning",
       "Read only by compare, plan and frontier: what to search, budgets and other prices"},
      scenario.planning, expand_planning);
  if (fields.present("carried_over", !scenario.carried_over.empty())) {
    fields.texts({"carried_over",
                  "Set by moesim: keys that were given before the GPU or the engine was changed"},
                 scenario.carried_over);
  }
}

Model served_model(const Scenario& scenario) {
  const Deployment& deployment = scenario.deployment;
  Model model = deployment.weight_dtype
                    ? with_weight_dtype(scenario.model, *deployment.weight_dtype)
                    : scenario.model;
  model.precision.kv = deployment.kv_dtype.value_or(model.precision.kv);
  // With FP4 units, engines quantise what meets MXFP4 experts: to 8 bits, or for AMD's own
  // conversions of other checkpoints to 4. Their Marlin kernel serves the RTX cards.
  const Gpu& gpu = scenario.cluster.node.gpu;
  WeightFormat& experts = model.precision.experts;
  if (experts.dtype == Dtype::kMxfp4 && experts.activation_bits == 0 && gpu.fp4_tflops > 0 &&
      gpu.architecture != "blackwell-sm120") {
    const bool converted = scenario.model.precision.experts.dtype != Dtype::kMxfp4;
    experts.activation_bits = gpu.from_amd() && converted ? 4 : 8;
  }
  return model;
}

}  // namespace moesim
