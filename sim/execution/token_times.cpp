#include "sim/execution/token_times.hpp"

#include <algorithm>

#include "sim/scenario/memory.hpp"

namespace moesim {
namespace {

constexpr int kTabulatedRows = 1 << 14;
constexpr Bytes kHiddenValue{2};

// Besides the GEMMs, attention, the experts and what quantises a GEMM's input.
int small_kernels_of(const Model& model, Layer layer) {
  const Attention& attention = model.attention;
  int kernels = 4;  // two norms with their residuals, the rotary embedding and the cache write
  if (layer.reach == Reach::kLinear || attention.latent()) {
    kernels += 4;  // a convolution, gates and a recurrence; or two norms and two absorptions
  } else if (attention.qk_norm == QkNorm::kPerHead) {
    kernels += 2;
  } else if (attention.qk_norm == QkNorm::kAllHeads) {
    kernels += 8;  // for queries and for keys: a cast, a variance, joining the shards', and scaling
  }
  if (!layer.moe) return kernels + 1;                         // the activation
  return kernels + (model.experts.shared_width > 0 ? 2 : 0);  // the same, and adding its output
}

// An MoE layer's own besides its two GEMMs: top-k, sorting, the activation and the sum.
constexpr int kExpertKernels = 4;

// A GEMM whose input must first be quantised takes two.
int launches_of(WeightFormat format) {
  return format.dtype == Dtype::kFp8 || format.dtype == Dtype::kNvfp4 ? 2 : 1;
}

}  // namespace

TokenTimes::TokenTimes(const StageSite& site, Warnings& warnings)
    : site_(site),
      tensor_group_(site.collectives(site.pool->tp)),
      stage_(site.collectives(site.pool->stage_gpus())) {
  const Model& model = *site.model;
  const Pool& pool = *site.pool;
  const int layers = static_cast<int>(model.layers.size());
  const int moe_layers = model.moe_layers();
  const int linear_layers = model.layers_with(Reach::kLinear);
  add_gemms(attention_projections(model, Reach::kFull, pool.tp), layers - linear_layers,
            &Row::projections, warnings);
  if (linear_layers > 0) {
    add_gemms(attention_projections(model, Reach::kLinear, pool.tp), linear_layers,
              &Row::projections, warnings);
  }
  add_gemms(ffn_matrices(model, model.dense_width, pool.tp), layers - moe_layers, &Row::dense,
            warnings);
  add_gemms(ffn_matrices(model, model.experts.shared_width, pool.tp), moe_layers, &Row::shared,
            warnings);
  if (site.scenario->deployment.router.location == RouterLocation::kExpertGpus) {
    add_gemms({served_router(*site.scenario, model)}, moe_layers, &Row::router, warnings);
  }
  add_gemms({output_head(model, pool.tp)}, 1, &Row::head, warnings);
  for (const Layer layer : model.layers) small_kernels_ += small_kernels_of(model, layer);
  kernels_ += small_kernels_ + layers * (pool.stage_gpus() > 1 ? 3 : 1) +
              moe_layers * (kExpertKernels + 2 * launches_of(model.precision.experts));

  if (pool.tp > 1) tensor_group_.check(Collective::kAllReduce, warnings);
  if (pool.dp > 1 && moe_layers > 0 && !pool.exchanges_tokens()) {
    stage_.check(Collective::kAllGather, warnings);
    stage_.check(Collective::kReduceScatter, warnings);
  }
}

void TokenTimes::add_gemms(const std::vector<Matrix>& matrices, int layers, Seconds Row::*part,
                           Warnings& warnings) {
  if (layers == 0) return;
  for (const Matrix& matrix : matrices) {
    gemms_.push_back({{site_.gpu(), *site_.profile, matrix, warnings}, layers, part});
    kernels_ += layers * launches_of(matrix.format);
  }
}

TokenTimes::Row TokenTimes::work_out(int tokens) {
  Row row;
  if (tokens == 0) return row;
  const EngineCosts& costs = site_.costs();
  const Model& model = *site_.model;
  for (const Gemm& gemm : gemms_) row.*gemm.part += gemm.timer(tokens) * gemm.layers;
  const Bytes states =
      kHiddenValue * model.hidden * tokens * static_cast<double>(model.layers.size());
  row.dense += microseconds(small_kernels_ * costs.small_kernel_us) +
               states * costs.activation_passes / site_.gpu().memory_bandwidth();
  if (site_.scenario->deployment.router.location != RouterLocation::kExpertGpus) {
    row.router = remote_router(tokens) * model.moe_layers();
  }
  add_collectives(tokens, row);
  if (tokens < kTabulatedRows) {
    table_.resize(std::max<std::size_t>(table_.size(), tokens + 1));
    table_[tokens] = row;
  }
  return row;
}

// Attention and a dense FFN each end in an all-reduce over the rank's GPUs. So does an MoE layer,
// unless data-parallel ranks gather each other's tokens for it. Before an exchange the all-reduce
// is split in two: a reduce-scatter before the experts, and an all-gather after them.
void TokenTimes::add_collectives(int tokens, Row& row) const {
  const Pool& pool = *site_.pool;
  const Model& model = *site_.model;
  const Bytes states = kHiddenValue * model.hidden * tokens;
  const int moe_layers = model.moe_layers();
  const bool gathers = pool.dp > 1 && !pool.exchanges_tokens();
  const int reductions = 2 * static_cast<int>(model.layers.size()) -
                         (pool.exchanges_tokens() || gathers ? moe_layers : 0);
  const EngineCosts& costs = site_.costs();
  const Seconds reduction = costs.collective(tensor_group_.all_reduce(states));
  row.collectives = reduction * reductions;
  row.sent.add(ring_bytes(tensor_group_, states), 2 * reductions);
  if (!gathers && !pool.exchanges_tokens()) row.moe_reductions = reduction * moe_layers;
  if (model.attention.qk_norm == QkNorm::kAllHeads) {  // the shards sum two FP32 variances a token
    row.collectives += costs.collective(tensor_group_.all_reduce(Bytes{8.0 * tokens})) *
                       static_cast<double>(model.layers.size());
  }
}

TokenTimes::Gathering TokenTimes::gathering(int tokens) {
  const Pool& pool = *site_.pool;
  if (pool.dp == 1 || pool.exchanges_tokens()) return {};
  const bool tabulated = tokens < kTabulatedRows;
  if (tabulated && tokens >= std::ssize(gatherings_)) gatherings_.resize(tokens + 1);
  if (tabulated && gatherings_[tokens].time > Seconds{}) return gatherings_[tokens];
  const Bytes all = kHiddenValue * site_.model->hidden * tokens;
  const int moe_layers = site_.model->moe_layers();
  Gathering gathering{gather_and_scatter(stage_, site_.costs(), all) * moe_layers};
  gathering.sent.add(ring_bytes(stage_, all), 2 * moe_layers);
  if (tabulated) gatherings_[tokens] = gathering;
  return gathering;
}

// In each layer the hidden states cross PCIe, one device routes for all the node's ranks, and the
// choices come back. Each crossing takes a kernel launch.
Seconds TokenTimes::remote_router(int tokens) const {
  const RouterSettings& router = site_.scenario->deployment.router;
  const Node& node = site_.scenario->node_of(*site_.pool);
  const Matrix matrix = served_router(*site_.scenario, *site_.model);
  const double ranks = std::clamp(node.gpus / site_.pool->tp, 1, site_.pool->dp);
  const double senders = router.location == RouterLocation::kOwnGpu ? ranks : 1;  // into one link
  const Seconds transfer =
      kHiddenValue * site_.model->hidden * tokens * senders / gb_per_s(node.pcie_gb_per_s);
  const Seconds work =
      std::max(matrix.bytes() / gb_per_s(router.memory_gb_per_s),
               Flops{2 * matrix.parameters() * tokens * ranks} / tflops(router.tflops));
  return 2 * microseconds(node.pcie_latency_us + site_.costs().eager_kernel_us) + transfer + work;
}

void TokenTimes::check_tokens(int tokens, Warnings& warnings) const {
  for (const Gemm& gemm : gemms_) gemm.timer.check_tokens(tokens, warnings);
}

}  // namespace moesim
