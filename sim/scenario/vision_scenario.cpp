#include "sim/scenario/vision_scenario.hpp"

#include <algorithm>

#include "core/random.hpp"
#include "sim/scenario/modality.hpp"

namespace moesim {
namespace {

// An image is a request of one token, and each block an ExpertStack of one layer.
class ImageModality final : public detail::Modality {
 public:
  void set_lengths(Workload& workload) const override {
    workload.input_tokens = workload.output_tokens = Length::fixed(1);
  }
  void set_lengths(Request& request) const override {
    request.input_tokens = request.output_tokens = 1;
  }
  std::optional<double> images_per_s(double requests_per_s) const override {
    return requests_per_s;
  }

  void check_settings(const Scenario& scenario) const override { refuse_text_settings(scenario); }
  std::optional<LayoutProblem> layout_problem(const Pool& pool) const override {
    if (pool.slices() == 1 && pool.pp == 1) return {};
    return LayoutProblem{"ep",
                         "a vision model's experts and layers are not cut; make it equal to dp"};
  }
  void add_memory(const Scenario& scenario, const Model& model, const Pool& pool, int /*stage*/,
                  MemoryPlan& plan) const override {
    add_vision_memory(scenario, vision_of(model), pool, plan);
  }

  std::vector<Experts> experts_by_layer(const Model& model) const override {
    std::vector<Experts> layers;
    layers.reserve(model.layers.size());
    for (const VisionBlock& block : vision_of(model).blocks) {
      layers.push_back({block.experts, block.top_k});
    }
    return layers;
  }
  std::vector<Scenario> stack_scenarios(const Scenario& scenario) const override {
    return block_scenarios(scenario);
  }
  std::variant<ExpertShape, ConvWork> expert(const Model& stack, int /*slices*/) const override {
    return expert_work(vision_of(stack).blocks.front());
  }

 private:
  static const VisionModel& vision_of(const Model& model) {
    if (!model.vision) invariant_broken("a language model is taken for a vision model");
    return *model.vision;
  }
};

}  // namespace

const detail::Modality& detail::image_modality() {
  static const ImageModality images;
  return images;
}

void refuse_text_settings(const Scenario& scenario) {
  const auto refuse = [&](bool given, std::string_view key) {
    scenario.require(
        !given, key,
        "does not apply to a vision model, which takes an image in one pass; remove it");
  };
  const Deployment& deployment = scenario.deployment;
  const Controls& controls = scenario.controls;
  const PlacementSettings& placement = scenario.placement;
  const auto one = [](const Length& length) {
    return length.kind == Length::Kind::kFixed && length.parameters[0] == 1;
  };
  for (const RequestClass& group : scenario.workload.all_classes()) {
    refuse(!one(group.input_tokens), "workload.input_tokens");
    refuse(!one(group.output_tokens), "workload.output_tokens");
    refuse(group.system_prompt_tokens > 0, "workload.system_prompt_tokens");
    refuse(group.conversation.has_value(), "workload.conversation");
  }
  refuse(deployment.prefill.has_value(), "deployment.prefill");
  refuse(deployment.phase != Phase::kBoth, "deployment.phase");
  refuse(deployment.speculative.has_value(), "deployment.speculative");
  refuse(deployment.pool.tp > 1, "deployment.tp");
  refuse(deployment.pool.pp > 1, "deployment.pp");
  refuse(deployment.pool.dual_batch_overlap, "deployment.dual_batch_overlap");
  refuse(deployment.weight_dtype.value_or(Dtype::kBf16) != Dtype::kBf16, "deployment.weight_dtype");
  refuse(deployment.kv_dtype.value_or(Dtype::kBf16) != Dtype::kBf16, "deployment.kv_dtype");
  refuse(deployment.kv_cache != KvCache::kShared, "deployment.kv_cache");
  refuse(deployment.router.location != RouterLocation::kExpertGpus ||
             deployment.router.head != RouterHead::kLinear,
         "deployment.router");
  refuse(controls.pinning || controls.dynamic_temperature || controls.route_cache ||
             controls.spare_capacity_fill,
         "controls");
  refuse(scenario.routing.narrowing.has_value(), "routing.narrowing");
  refuse(!scenario.routing.file.empty(), "routing.file");
  refuse(!placement.file.empty() || !placement.counts.empty() || placement.fp8_experts ||
             placement.residency,
         "placement");
}

std::vector<Scenario> block_scenarios(const Scenario& scenario) {
  std::vector<Scenario> all;
  if (!scenario.model.vision) return all;
  for (const VisionBlock& block : scenario.model.vision->blocks) {
    Scenario& own = all.emplace_back(scenario);
    own.model = vision_model(scenario.model.name, {.blocks = {block}});
    own.seed = static_cast<std::int64_t>(hash_pair(scenario.seed, all.size()) >> 12);
  }
  return all;
}

// An image's widest moment is inside its experts, beside the block's input and output.
void add_vision_memory(const Scenario& scenario, const VisionModel& vision, const Pool& pool,
                       MemoryPlan& plan) {
  const Bytes value = bytes_of(Dtype::kBf16);
  double parameters = common_work(vision).parameters;
  double widest = 0;
  for (const VisionBlock& block : vision.blocks) {
    const int held = ceil_div(block.experts + scenario.placement.redundant_experts, pool.ep);
    parameters += held * expert_work(block).parameters;
    widest =
        std::max(widest, block.pixels() * (block.channels * (1 + block.top_k * block.expansion) +
                                           block.output_channels * (1 + block.top_k)));
  }
  plan.weights = value * parameters;
  plan.activations = value * widest * std::min(pool.max_batch_requests, pool.max_batch_tokens);
  plan.footprint = {.fixed = value * vision.image_values};
}

}  // namespace moesim
