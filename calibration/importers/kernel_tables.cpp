#include <fmt/core.h>

#include <algorithm>

#include "calibration/importers/readers.hpp"

namespace moesim {

WeightFormat detail::format_in(const CsvReader& table, std::string_view column) {
  std::string_view name = table.text(column);
  if (name.starts_with("w4a16_")) name.remove_prefix(6);
  if (name == "fp16") return {Dtype::kBf16};
  std::string names = "fp16";
  for (const auto& format : kKernelFormats) {
    if (format.name == name) return format.value;
    names += fmt::format(", {}", format.name);
  }
  table.fail(column, "must be one of " + names);
}

namespace {

using detail::format_in;

KernelSample expert_sample(const CsvReader& table, Sample sample) {
  const ExpertShape shape{
      table.integer("hidden", kDimension),
      ceil_div(table.integer("inter", kDimension), table.integer("tp", kDimension)),
      table.integer("experts", kDimension), table.integer("topk", kDimension),
      format_in(table, "dtype")};
  const ExpertWork work{count_in(table, "tokens"), table.number("rank_rows", {}),
                        table.number("active_experts", {}), table.number("tiles64", {}),
                        1.0 * shape.experts / table.integer("ep", kDimension)};
  const std::string_view scope = table.text("scope");
  const bool grouped = scope != "layer";
  KernelLoad load = expert_load(shape, grouped, work);
  if (scope.starts_with("gemms")) load.inner = {};  // the activation between them is not timed
  sample.size = work.tokens;
  sample.shape = fmt::format("{} experts of {} x {}, top-{}, ep {}", shape.experts, shape.hidden,
                             shape.width, shape.top_k, table.integer("ep", kDimension));
  return {sample,
          {grouped ? KernelFamily::kGroupedExperts : KernelFamily::kExperts, shape.format},
          load,
          shape.hidden,
          shape.width,
          grouped ? "" : std::string(table.text("routing")),
          std::string(table.optional_text("kernel"))};
}

// Blackwell's grouped kernels were timed only inside whole layers: DeepGEMM's for FP8, and
// CUTLASS's for NVFP4. The fit gives the weighted sum a term of its own, which a dispatched call
// leaves out.
bool times_grouped_kernels(const KernelSample& layer) {
  return layer.key.family == KernelFamily::kExperts &&
         (layer.library == "deepgemm" ||
          (layer.library == "cutlass" && layer.key.format.dtype == Dtype::kNvfp4));
}

KernelSample gemm_sample(const CsvReader& table, Sample sample) {
  const Matrix matrix{table.integer("k", kDimension), table.integer("n", kDimension),
                      format_in(table, "dtype")};
  sample.size = count_in(table, "m");
  sample.shape = fmt::format("{} x {}", matrix.inputs, matrix.outputs);
  return {sample,
          {KernelFamily::kGemm, matrix.format},
          gemm_load(matrix, sample.size),
          matrix.inputs,
          matrix.outputs};
}

struct AttentionRow {
  Sample sample;
  AttentionShape shape;
  double batch = 0;
  double length = 0;
  double reach = 0;  // keys that the last query sees
};

AttentionRow attention_row(const CsvReader& table, Sample sample) {
  const AttentionShape shape{
      table.text("kind").starts_with("mla"), table.integer("q_heads", kDimension),
      table.integer("kv_heads", kDimension), table.integer("qk_dim", kDimension),
      table.integer("v_dim", kDimension),    format_in(table, "kv_dtype").dtype};
  const double length = count_in(table, "seq");
  const int window = table.optional_integer("window").value_or(0);
  sample.shape = fmt::format("{} heads of {}, {} KV heads, window {}", shape.heads, shape.qk_dim,
                             shape.kv_heads, window);
  return {sample, shape, count_in(table, "batch"), length,
          window > 0 ? std::min<double>(window, length) : length};
}

KernelSample decode_sample(AttentionRow row) {
  row.sample.size = row.batch;
  return {row.sample, decode_key(row.shape),
          decode_load(row.shape, row.batch, row.batch * row.reach), row.shape.qk_dim,
          row.shape.heads};
}

KernelSample prefill_sample(AttentionRow row) {
  const double pairs = row.reach * (row.reach + 1) / 2 + (row.length - row.reach) * row.reach;
  row.sample.size = row.batch * row.length;
  return {row.sample, prefill_key(row.shape),
          prefill_load(row.shape, row.sample.size, row.batch * pairs), row.shape.qk_dim,
          row.shape.heads};
}

// The two tables have the same columns. A GPU decodes far faster than it could prefill, so without
// a telling file name the arithmetic that a prefill would have needed decides.
bool holds_prefill(const Path& file, const std::vector<AttentionRow>& rows) {
  const std::string name = folded(file.filename().string());
  if (name.find("prefill") != std::string::npos) return true;
  if (name.find("decode") != std::string::npos) return false;
  constexpr FlopRate kBeyondAnyGpu = tflops(10'000);
  return std::none_of(rows.begin(), rows.end(), [&](const AttentionRow& row) {
    return prefill_sample(row).load.useful / kBeyondAnyGpu > row.sample.time;
  });
}

}  // namespace

void read_expert_table(const Path& file, Measurements& into, Warnings& warnings) {
  for_each_timing(file, into, warnings, [&](const CsvReader& table, const Sample& sample) {
    KernelSample layer = expert_sample(table, sample);
    into.kernels.push_back(layer);
    if (!times_grouped_kernels(layer)) return;
    layer.key.family = KernelFamily::kGroupedExperts;
    layer.routing.clear();
    into.kernels.push_back(std::move(layer));
  });
}

void read_gemm_table(const Path& file, Measurements& into, Warnings& warnings) {
  const std::size_t first = into.kernels.size();
  bool replayed = false;
  for_each_timing(file, into, warnings, [&](const CsvReader& table, const Sample& sample) {
    into.kernels.push_back(gemm_sample(table, sample));
    replayed = replayed || detail::claims_graph_replay(table);
  });
  if (replayed) detail::drop_host_bound(into, first);
}

void read_attention_table(const Path& file, Measurements& into, Warnings& warnings) {
  std::vector<AttentionRow> rows;
  for_each_timing(file, into, warnings, [&](const CsvReader& table, const Sample& sample) {
    rows.push_back(attention_row(table, sample));
  });
  const auto convert = holds_prefill(file, rows) ? prefill_sample : decode_sample;
  for (const AttentionRow& row : rows) into.kernels.push_back(convert(row));
}

void read_small_kernel_table(const Path& file, Measurements& into, Warnings& warnings) {
  for_each_timing(file, into, warnings, [&](const CsvReader& /*table*/, const Sample& /*sample*/) {
    ++into.unused_rows["small kernels, which engines fuse; serving runs give their cost"];
  });
}

}  // namespace moesim
