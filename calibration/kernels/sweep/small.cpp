#include "calibration/kernels/sweep/points.hpp"

namespace moesim::kernels {
namespace {

// Writes the rows of small_kernels.csv for one model and batch.
struct SmallKernels {
  Device& device;
  Recorder& recorder;
  const Subject& subject;
  int tokens;

  void add(const std::string& name, const Turn& turn, int copies, Demand demand) const {
    const std::string title = fmt::format("{} {}", name, subject.model.name);
    recorder.attempt(title, [&] {
      recorder.add({"small_kernels",
                    fmt::format("{} x{}", title, tokens),
                    {{"kernel", name},
                     {"model", subject.model.name},
                     {"tp", subject.tp},
                     {"ep", subject.ep},
                     {"tokens", tokens}},
                    check_and_time(device, turn, copies),
                    demand});
    });
  }

  // Its input stays in the cache, where the kernel before it would have left it.
  void add(const Stage& only, std::size_t bytes) const {
    add(only.name, [&](int /*turn*/) { return Stages{only}; }, 1, {Bytes(bytes)});
  }

  void add_product(const std::string& name, const Turn& turn, double parameters) const {
    const Bytes weights{parameters * size_of(Format::kBf16)};
    add(name, turn, copies_past_cache(device.info(), weights),
        {weights, Flops{2 * parameters * tokens}});
  }
};

}  // namespace

void measure_routing(Workspace& space, Recorder& recorder, const Subject& subject, int tokens,
                     ExpertMethod method) {
  const SmallKernels table{space.device(), recorder, subject, tokens};
  LayerShape shape = subject.layer(Format::kBf16);
  shape.capacity.emplace();
  Routing routing(space, shape, tokens);
  const double router = 1.0 * shape.hidden * shape.experts.count;
  table.add_product(
      "augmented_router", [&](int turn) { return routing.augmented_router(turn); },
      AugmentInput::kParts * router);
  table.add_product(
      "router", [&](int turn) { return routing.plain_router(turn); }, router);

  // From here on the logits are the router's own. Each kernel needs the one before it to be right.
  const auto choose = [&] {
    Stages stages = routing.plain_router(0);
    extend(stages, routing.choose());
    return stages;
  };
  verify(space.device(), choose());
  const std::size_t logits = routing.selection().logits.bytes();
  const std::size_t indices = sizeof(int) * routing.sorted().assignments;
  for (const Stage& step : routing.choose())
    table.add(step, step.name == "top_k" ? logits : 2 * indices);
  table.add(routing.health(), logits);

  ExpertFfn ffn(space, shape, routing);
  const double shared = 3.0 * shape.hidden * shape.experts.shared_width / shape.tp;
  if (shared > 0)
    table.add_product(
        "shared_expert", [&](int turn) { return ffn.shared(turn); }, shared);
  const auto layer = [&](int turn) {
    Stages stages = choose();
    extend(stages, ffn.routed(method, turn));
    extend(stages, ffn.shared(turn));
    stages.push_back(ffn.combine(true));
    return stages;
  };
  const double routed = 3.0 * shape.hidden * shape.width() * ffn.offsets().back();
  table.add("whole_layer", layer, ffn.copies(),
            {ffn.weights_read() + Bytes{(router + shared) * size_of(Format::kBf16)},
             Flops{2 * (routed + (router + shared) * tokens)}});
}

void measure_pointwise(Workspace& space, Recorder& recorder, const Subject& subject, int tokens) {
  constexpr int kMostSampled = 256;  // only a request's last token is sampled
  const SmallKernels table{space.device(), recorder, subject, tokens};
  const Model& model = subject.model;
  const auto bf16 = [&](int rows, int columns) {
    return space.random(Format::kBf16, rows, pieces(columns, Chunk::kValues) * Chunk::kValues);
  };
  const Tensor input = bf16(tokens, model.hidden);
  const Tensor quantised = space.tensor(Format::kFp8, tokens, input.columns);
  table.add(stage("rms_norm", RmsNorm{input, bf16(1, model.hidden), bf16(tokens, model.hidden)}),
            2 * input.bytes());
  table.add(stage("quantise", GatherRows{input, quantised}), input.bytes() + quantised.bytes());

  const Attention& attention = model.attention;
  const Tensor turns = bf16(tokens, attention.latent() ? attention.rope_dim : attention.head_dim);
  const Tensor heads = bf16(tokens, attention.heads / subject.tp * turns.columns);
  table.add(stage("rotary", Rotate{heads, turns, bf16(tokens, heads.columns)}), 2 * heads.bytes());
  if (tokens > kMostSampled) return;
  const Tensor logits = bf16(tokens, model.vocabulary);
  table.add(stage("sample", PickToken{logits, space.array<int>(tokens)}), logits.bytes());
}

}  // namespace moesim::kernels
