#include "calibration/kernels/layer.hpp"

#include <fmt/core.h>

#include "core/random.hpp"

namespace moesim::kernels {
namespace {

void require_runnable(const LayerShape& shape) {
  const Experts& experts = shape.experts;
  if (experts.count % shape.ep != 0 || experts.width % shape.tp != 0) {
    throw CannotMeasure(fmt::format("{} experts of width {} do not divide by ep {} and tp {}",
                                    experts.count, experts.width, shape.ep, shape.tp));
  }
  if (experts.groups > SelectExperts::kMaxGroups) {
    throw CannotMeasure(fmt::format("it has over {} expert groups", SelectExperts::kMaxGroups));
  }
  require_aligned(shape.hidden, "the hidden size");
  require_aligned(shape.width(), "a rank's expert width");
}

// A selection bias that changes some choices, and leaves the load much as the logits make it.
const float* small_bias(Workspace& space, int experts) {
  Rng rng(space.fresh_seed());
  std::vector<float> bias(experts);
  for (float& value : bias) value = static_cast<float>(0.01 * rng.uniform());
  return space.upload(bias);
}

// Chosen from the batch's size alone, as the counts are not known on the host.
int tile_rows_for(const LayerShape& shape, int tokens, int most) {
  const double mean_rows = 1.0 * tokens * shape.experts.top_k / shape.experts.count;
  if (tokens <= 16 || mean_rows <= 4) return 16;
  return least(mean_rows <= 64 ? 64 : 128, most);
}

}  // namespace

void require_aligned(int size, std::string_view what) {
  if (size % 16 != 0) throw CannotMeasure(fmt::format("{}, {}, is no multiple of 16", what, size));
}

float scale_for(int inputs) { return 1 / std::sqrt(static_cast<float>(inputs)); }

void extend(Stages& stages, const Stages& more) {
  stages.insert(stages.end(), more.begin(), more.end());
}

Routing::Routing(Workspace& space, const LayerShape& shape, int tokens) : space_(space) {
  require_runnable(shape);
  const Experts& experts = shape.experts;
  const int assignments = tokens * experts.top_k;
  const int depth =
      shape.capacity ? ranking_depth(*shape.capacity, experts.top_k, experts.count) : experts.top_k;
  input_ = space.random(Format::kBf16, tokens, shape.hidden);
  selection_ = {.logits = space.tensor(Format::kFloat, tokens, experts.count),
                .scores = space.tensor(Format::kFloat, tokens, experts.count),
                .sigmoid = experts.scoring == Scoring::kSigmoid,
                .renormalise = shape.renormalise,
                .temperature = shape.temperature,
                .bias = experts.selection_bias ? small_bias(space, experts.count) : nullptr,
                .groups = experts.groups,
                .groups_per_token = experts.groups_per_token,
                .top_k = experts.top_k,
                .depth = depth,
                .ranking = space.array<int>(std::int64_t{tokens} * depth),
                .gates = space.array<float>(assignments)};
  choose_.push_back(stage("top_k", selection_));
  int* choices = selection_.ranking;
  if (shape.capacity) {
    choices = space.array<int>(assignments);
    choose_.push_back(overflow_stage(space, selection_, *shape.capacity, shape.ep, choices));
  }
  sorted_ = {.choices = choices,
             .assignments = assignments,
             .buckets = shape.held(),
             .offsets = space.array<int>(shape.held() + 1),
             .order = space.array<int>(assignments),
             .row_of = space.array<int>(assignments)};
  choose_.push_back(stage("sort", sorted_));
}

Stages Routing::plain_router(int turn) {
  const Tensor& logits = selection_.logits;
  if (!plain_weights_)
    plain_weights_ = space_.rotation(Format::kBf16, logits.columns, input_.columns);
  return {
      stage("router", Gemm{input_, (*plain_weights_)[turn], logits, scale_for(input_.columns)})};
}

Stages Routing::augmented_router(int turn) {
  const Tensor& logits = selection_.logits;
  const int inputs = AugmentInput::kParts * input_.columns;
  if (!augmented_weights_) {
    augmented_weights_ = space_.rotation(Format::kBf16, logits.columns, inputs);
    Rng rng(space_.fresh_seed());
    std::vector<int> last_expert(input_.rows);
    for (int& expert : last_expert) expert = static_cast<int>(rng.below(logits.columns));
    augment_ = {input_, space_.random(Format::kBf16, logits.columns, input_.columns),
                space_.random(Format::kBf16, input_.rows, input_.columns),
                space_.upload(last_expert), space_.tensor(Format::kBf16, input_.rows, inputs)};
  }
  return {stage("augment", augment_),
          stage("router",
                Gemm{augment_.output, (*augmented_weights_)[turn], logits, scale_for(inputs)})};
}

void Routing::set_logits(const std::vector<float>& logits) {
  ensure(logits.size() * sizeof(float) == selection_.logits.bytes(), "one logit for each expert");
  space_.device().transfer(selection_.logits.data, logits.data(), selection_.logits.bytes());
}

Stage Routing::health() {
  const Tensor& logits = selection_.logits;
  return stage("router_health",
               Health{logits, selection_.ranking, selection_.depth, selection_.top_k,
                      space_.tensor(Format::kFloat, logits.rows, 2),
                      space_.tensor(Format::kFloat, logits.columns, 2),
                      space_.tensor(Format::kFloat, 1, 4)});
}

ExpertFfn::ExpertFfn(Workspace& space, const LayerShape& shape, const Routing& routing)
    : space_(space),
      shape_(shape),
      routing_(routing),
      offsets_(fetch(space.device(), routing.sorted().offsets, shape.held() + 1)) {
  const int tokens = routing.input().rows;
  routed_ = make_ffn(shape.held(), shape.width(), offsets_.back(), weights_read());
  const int tile_rows = tile_rows_for(shape, tokens, space.device().info().most_tile_rows);
  const int tiles =
      most_tiles(tokens * least(shape.experts.top_k, shape.held()), shape.held(), tile_rows);
  plan_ = {routing.sorted().offsets, shape.held(), tile_rows, space.array<Tile>(tiles), tiles};
  if (shape.format == Format::kFp8) quantised_ = space.tensor(shape.format, tokens, shape.hidden);
  output_ = space.tensor(Format::kBf16, tokens, shape.hidden);
}

int ExpertFfn::active_experts() const {
  int active = 0;
  for (int e = 0; e < shape_.held(); ++e) active += offsets_[e + 1] > offsets_[e] ? 1 : 0;
  return active;
}

Bytes ExpertFfn::weights_read() const {
  return Bytes{3.0 * active_experts() * shape_.hidden * shape_.width() * size_of(shape_.format)};
}

ExpertFfn::Ffn ExpertFfn::make_ffn(int experts, int width, int rows, Bytes touched) {
  return {space_.rotation(shape_.format, experts * 2 * width, shape_.hidden, touched),
          space_.rotation(shape_.format, experts * shape_.hidden, width, touched),
          space_.tensor(shape_.format, rows, width),
          space_.tensor(Format::kBf16, rows, shape_.hidden)};
}

Stages ExpertFfn::routed(ExpertMethod method, int turn) {
  if (method != ExpertMethod::kLibrary) return grouped(method, turn);
  return by_library(routed_, routing_.sorted().order, offsets_, turn);
}

Stages ExpertFfn::shared(int turn) {
  const int width = shape_.experts.shared_width / shape_.tp;
  const int tokens = routing_.input().rows;
  if (width == 0) return {};
  require_aligned(width, "a rank's shared expert width");
  const Bytes weights{3.0 * shape_.hidden * width * size_of(shape_.format)};
  if (shared_.output.data == nullptr) shared_ = make_ffn(1, width, tokens, weights);
  return by_library(shared_, nullptr, {0, tokens}, turn);
}

Stages ExpertFfn::by_library(Ffn& ffn, const int* order, const std::vector<int>& offsets,
                             int turn) {
  const bool gathers = order != nullptr || shape_.format != Format::kBf16;
  const int rows = offsets.back();
  const int width = ffn.inner.columns;
  if (ffn.gathered.data == nullptr) {
    ffn.gathered = gathers ? space_.tensor(shape_.format, rows, shape_.hidden) : routing_.input();
    ffn.gate_and_up = space_.tensor(Format::kBf16, rows, 2 * width);
  }
  const auto product = [&](const char* name, Tensor input, Tensor weights, Tensor output) {
    return stage(name,
                 ExpertGemm{.method = ExpertMethod::kLibrary,
                            .input = input,
                            .weights = weights,
                            .output = output,
                            .scale = scale_for(input.columns)},
                 offsets);
  };
  Stages stages;
  if (gathers) {
    stages.push_back(
        stage("permute", GatherRows{routing_.input(), ffn.gathered, order, shape_.experts.top_k}));
  }
  extend(stages, {product("gate_up", ffn.gathered, ffn.gate_up[turn], ffn.gate_and_up),
                  stage("activation", Activate{ffn.gate_and_up, ffn.inner}),
                  product("down", ffn.inner, ffn.down[turn], ffn.output)});
  return stages;
}

// The first product gathers its rows and applies the activation itself.
Stages ExpertFfn::grouped(ExpertMethod method, int turn) {
  Stages stages{stage("plan_tiles", plan_)};
  Tensor input = routing_.input();
  if (shape_.format == Format::kFp8) {
    stages.push_back(stage("quantise", GatherRows{input, quantised_}));
    input = quantised_;
  }
  const ExpertGemm down{.method = method,
                        .input = routed_.inner,
                        .weights = routed_.down[turn],
                        .output = routed_.output,
                        .scale = scale_for(shape_.width()),
                        .tiles = plan_.tiles,
                        .tile_count = plan_.tile_count,
                        .tile_rows = plan_.tile_rows};
  ExpertGemm gate_up = down;
  gate_up.input = input;
  gate_up.order = routing_.sorted().order;
  gate_up.top_k = shape_.experts.top_k;
  gate_up.weights = routed_.gate_up[turn];
  gate_up.gated = true;
  gate_up.output = routed_.inner;
  gate_up.scale = scale_for(shape_.hidden);
  extend(stages, {stage("gate_up", gate_up, offsets_), stage("down", down, offsets_)});
  return stages;
}

Stage ExpertFfn::combine(bool whole) const {
  return stage("combine",
               Combine{routed_.output, routing_.sorted().row_of, routing_.selection().gates,
                       shape_.experts.top_k, whole ? shared_.output : Tensor{},
                       whole ? routing_.input() : Tensor{}, output_});
}

}  // namespace moesim::kernels
