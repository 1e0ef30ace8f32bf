// The shape of a vision model with MoE blocks, and the work of its convolutions.
#pragma once

#include <vector>

#include "core/fields.hpp"

namespace moesim {

enum class VisionRouter { kEfficient, kLocal, kAdaptive };
enum class VisionExpert { kSimple, kInverted, kSpatial, kGhost };

// YOLO-Master's modular block: shared(x) + the weighted sum of the chosen experts + x. It routes a
// whole image.
struct VisionBlock {
  int channels = 0;
  int output_channels = 0;  // the residual is added only where these equal `channels`
  int height = 0;
  int width = 0;
  int experts = 4;
  int top_k = 2;
  int expansion = 2;
  VisionRouter router = VisionRouter::kEfficient;
  VisionExpert expert = VisionExpert::kSimple;

  double pixels() const { return 1.0 * height * width; }
};

// Some convolutions with their norms and activations, on one image.
struct ConvWork {
  double parameters = 0;
  double macs = 0;    // of the convolutions
  double values = 0;  // activations read and written
  double kernels = 0;

  void add(const ConvWork& other, double times = 1);
};

struct VisionModel {
  double image_values = 3 * 640 * 640;
  ConvWork backbone;  // all that is outside the blocks
  std::vector<VisionBlock> blocks;
};

void describe(Fields& fields, VisionModel& vision);

ConvWork router_work(const VisionBlock& block);
ConvWork expert_work(const VisionBlock& block);
// The shared expert, the weighted sum and the residual.
ConvWork shared_work(const VisionBlock& block);

// All but the routed experts: the backbone, the routers and the shared experts.
ConvWork common_work(const VisionModel& vision);
// All the blocks, with every expert or with only those that an image chooses.
ConvWork whole_blocks(const VisionModel& vision);
ConvWork active_blocks(const VisionModel& vision);

}  // namespace moesim
