// Reads the timings of recurrent layers and of hyper-connections.
#include <fmt/core.h>

#include "calibration/importers/readers.hpp"
#include "hardware/hyper_times.hpp"
#include "hardware/recurrence_times.hpp"

namespace moesim::detail {
namespace {

// The table does not give the state's dtype. FP32 is what the models ask for; TensorRT-LLM's rows
// would then beat the memory's bandwidth, so they are taken to be of BF16.
op::Recurrence recurrence_in(const CsvReader& table, const Sample& sample) {
  constexpr Range kHeads{1, 4096};
  constexpr double kTaps = 4;           // of the convolution, in every model that was timed
  constexpr double kFlopsPerValue = 7;  // of the state: decay, read, write and read again
  op::Recurrence recurrence{
      .kind = choice_in<op::RecurrenceKind>(table, "kind",
                                            {{"gdn", op::RecurrenceKind::kGatedDelta},
                                             {"kda", op::RecurrenceKind::kKda},
                                             {"mamba2", op::RecurrenceKind::kMamba2}}),
      .key_heads = table.integer("key_heads", kHeads),
      .value_heads = table.integer("value_heads", kHeads),
      .key_dim = table.integer("key_dim", kHeads),
      .value_dim = table.integer("value_dim", kHeads)};
  const double values = 1.0 * recurrence.value_heads * recurrence.key_dim * recurrence.value_dim;
  const double channels = conv_channels(recurrence);
  recurrence.state = values * Bytes{sample.backend.starts_with("trtllm") ? 2.0 : 4.0} +
                     channels * (kTaps - 1) * bytes_of(Dtype::kBf16);
  recurrence.per_token = Flops{kFlopsPerValue * values + 2 * kTaps * channels};
  return recurrence;
}

}  // namespace

void read_recurrence_table(const Path& file, Measurements& into, Warnings& warnings) {
  const std::size_t first = into.kernels.size();
  bool replayed = false;
  for_each_timing(file, into, warnings, [&](const CsvReader& table, Sample sample) {
    replayed = replayed || claims_graph_replay(table);
    const op::Recurrence layer = recurrence_in(table, sample);
    const bool prompts = times_prompts(table);
    const bool conv =
        choice_in<bool>(table, "part", {{"conv", true}, {"state", false}, {"conv+state", false}});
    const std::optional<KernelKey> key =
        conv ? conv_key(layer.kind, prompts) : state_key(layer.kind, prompts);
    if (!key) {
      ++into.unused_rows["of KDA's convolution alone, which engines fuse into its decode"];
      return;
    }
    const double requests = count_in(table, "batch");
    const RecurrenceWork work{requests, requests * count_in(table, "seq")};
    sample.size = work.tokens;
    sample.shape = fmt::format("{} and {} heads", layer.key_heads, layer.value_heads);
    KernelLoad load = conv ? conv_load(layer, work) : state_load(layer, prompts, work);
    if (table.text("part") == "state") load.tasks = 0;  // timed without its convolution
    into.kernels.push_back({sample, *key, load, layer.key_dim, layer.value_heads});
    if (!conv && !prompts) into.kernels.back().footprint = 0.5;  // written where it was read
  });
  if (replayed) drop_host_bound(into, first);
}

void read_hyper_connection_table(const Path& file, Measurements& into, Warnings& warnings) {
  for_each_timing(file, into, warnings, [&](const CsvReader& table, Sample sample) {
    const op::HyperConnection site{table.integer("hidden", kDimension),
                                   table.integer("streams", kDimension)};
    const auto family = choice_in<KernelFamily>(
        table, "part", {{"pre", KernelFamily::kHyperPre}, {"post", KernelFamily::kHyperPost}});
    sample.time = sample.time / count_in(table, "sites");
    sample.size = count_in(table, "tokens");
    sample.shape = fmt::format("{} streams of {}", site.streams, site.hidden);
    into.kernels.push_back(
        {sample, {family}, hyper_load(site, sample.size), site.hidden, site.streams});
    into.kernels.back().footprint = count_in(table, "sites");
  });
}

}  // namespace moesim::detail
