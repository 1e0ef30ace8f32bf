#include "sim/scenario/modality.hpp"

#include "sim/scenario/vision_scenario.hpp"

namespace moesim::detail {
namespace {

// A language model. Every setting and layout applies to it, so it refuses none.
class TextModality final : public Modality {
 public:
  void set_lengths(Workload& /*workload*/) const override {}
  void set_lengths(Request& /*request*/) const override {}
  std::optional<double> images_per_s(double /*requests_per_s*/) const override { return {}; }

  void check_settings(const Scenario& /*scenario*/) const override {}
  std::optional<LayoutProblem> layout_problem(const Pool& /*pool*/) const override { return {}; }
  void add_memory(const Scenario& scenario, const Model& model, const Pool& pool, int stage,
                  MemoryPlan& plan) const override {
    add_transformer_memory(scenario, model, pool, stage, plan);
  }

  std::vector<Experts> experts_by_layer(const Model& model) const override {
    return {static_cast<std::size_t>(model.moe_layers()), model.experts};
  }
  std::vector<Scenario> stack_scenarios(const Scenario& scenario) const override {
    return {scenario.model.moe_layers() > 0 ? 1U : 0U, scenario};
  }
  std::variant<ExpertShape, ConvWork> expert(const Model& stack, int slices) const override {
    return expert_shape(stack, slices);
  }
};

}  // namespace

const Modality& modality_of(const Model& model) {
  static const TextModality text;
  return model.vision ? image_modality() : text;
}

}  // namespace moesim::detail
