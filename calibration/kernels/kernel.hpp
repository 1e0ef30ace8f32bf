#pragma once

#include <variant>
#include <vector>

#include "calibration/kernels/portable/capacity.hpp"
#include "calibration/kernels/portable/permute.hpp"
#include "calibration/kernels/portable/pointwise.hpp"
#include "calibration/kernels/portable/products.hpp"
#include "calibration/kernels/portable/routing.hpp"

namespace moesim::kernels {

// One launch, with its arguments.
using Kernel = std::variant<Nothing, Copy, Gemm, BlockGemm, ExpertGemm, PagedAttention, MergeSplits,
                            SelectExperts, TokenHealth, ExpertHealth, LayerHealth, AugmentInput,
                            MakeOffers, AdmitOffers, SortByExpert, PlanTiles, GatherRows, Combine,
                            FillRandom, Activate, RmsNorm, Rotate, PickToken>;
using Kernels = std::vector<Kernel>;

}  // namespace moesim::kernels
