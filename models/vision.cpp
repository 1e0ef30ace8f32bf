#include "models/vision.hpp"

#include <algorithm>
#include <array>

#include "core/units.hpp"

namespace moesim {
namespace {

// A convolution without bias, then a norm with two parameters a channel, which reads its input
// twice. Each output sees `inputs` values; in a depthwise one they are all of its own channel.
ConvWork convolution(double inputs, double read_channels, double outputs, double pixels) {
  return {inputs * outputs + 2 * outputs, inputs * outputs * pixels,
          (read_channels + 4 * outputs) * pixels, 3};
}

ConvWork pointwise(double channels, double outputs, double pixels) {
  return convolution(channels, channels, outputs, pixels);
}

ConvWork blocks_with(const VisionModel& vision, int VisionBlock::*experts) {
  ConvWork work;
  for (const VisionBlock& block : vision.blocks) {
    work.add(router_work(block));
    work.add(shared_work(block));
    work.add(expert_work(block), block.*experts);
  }
  return work;
}

}  // namespace

void ConvWork::add(const ConvWork& other, double times) {
  parameters += other.parameters * times;
  macs += other.macs * times;
  values += other.values * times;
  kernels += other.kernels * times;
}

ConvWork router_work(const VisionBlock& block) {
  const int reduced = std::max(block.channels / 8, 8);
  const int pool = block.router == VisionRouter::kLocal ? 2 : 4;
  const bool pools =
      block.height > pool && (block.width > pool || block.router == VisionRouter::kLocal);
  const bool adaptive = block.router == VisionRouter::kAdaptive;
  const int pooled = (block.height / pool) * std::max(1, block.width / pool);
  const double pixels = adaptive ? 1 : (pools ? pooled : block.pixels());

  ConvWork work{.values = block.channels * block.pixels(), .kernels = 3};  // pool, softmax, top-k
  work.add(convolution(block.channels * (adaptive ? 1 : 9), block.channels, reduced, pixels));
  work.add(pointwise(reduced, block.experts, pixels));
  return work;
}

ConvWork expert_work(const VisionBlock& block) {
  const double pixels = block.pixels();
  if (block.expert == VisionExpert::kGhost) {
    const int half = ceil_div(block.output_channels, 2);
    ConvWork work = convolution(9.0 * block.channels, block.channels, half, pixels);
    work.add(convolution(9, half, half, pixels));
    return work;
  }
  const int inner = block.expansion * block.channels;
  ConvWork work = pointwise(block.channels, inner, pixels);
  if (block.expert != VisionExpert::kSimple) work.add(convolution(9, inner, inner, pixels));
  work.add(pointwise(inner, block.output_channels, pixels));
  return work;
}

ConvWork shared_work(const VisionBlock& block) {
  const int residual = block.channels == block.output_channels ? 1 : 0;
  ConvWork work = pointwise(block.channels, block.output_channels, block.pixels());
  work.add({.values = (block.top_k + 2 + residual) * block.output_channels * block.pixels(),
            .kernels = 1.0 + residual});
  return work;
}

ConvWork common_work(const VisionModel& vision) {
  ConvWork work = vision.backbone;
  for (const VisionBlock& block : vision.blocks) {
    work.add(router_work(block));
    work.add(shared_work(block));
  }
  return work;
}

ConvWork whole_blocks(const VisionModel& vision) {
  return blocks_with(vision, &VisionBlock::experts);
}
ConvWork active_blocks(const VisionModel& vision) {
  return blocks_with(vision, &VisionBlock::top_k);
}

void describe(Fields& fields, VisionBlock& block) {
  static constexpr std::array<Choice<VisionRouter>, 3> kRouters{{
      {"efficient", "A 3 x 3 convolution after a 4 x 4 pool", VisionRouter::kEfficient},
      {"local", "The same after a 2 x 2 pool", VisionRouter::kLocal},
      {"adaptive", "A 1 x 1 convolution after a global pool", VisionRouter::kAdaptive},
  }};
  static constexpr std::array<Choice<VisionExpert>, 4> kExperts{{
      {"simple", "Two 1 x 1 convolutions", VisionExpert::kSimple},
      {"inverted", "With a depthwise 3 x 3 between them", VisionExpert::kInverted},
      {"spatial", "The same layers as inverted", VisionExpert::kSpatial},
      {"ghost", "A full 3 x 3 to half the outputs, and a depthwise one for the rest",
       VisionExpert::kGhost},
  }};
  constexpr Range kSide{1, 8192};
  fields.integer(required("channels", "Of the input"), block.channels, kSide);
  if (fields.reading()) block.output_channels = block.channels;
  fields.integer({"output_channels", "Default: the input's, which adds a residual"},
                 block.output_channels, kSide);
  fields.integer(required("height", "Of the feature map"), block.height, kSide);
  fields.integer(required("width", "Of the feature map"), block.width, kSide);
  fields.check(std::max(block.channels, block.output_channels) * block.pixels() <= 5e8, "channels",
               "gives a feature map of over 500 million values; check the sizes");
  fields.integer({"experts", "Routed experts"}, block.experts, {1, 2048});
  fields.integer({"top_k", "Experts that an image chooses"}, block.top_k, {1, 2048});
  fields.check(block.top_k <= block.experts, "top_k", "must be at most experts");
  fields.choice({"router", "The kind of router"}, block.router, kRouters);
  fields.choice({"expert", "The kind of expert"}, block.expert, kExperts);
  const bool expands = block.expert != VisionExpert::kGhost;
  if (!fields.present("expansion", expands)) return;
  fields.check(expands, "expansion", "a ghost expert does not expand; remove it");
  fields.integer({"expansion", "An expert's inner channels / the input's"}, block.expansion,
                 {1, 64});
}

void describe(Fields& fields, ConvWork& work) {
  constexpr Range kCount{0, 1e15};
  fields.number({"parameters", "Its parameters, at 16 bits each"}, work.parameters, kCount);
  fields.number({"macs", "Multiply-adds for an image"}, work.macs, kCount);
  fields.number({"values", "Activations read and written for an image"}, work.values, kCount);
  fields.number({"kernels", "Launched for a batch"}, work.kernels, kCount);
}

void describe(Fields& fields, VisionModel& vision) {
  fields.number({"image_values", "Channels x height x width of an input"}, vision.image_values,
                {1, 1e10});
  fields.object({"backbone", "All that is outside the blocks"}, vision.backbone);
  fields.list(required("blocks", "The MoE blocks"), vision.blocks);
  fields.check(!vision.blocks.empty() && vision.blocks.size() <= 256, "blocks",
               "must have 1 to 256 entries");
}

}  // namespace moesim
