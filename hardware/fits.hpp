// The entries of a profile. docs/hardware.md gives the formulas that use them.
#pragma once

#include <array>
#include <limits>
#include <optional>
#include <string>

#include "hardware/cluster.hpp"
#include "hardware/corrections.hpp"

namespace moesim {

// The smallest and largest value that was measured; empty if unknown.
struct Extent {
  double min = std::numeric_limits<double>::infinity();
  double max = 0;

  bool known() const { return min <= max; }
  void include(double value);
};

// Where a fit came from, and how well it predicted the shapes that it was not shown.
struct FitOrigin {
  std::string backend;
  int points = 0;
  std::optional<double> median_error;
  std::optional<double> p90_error;
};

// One fitted number. The fitter keeps it inside `range`.
template <class Fit>
struct Parameter {
  Key key;
  double Fit::*member;
  Range range;
};

enum class KernelFamily {
  kGemm,
  kExperts,
  kGroupedExperts,
  kDecodeGqa,
  kDecodeMla,
  kPrefillGqa,
  kPrefillMla,
  kPrefillAbsorbed,
  kDsaDecode,
  kDsaPrefill,
  kCsaDecode,
  kCsaPrefill,
  kHcaDecode,
  kHcaPrefill,
  kMsaDecode,
  kMsaPrefill,
  kPagedIndexer,
  kGatheredIndexer,
  kGdnDecode,
  kGdnPrefill,
  kKdaDecode,
  kKdaPrefill,
  kMambaDecode,
  kMambaPrefill,
  kGdnConvDecode,
  kGdnConvPrefill,
  kKdaConvPrefill,
  kMambaConvDecode,
  kMambaConvPrefill,
  kHyperPre,
  kHyperPost,
  kFusedExperts
};

inline constexpr std::array<Choice<KernelFamily>, 32> kKernelFamilies{{
    {"gemm", "A dense matrix product", KernelFamily::kGemm},
    {"experts", "An MoE layer from top-k to the weighted sum", KernelFamily::kExperts},
    {"grouped_experts", "Experts between a dispatch and a combine", KernelFamily::kGroupedExperts},
    {"decode_gqa", "Decode attention with whole KV heads", KernelFamily::kDecodeGqa},
    {"decode_mla", "Decode attention over a latent cache", KernelFamily::kDecodeMla},
    {"prefill_gqa", "Prefill attention with whole KV heads", KernelFamily::kPrefillGqa},
    {"prefill_mla", "Prefill of latent attention, expanded", KernelFamily::kPrefillMla},
    {"prefill_absorbed", "Prefill of latent attention, absorbed", KernelFamily::kPrefillAbsorbed},
    {"dsa_decode", "DeepSeek's sparse attention: a block less its GEMMs and scores",
     KernelFamily::kDsaDecode},
    {"dsa_prefill", "The same for prompts", KernelFamily::kDsaPrefill},
    {"csa_decode", "Compressed attention with an indexer, likewise", KernelFamily::kCsaDecode},
    {"csa_prefill", "The same for prompts", KernelFamily::kCsaPrefill},
    {"hca_decode", "Compressed attention without one, likewise", KernelFamily::kHcaDecode},
    {"hca_prefill", "The same for prompts", KernelFamily::kHcaPrefill},
    {"msa_decode", "MiniMax's block-sparse attention: a block less its GEMMs",
     KernelFamily::kMsaDecode},
    {"msa_prefill", "The same for prompts", KernelFamily::kMsaPrefill},
    {"paged_indexer", "An indexer's scores, from a paged cache", KernelFamily::kPagedIndexer},
    {"gathered_indexer", "An indexer's scores, from keys gathered for a prompt",
     KernelFamily::kGatheredIndexer},
    {"gdn_decode", "Gated DeltaNet's state", KernelFamily::kGdnDecode},
    {"gdn_prefill", "The same for prompts", KernelFamily::kGdnPrefill},
    {"kda_decode", "Kimi Delta Attention's state, with its convolution", KernelFamily::kKdaDecode},
    {"kda_prefill", "Its state for prompts", KernelFamily::kKdaPrefill},
    {"mamba_decode", "Mamba-2's state", KernelFamily::kMambaDecode},
    {"mamba_prefill", "The same for prompts", KernelFamily::kMambaPrefill},
    {"gdn_conv_decode", "Gated DeltaNet's convolution", KernelFamily::kGdnConvDecode},
    {"gdn_conv_prefill", "The same for prompts", KernelFamily::kGdnConvPrefill},
    {"kda_conv_prefill", "Kimi Delta Attention's convolutions for prompts",
     KernelFamily::kKdaConvPrefill},
    {"mamba_conv_decode", "Mamba-2's convolution", KernelFamily::kMambaConvDecode},
    {"mamba_conv_prefill", "The same for prompts", KernelFamily::kMambaConvPrefill},
    {"hyper_pre", "Mixes the residual streams into a block's input", KernelFamily::kHyperPre},
    {"hyper_post", "Mixes its output back into them", KernelFamily::kHyperPost},
    {"fused_experts", "Dispatch, experts and combine in one kernel", KernelFamily::kFusedExperts},
}};

// The formats that have kernels of their own. FP16 runs as BF16 does.
inline constexpr std::array<Choice<WeightFormat>, 11> kKernelFormats{{
    {"bf16", "16 bits", {Dtype::kBf16}},
    {"fp8", "8 bits, scaled by tensor or row", {Dtype::kFp8}},
    {"fp8_block", "8 bits, scaled by block", {Dtype::kFp8, true}},
    {"mxfp4", "4-bit weights, 16-bit activations", {Dtype::kMxfp4}},
    {"nvfp4", "4-bit weights and activations", {Dtype::kNvfp4}},
    {"int4", "4-bit integer weights, 16-bit activations", {Dtype::kInt4}},
    {"w4a8_mxfp4",
     "4-bit weights, 8-bit activations",
     {.dtype = Dtype::kMxfp4, .activation_bits = 8}},
    {"w4a4_mxfp4", "MXFP4 weights and activations", {.dtype = Dtype::kMxfp4, .activation_bits = 4}},
    {"w4a8_int4",
     "4-bit integer weights, 8-bit activations",
     {.dtype = Dtype::kInt4, .activation_bits = 8}},
    {"int8", "8-bit weights, 16-bit activations", {Dtype::kInt8}},
    {"w8a8_int8",
     "8-bit integer weights and activations",
     {.dtype = Dtype::kInt8, .activation_bits = 8}},
}};

struct KernelKey {
  KernelFamily family = KernelFamily::kGemm;
  WeightFormat format;

  friend bool operator==(KernelKey, KernelKey) = default;
};

// The defaults are assumptions: where a fit starts, and what it keeps if the data say nothing.
struct KernelFit {
  KernelKey key;
  double fixed_us = 5;
  double bandwidth_share = 0.85;
  double peak_share = 0.65;
  double exposed_share = 0.2;
  double padding_share = 0.5;
  double softmax_flops = 0;
  double serial_ns = 0;
  double input_passes = 0;
  double inner_passes = 0;
  double output_passes = 0;
  double task_ns = 0;
  double query_ns = 0;
  double ramp_us = 0;
  double ramp_slope = 0;
  double cache_saving = 0;
  double tile_growth = 0;
  double growth_tokens = 0;
  Extent tokens;
  Extent inputs;
  Extent outputs;
  FitOrigin origin;
  double head_ns = 0;
  double choice_us = 0;
  double candidate_ns = 0;
  double scan_ns = 0;
  double held_ns = 0;
  double host_us = 0;
  double wide_tile_cost = 0;
  double wide_tile_rows = 0;
  std::optional<KernelCorrection> correction = {};
};

inline constexpr std::array<Parameter<KernelFit>, 25> kKernelParameters{{
    {{"fixed_us", "Paid by every call"}, &KernelFit::fixed_us, {0, 1e5}},
    {{"bandwidth_share", "Of peak memory bandwidth, for weights or KV"},
     &KernelFit::bandwidth_share,
     {0.001, 4}},
    {{"peak_share", "Of peak arithmetic; for attention, of the 16-bit peak"},
     &KernelFit::peak_share,
     {0.001, 4}},
    {{"exposed_share", "How much of the lesser of two equal bounds is not hidden by the other"},
     &KernelFit::exposed_share,
     {0, 1}},
    {{"padding_share", "The cost of an empty row of a 64-row tile, as a share of a full one's"},
     &KernelFit::padding_share,
     {0, 8}},
    {{"softmax_flops", "The cost of one attention score beyond its two products"},
     &KernelFit::softmax_flops,
     {0, 1e4}},
    {{"serial_ns", "For each element of the longest loop that cannot run in parallel"},
     &KernelFit::serial_ns,
     {0, 1e4}},
    {{"input_passes", "Unhidden trips of the input activations through memory"},
     &KernelFit::input_passes,
     {0, 1e3}},
    {{"inner_passes", "The same for an expert's inner activations, or attention's new keys"},
     &KernelFit::inner_passes,
     {0, 1e3}},
    {{"output_passes", "The same for the output"}, &KernelFit::output_passes, {0, 1e3}},
    {{"task_ns", "For each piece scheduled apart: a request's KV head, or a tile of the output"},
     &KernelFit::task_ns,
     {0, 1e6}},
    {{"query_ns", "For each query head of a prefilled token"}, &KernelFit::query_ns, {0, 1e4}},
    {{"ramp_us", "The most that a kernel loses while the GPU fills and drains"},
     &KernelFit::ramp_us,
     {0, 1e5}},
    {{"ramp_slope", "How much slower a kernel too small to fill the GPU runs, less 1"},
     &KernelFit::ramp_slope,
     {0, 10}},
    {{"cache_saving", "What a benchmark gained from data left in L2; a simulated step gains none"},
     &KernelFit::cache_saving,
     {0, 1}},
    {{"tile_growth", "How much longer the longest loop takes on a large batch's larger tiles"},
     &KernelFit::tile_growth,
     {0, 100}},
    {{"growth_tokens", "The batch that has half of that growth"},
     &KernelFit::growth_tokens,
     {0, 1e4}},
    {{"head_ns", "For each head of sparse attention, whatever the tokens: its absorbed weights"},
     &KernelFit::head_ns,
     {0, 1e5}},
    {{"choice_us", "Paid once a context is so long that top-k has to choose"},
     &KernelFit::choice_us,
     {0, 1e5}},
    {{"candidate_ns", "For each entry that top-k considers for a query"},
     &KernelFit::candidate_ns,
     {0, 1e3}},
    {{"scan_ns", "For each entry of one query, which top-k goes through in turn"},
     &KernelFit::scan_ns,
     {0, 1e3}},
    {{"held_ns", "For each hidden value of each expert that a rank holds, chosen or not"},
     &KernelFit::held_ns,
     {0, 1e3}},
    {{"host_us", "The least that a benchmark's host allowed; a simulated step pays for its own"},
     &KernelFit::host_us,
     {0, 1e5}},
    {{"wide_tile_cost",
      "How much slower an expert's weights stream through the widest tile, less 1"},
     &KernelFit::wide_tile_cost,
     {0, 20}},
    {{"wide_tile_rows", "The rows that a kernel expects of an expert, at half of that cost"},
     &KernelFit::wide_tile_rows,
     {0, 1e4}},
}};

enum class Collective {
  kAllReduce,
  kEngineAllReduce,
  kAllGather,
  kReduceScatter,
  kAllToAll,
  kSend,
  kNormalDispatch,
  kNormalCombine,
  kLowLatencyDispatch,
  kLowLatencyCombine,
  kOneSidedDispatch,
  kOneSidedCombine,
  kTwoSidedDispatch,
  kTwoSidedCombine,
  kMoriDispatch,
  kMoriCombine
};

inline constexpr std::array<Choice<Collective>, 16> kCollectives{{
    {"all_reduce", "NCCL's", Collective::kAllReduce},
    {"engine_all_reduce", "The engine's own, inside a node", Collective::kEngineAllReduce},
    {"all_gather", "NCCL's", Collective::kAllGather},
    {"reduce_scatter", "NCCL's", Collective::kReduceScatter},
    {"all_to_all", "NCCL's", Collective::kAllToAll},
    {"send", "From one GPU to another", Collective::kSend},
    {"normal_dispatch", "DeepEP's normal mode", Collective::kNormalDispatch},
    {"normal_combine", "DeepEP's normal mode", Collective::kNormalCombine},
    {"low_latency_dispatch", "DeepEP's low-latency mode", Collective::kLowLatencyDispatch},
    {"low_latency_combine", "DeepEP's low-latency mode", Collective::kLowLatencyCombine},
    {"one_sided_dispatch", "TensorRT-LLM's one-sided exchange over NVLink",
     Collective::kOneSidedDispatch},
    {"one_sided_combine", "TensorRT-LLM's one-sided exchange over NVLink",
     Collective::kOneSidedCombine},
    {"two_sided_dispatch", "Its two-sided one; a dispatch includes preparing",
     Collective::kTwoSidedDispatch},
    {"two_sided_combine", "Its two-sided one; a dispatch includes preparing",
     Collective::kTwoSidedCombine},
    {"mori_dispatch", "AMD's MORI", Collective::kMoriDispatch},
    {"mori_combine", "AMD's MORI", Collective::kMoriCombine},
}};

struct CollectiveKey {
  Collective operation = Collective::kAllReduce;
  Transport transport = Transport::kNvlink;

  friend bool operator==(CollectiveKey, CollectiveKey) = default;
};

struct CollectiveFit {
  CollectiveKey key;
  double fixed_us = 5;
  double hop_factor = 1;
  double nvlink_share = 0.8;
  double network_share = 0.8;
  double few_ranks_penalty = 0;
  double ramp_us = 0;
  double ramp_hop_factor = 0;
  double ramp_slope = 1;
  double message_bytes = 0;
  double token_passes = 0;
  Extent bytes;
  Extent ranks;
  FitOrigin origin;
  double doubling_us = 0;
  double crowding = 0;
  double hosts_us = 0;
  double bridge_penalty = 0;
};

inline constexpr std::array<Parameter<CollectiveFit>, 14> kCollectiveParameters{{
    {{"fixed_us", "Paid by every call"}, &CollectiveFit::fixed_us, {0, 1e5}},
    {{"hop_factor", "Times the latency of the links on the critical path"},
     &CollectiveFit::hop_factor,
     {0, 100}},
    {{"nvlink_share", "Of NVLink's rate; above 1 where the switch does the reduction"},
     &CollectiveFit::nvlink_share,
     {0.001, 2}},
    {{"network_share", "Of the rate of PCIe, NICs and uplinks"},
     &CollectiveFit::network_share,
     {0.001, 2}},
    {{"few_ranks_penalty", "NVLink's time grows by this over the number of ranks"},
     &CollectiveFit::few_ranks_penalty,
     {0, 20}},
    {{"ramp_us", "What the protocol for large messages takes to start"},
     &CollectiveFit::ramp_us,
     {0, 1e5}},
    {{"ramp_hop_factor", "The same, times the latency round the ring"},
     &CollectiveFit::ramp_hop_factor,
     {0, 100}},
    {{"ramp_slope", "How much slower the bytes of a small message move, less 1"},
     &CollectiveFit::ramp_slope,
     {0, 100}},
    {{"message_bytes", "The cost of handling one token's message, in bytes"},
     &CollectiveFit::message_bytes,
     {0, 1e6}},
    {{"token_passes", "The cost of reading or summing a token at its source, in messages"},
     &CollectiveFit::token_passes,
     {0, 100}},
    {{"doubling_us", "Paid for each doubling of the ranks, which all have to meet"},
     &CollectiveFit::doubling_us,
     {0, 1e4}},
    {{"crowding", "PCIe's time grows as (ranks / 2) to this power: they share the host's bridges"},
     &CollectiveFit::crowding,
     {0, 4}},
    {{"hosts_us", "Paid by a ring for each doubling of the hosts that it spans in an NVLink rack"},
     &CollectiveFit::hosts_us,
     {0, 1e4}},
    {{"bridge_penalty", "PCIe's time grows by this for each doubling of the ranks beyond a pair"},
     &CollectiveFit::bridge_penalty,
     {0, 100}},
}};

// The format in kKernelFormats whose kernels multiply by these weights.
WeightFormat kernel_format(WeightFormat format);

// Such as "fp8 gemm" and "all_reduce over nvlink".
std::string title(KernelKey key);
std::string title(CollectiveKey key);

void describe(Fields& fields, FitOrigin& origin);
void describe(Fields& fields, KernelFit& fit);
void describe(Fields& fields, CollectiveFit& fit);

}  // namespace moesim
