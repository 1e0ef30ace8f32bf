#pragma once

#include <span>

#include "calibration/kernels/workspace.hpp"
#include "sim/experts/overflow.hpp"

namespace moesim::kernels {

// Kernels that do one thing, and the means to tell whether they did.
struct Stage {
  std::string name;
  Kernels kernels;
  std::vector<Tensor> outputs;
  // |output - reference| / |reference| on sampled rows. The reference is worked out in double
  // precision from the inputs that the device holds. A wrong index is an infinite error.
  std::function<double(Device&)> error;
  double tolerance = 0;
};

using Stages = std::vector<Stage>;

class CheckFailed : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Poisons each stage's outputs, runs it and checks it. Gives the largest error, or throws.
double verify(Device& device, const Stages& stages);
Kernels kernels_of(const Stages& stages);

Stage stage(std::string name, const Copy& call);
Stage stage(std::string name, const Gemm& call);
Stage stage(std::string name, const BlockGemm& call);
Stage stage(std::string name, const PagedAttention& call);
Stage stage(std::string name, const SelectExperts& call);
Stage stage(std::string name, const Health& call);
Stage stage(std::string name, const AugmentInput& call);
Stage stage(std::string name, const SortByExpert& call);
Stage stage(std::string name, const PlanTiles& call);
Stage stage(std::string name, const GatherRows& call);
Stage stage(std::string name, const Combine& call);
Stage stage(std::string name, const Activate& call);
Stage stage(std::string name, const RmsNorm& call);
Stage stage(std::string name, const Rotate& call);
Stage stage(std::string name, const PickToken& call);
// `offsets`: each expert's first row, then the number of rows.
Stage stage(std::string name, const ExpertGemm& call, const std::vector<int>& offsets);

// Fills `choices`, by assignment, and must decide exactly as the simulator does. With the scope
// "gpu" the experts are spread evenly over `gpus`.
Stage overflow_stage(Workspace& space, const SelectExperts& selection, const Capacity& capacity,
                     int gpus, int* choices);
// How far down a token's ranking the overflow can go.
int ranking_depth(const Capacity& capacity, int top_k, int experts);

}  // namespace moesim::kernels
