#include "hardware/kernel_times.hpp"

#include <cstdint>

#include "hardware/kernel_work.hpp"

namespace moesim {
namespace {

constexpr Bytes kActivation = bytes_of(Dtype::kBf16);

double padded_to_tiles(double rows) {
  return kTileRows * static_cast<double>(static_cast<std::int64_t>((rows - 1e-9) / kTileRows) + 1);
}

// Absorbed MLA has one latent head, whose values are a part of its keys.
bool absorbed(const AttentionShape& shape) {
  return shape.latent && shape.kv_heads == 1 && shape.qk_dim > 256;
}

double cached_values(const AttentionShape& shape) {
  return absorbed(shape) ? shape.qk_dim : shape.kv_heads * (shape.qk_dim + shape.value_dim);
}

Flops flops_per_score(const AttentionShape& shape) {
  return Flops{2.0 * (shape.qk_dim + shape.value_dim)};
}

// Without FP4 units, engines multiply MXFP4 weights by 16-bit activations.
WeightFormat format_on(const Gpu& gpu, WeightFormat format) {
  if (format.dtype == Dtype::kMxfp4 && gpu.fp4_tflops == 0) return {Dtype::kMxfp4};
  return kernel_format(format);
}

KernelFit in_engine(const Gpu& gpu, KernelFit fit, KernelKey key, const EngineCosts& costs) {
  const KernelScale scale = costs.scale_of(kind_of(key.family), key.format);
  for (double* term :
       {&fit.fixed_us, &fit.serial_ns, &fit.ramp_us, &fit.choice_us, &fit.scan_ns, &fit.held_ns}) {
    *term *= scale.fixed;
  }
  // A share is above 1 only where the peak is what a device's report measured.
  fit.bandwidth_share =
      std::min(std::max(1.0, fit.bandwidth_share), fit.bandwidth_share / scale.memory);
  for (double* term : {&fit.task_ns, &fit.head_ns, &fit.candidate_ns}) *term *= scale.memory;
  fit.peak_share = std::min(detail::most_peak_share(gpu, key), fit.peak_share / scale.compute);
  for (double* term : {&fit.input_passes, &fit.inner_passes, &fit.output_passes, &fit.query_ns}) {
    *term *= scale.compute;
  }
  return fit;
}

}  // namespace

KernelLoad gemm_load(const Matrix& matrix, double tokens) {
  const Flops row{2 * matrix.parameters()};
  return {.streamed = matrix.bytes(),
          .useful = tokens * row,
          .padding = (padded_to_tiles(tokens) - tokens) * row,
          .serial = static_cast<double>(matrix.inputs),
          .input = tokens * matrix.inputs * kActivation,
          .output = tokens * matrix.outputs * kActivation};
}

// Without a dispatch, the weighted sum passes over every choice of every token, held here or not.
// However narrow an expert is, each tile of its output is a task. A kernel chooses its tiles before
// it knows the routing, from the tokens and the experts that it holds.
KernelLoad expert_load(const ExpertShape& shape, bool dispatched, const ExpertWork& work) {
  const Flops row{2 * shape.parameters()};
  const double inner_trips = shape.matrices() / 3.0;  // a gate is a third of the inner traffic
  return {.streamed = work.experts * shape.bytes(),
          .useful = work.rows * row,
          .padding = std::max(0.0, work.tiles * kTileRows - work.rows) * row,
          .serial = static_cast<double>(shape.hidden + shape.width),
          .input = work.rows * shape.hidden * kActivation,
          .inner = work.rows * shape.width * inner_trips * kActivation,
          .output = (dispatched ? 0 : work.tokens) * shape.top_k * shape.hidden * kActivation,
          .tokens = work.tokens,
          .tasks = work.experts * shape.hidden / kTileRows,
          .held = dispatched ? 0 : work.held * shape.hidden,
          .expected_rows = work.held > 0 ? work.tokens * shape.top_k / work.held : 0};
}

// The query heads of one KV head are the rows of a tile.
KernelLoad decode_load(const AttentionShape& shape, double requests, double context) {
  constexpr double kSplitKeys = 1024;  // a longer context is split over thread blocks
  const double group = static_cast<double>(shape.heads) / shape.kv_heads;
  const double empty_rows = (padded_to_tiles(group) - group) * shape.kv_heads;
  return {.streamed = context * cached_values(shape) * bytes_of(shape.kv_dtype),
          .useful = context * shape.heads * flops_per_score(shape),
          .padding = context * empty_rows * flops_per_score(shape),
          .scores = context * (shape.heads + empty_rows),
          .serial = std::min(context / requests, kSplitKeys),
          .input = requests * shape.heads * shape.qk_dim * kActivation,
          .inner = requests * cached_values(shape) * kActivation,
          .tasks = requests * shape.kv_heads};
}

// Tiles on the diagonal are computed whole, which wastes about a tile of keys for each query.
KernelLoad prefill_load(const AttentionShape& shape, double tokens, double pairs) {
  constexpr double kQueryTile = 128;  // a shorter prompt takes a tile of its own
  return {.streamed = tokens * cached_values(shape) * bytes_of(shape.kv_dtype),
          .useful = pairs * shape.heads * flops_per_score(shape),
          .padding = tokens * kTileRows * shape.heads * flops_per_score(shape),
          .scores = pairs * shape.heads,
          .serial = pairs / tokens,
          .input = tokens * shape.heads * shape.qk_dim * kActivation,
          .inner = tokens * cached_values(shape) * kActivation,
          .tasks = tokens * shape.heads / std::min(2 * pairs / tokens, kQueryTile),
          .queries = tokens * shape.heads};
}

KernelKey decode_key(const AttentionShape& shape) {
  return {shape.latent ? KernelFamily::kDecodeMla : KernelFamily::kDecodeGqa,
          kernel_format({shape.kv_dtype})};
}

KernelKey prefill_key(const AttentionShape& shape) {
  const WeightFormat format = kernel_format({shape.kv_dtype});
  if (absorbed(shape)) return {KernelFamily::kPrefillAbsorbed, format};
  const bool expanded = shape.latent || shape.qk_dim != shape.value_dim;
  return {expanded ? KernelFamily::kPrefillMla : KernelFamily::kPrefillGqa, format};
}

Roofline::Roofline(const Gpu& gpu, KernelKey wanted, const KernelFit& fit)
    : fixed_s_(in_seconds(microseconds(fit.fixed_us))),
      exposed_(fit.exposed_share),
      padding_(fit.padding_share),
      softmax_flops_(fit.softmax_flops),
      s_per_streamed_(1 / (fit.bandwidth_share * gpu.memory_bandwidth().value)),
      s_per_flop_(1 / (fit.peak_share * detail::peak_for(gpu, wanted).value)),
      s_per_serial_(fit.serial_ns * 1e-9),
      s_per_input_(fit.input_passes / gpu.memory_bandwidth().value),
      s_per_inner_(fit.inner_passes / gpu.memory_bandwidth().value),
      s_per_output_(fit.output_passes / gpu.memory_bandwidth().value),
      s_per_task_(fit.task_ns * 1e-9),
      s_per_query_(fit.query_ns * 1e-9),
      ramp_s_(in_seconds(microseconds(fit.ramp_us))),
      ramp_slope_(fit.ramp_slope),
      cache_saving_(fit.cache_saving),
      tile_growth_(fit.tile_growth),
      growth_tokens_(fit.growth_tokens),
      s_per_head_(fit.head_ns * 1e-9),
      s_per_choice_(in_seconds(microseconds(fit.choice_us))),
      s_per_candidate_(fit.candidate_ns * 1e-9),
      s_per_scanned_(fit.scan_ns * 1e-9),
      s_per_held_(fit.held_ns * 1e-9),
      wide_tile_cost_(fit.wide_tile_cost),
      wide_tile_rows_(fit.wide_tile_rows) {}

// A smooth maximum: max + exposed * min^2 / max.
double Roofline::blend(double a, double b) const {
  const double most = std::max(a, b);
  const double least = std::min(a, b);
  return most + exposed_ * least * least / (most + 1e-30);
}

Seconds Roofline::operator()(const KernelLoad& load) const {
  const double flops =
      load.useful.value + padding_ * load.padding.value + softmax_flops_ * load.scores;
  const double widened = load.expected_rows > 0 ? wide_tile_cost_ * load.expected_rows /
                                                      (load.expected_rows + wide_tile_rows_)
                                                : 0;
  const double streamed = load.streamed.value * (1 + widened) - cache_saving_ * load.cached.value;
  const double busy = blend(streamed * s_per_streamed_, flops * s_per_flop_);
  const double loss = ramp_slope_ * busy;
  const double ramp = loss > 0 ? loss * ramp_s_ / (ramp_s_ + loss) : 0;
  const double growth =
      load.tokens > 0 ? tile_growth_ * load.tokens / (load.tokens + growth_tokens_) : 0;
  const double sparse = load.heads * s_per_head_ + load.choices * s_per_choice_ +
                        load.candidates * s_per_candidate_ + load.scanned * s_per_scanned_;
  return Seconds{fixed_s_ + blend(busy, load.serial * s_per_serial_ * (1 + growth)) + ramp +
                 load.tasks * s_per_task_ + load.queries * s_per_query_ +
                 load.input.value * s_per_input_ + load.inner.value * s_per_inner_ +
                 load.output.value * s_per_output_ + load.held * s_per_held_ + sparse};
}

KernelTimer::KernelTimer(const Gpu& gpu, const Profile& profile, KernelKey key, Dimension inputs,
                         Dimension outputs, Warnings& warnings)
    : fit_(find_fit(gpu, profile, key, warnings)),
      roofline_(gpu, key, in_engine(gpu, fit_, key, profile.engine_costs)) {
  if (fit_.correction && profile.engine_costs.kernel_corrections)
    correction_ = {*fit_.correction, inputs.value, outputs.value};
  check_extent(fit_.inputs, inputs.value, title(key), inputs.name, warnings);
  // A matrix wider than any measured, such as an output head, is more of the same side by side.
  if (key.family == KernelFamily::kGemm && outputs.value > fit_.outputs.max) return;
  check_extent(fit_.outputs, outputs.value, title(key), outputs.name, warnings);
}

void KernelTimer::check_tokens(double tokens, Warnings& warnings) const {
  if (tokens <= fit_.tokens.max) return;
  check_extent(fit_.tokens, tokens, title(fit_.key), "tokens", warnings);
}

GemmTimer::GemmTimer(const Gpu& gpu, const Profile& profile, const Matrix& matrix,
                     Warnings& warnings)
    : KernelTimer(gpu, profile, {KernelFamily::kGemm, format_on(gpu, matrix.format)},
                  {matrix.inputs, "inputs"}, {matrix.outputs, "outputs"}, warnings),
      matrix_(matrix) {}

Seconds GemmTimer::operator()(double tokens) const {
  return tokens > 0 ? roofline_(gemm_load(matrix_, tokens)) * correction_(tokens) : Seconds{};
}

ExpertTimer::ExpertTimer(const Gpu& gpu, const Profile& profile, const ExpertShape& shape,
                         bool dispatched, Warnings& warnings)
    : ExpertTimer(gpu, profile, shape,
                  dispatched ? KernelFamily::kGroupedExperts : KernelFamily::kExperts, warnings) {}

ExpertTimer::ExpertTimer(const Gpu& gpu, const Profile& profile, const ExpertShape& shape,
                         KernelFamily family, Warnings& warnings)
    : KernelTimer(gpu, profile, {family, format_on(gpu, shape.format)},
                  {shape.hidden, "hidden values"}, {shape.width, "columns"}, warnings),
      shape_(shape),
      dispatched_(family != KernelFamily::kExperts) {}

Seconds ExpertTimer::operator()(const ExpertWork& work) const {
  if (work.tokens <= 0 && work.rows <= 0) return {};
  return roofline_(expert_load(shape_, dispatched_, work)) * correction_(work.tokens);
}

DecodeAttentionTimer::DecodeAttentionTimer(const Gpu& gpu, const Profile& profile,
                                           const AttentionShape& shape, Warnings& warnings)
    : KernelTimer(gpu, profile, decode_key(shape), {shape.qk_dim, "values a head"},
                  {shape.heads, "heads"}, warnings),
      shape_(shape) {}

Seconds DecodeAttentionTimer::operator()(double requests, double context) const {
  return requests > 0 ? roofline_(decode_load(shape_, requests, context)) * correction_(requests)
                      : Seconds{};
}

PrefillAttentionTimer::PrefillAttentionTimer(const Gpu& gpu, const Profile& profile,
                                             const AttentionShape& shape, Warnings& warnings)
    : KernelTimer(gpu, profile, prefill_key(shape), {shape.qk_dim, "values a head"},
                  {shape.heads, "heads"}, warnings),
      shape_(shape) {}

Seconds PrefillAttentionTimer::operator()(double tokens, double pairs) const {
  return tokens > 0 ? roofline_(prefill_load(shape_, tokens, pairs)) * correction_(tokens)
                    : Seconds{};
}

}  // namespace moesim
