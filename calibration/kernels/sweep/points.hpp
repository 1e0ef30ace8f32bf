#pragma once

#include "calibration/kernels/sweep/plan.hpp"
#include "calibration/kernels/sweep/recorder.hpp"
#include "models/operators.hpp"

namespace moesim::kernels {

// Each of these measures one point of the sweep, in a workspace of its own.

enum class Load { kBalanced, kSkewed };

// Sets logits of that kind and runs the selection. The first rank gets at least one row.
void route(Workspace& space, Routing& routing, const LayerShape& shape, Load load);

// Every method is timed. All but the fastest are flagged, so that `moesim fit` leaves them out.
void measure_experts(Workspace& space, Recorder& recorder, const Subject& subject, Format format,
                     Load load, int tokens, const std::vector<ExpertMethod>& methods);
// The router's kernels one by one, and then the whole layer.
void measure_routing(Workspace& space, Recorder& recorder, const Subject& subject, int tokens,
                     ExpertMethod method);
void measure_pointwise(Workspace& space, Recorder& recorder, const Subject& subject, int tokens);
void measure_gemm(Workspace& space, Recorder& recorder, const Matrix& matrix, Format format,
                  int tokens);
void measure_block_gemm(Workspace& space, Recorder& recorder, const Matrix& matrix,
                        BlockFormat format, int tokens);
void measure_attention(Workspace& space, Recorder& recorder, const AttentionShape& shape,
                       int requests, int length);

// Writes device.csv, and sets the recorder's ceilings.
void measure_device(Device& device, Recorder& recorder, const SweepPlan& plan);
void measure_links(Device& device, Recorder& recorder);

// Random operands for `matrix`, whose weights are those given.
BlockGemm make_block_gemm(Workspace& space, BlockFormat format, const Matrix& matrix, int tokens,
                          const Tensor& weights);
// The bytes in a row of that many values.
int row_bytes(BlockFormat format, int values);

// Random queries and a cache whose pages are in random order.
PagedAttention make_attention(Workspace& space, const AttentionShape& shape, int requests,
                              int length);

}  // namespace moesim::kernels
