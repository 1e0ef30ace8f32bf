// Reads the timings of sparse attention: whole blocks with their projections, and indexers alone.
#include <fmt/core.h>

#include "calibration/importers/readers.hpp"
#include "hardware/sparse_times.hpp"

namespace moesim::detail {
namespace {

// The table names its models. These are their dimensions, from their publishers' configs.
struct BlockModel {
  int hidden = 0;
  int heads = 0;
  int q_rank = 0;
  int query_dim = 0;  // of a head, as projected
  int value_dim = 0;
  int index_heads = 0;
  int top_k = 0;
};

constexpr int kIndexDim = 128;
constexpr int kLatentRank = 512;
constexpr int kRopeDim = 64;
constexpr int kV4Window = 128;
constexpr int kCsaCompression = 4;
constexpr int kHcaCompression = 128;

BlockModel block_model_in(const CsvReader& table) {
  constexpr BlockModel kGlm{6144, 64, 2048, 256, 256, 32, 2048};
  return choice_in<BlockModel>(table, "model",
                               {{"V3.2", {7168, 128, 1536, 192, 128, 64, 2048}},
                                {"GLM-5", kGlm},
                                {"GLM-5.2", kGlm},
                                {"V4-Flash", {4096, 64, 1024, 512, 512, 64, 512}},
                                {"V4-Pro", {7168, 128, 1536, 512, 512, 64, 1024}},
                                {"MiniMax-M3", {6144, 64, 0, 128, 128, 4, 2048}}});
}

// One rank's share of a block.
struct Block {
  op::SparseAttention attention;
  std::vector<Matrix> projections;
};

struct BlockRow {
  BlockModel model;
  int heads = 0;
  WeightFormat format;
  Dtype cache = Dtype::kBf16;
  bool indexed = false;
};

Block latent_block(const BlockRow& row) {
  const auto& [model, heads, format, cache, indexed] = row;
  constexpr int kLatent = kLatentRank + kRopeDim;
  Block block{{.kind = op::SparseKind::kLatent,
               .shape = {true, heads, 1, kLatent, kLatentRank, cache},
               .hidden = model.hidden,
               .top_k = model.top_k},
              {{model.hidden, model.q_rank + kLatent, format},
               {model.q_rank, heads * model.query_dim, format},
               {kLatentRank, heads * (model.query_dim - kRopeDim + model.value_dim), format},
               {heads * model.value_dim, model.hidden, format}}};
  if (!indexed) return block;
  block.attention.indexer = {model.index_heads, kIndexDim};
  block.projections.push_back({model.q_rank, model.index_heads * kIndexDim, format});
  block.projections.push_back({model.hidden, kIndexDim + model.index_heads});
  return block;
}

// The output goes through a rank of 1,024 for each 8 heads. A compressor projects to values and
// gates, in 16 bits; CSA's entries overlap, which takes two of each.
Block compressed_block(const BlockRow& row) {
  const auto& [model, heads, format, cache, indexed] = row;
  constexpr int kOutputRank = 1024;
  constexpr int kGroupHeads = 8;
  const int ranks = ceil_div(heads, kGroupHeads) * kOutputRank;
  const int overlap = indexed ? 2 : 1;
  Block block{{.kind = op::SparseKind::kCompressed,
               .shape = {true, heads, 1, model.query_dim, model.value_dim, cache},
               .hidden = model.hidden,
               .top_k = indexed ? model.top_k : 0,
               .compression = indexed ? kCsaCompression : kHcaCompression,
               .window = kV4Window},
              {{model.hidden, model.q_rank + model.query_dim, format},
               {model.q_rank, heads * model.query_dim, format},
               {kGroupHeads * model.value_dim, ranks, format},
               {ranks, model.hidden, format},
               {model.hidden, 2 * overlap * model.query_dim}}};
  if (!indexed) return block;
  block.attention.indexer = {model.index_heads, kIndexDim};
  block.projections.push_back({model.q_rank, model.index_heads * kIndexDim, format});
  block.projections.push_back({model.hidden, 2 * overlap * kIndexDim});
  block.projections.push_back({model.hidden, model.index_heads});
  return block;
}

// Each KV head has an index head, and all share one index key.
Block block_sparse_block(const BlockRow& row) {
  const auto& [model, heads, format, cache, indexed] = row;
  const int kv_heads = ceil_div(model.index_heads * heads, model.heads);
  return {{.kind = op::SparseKind::kBlocks,
           .shape = {false, heads, kv_heads, model.query_dim, model.value_dim, cache},
           .hidden = model.hidden,
           .top_k = model.top_k,
           .indexer = {kv_heads, kIndexDim}},
          {{model.hidden, (heads + 2 * kv_heads) * model.query_dim + (kv_heads + 1) * kIndexDim,
            format},
           {heads * model.value_dim, model.hidden, format}}};
}

Block block_in(const CsvReader& table) {
  using Build = Block (*)(const BlockRow&);
  const auto [build, indexed] =
      choice_in<std::pair<Build, bool>>(table, "kind",
                                        {{"dsa", {latent_block, true}},
                                         {"dsa_no_indexer", {latent_block, false}},
                                         {"csa", {compressed_block, true}},
                                         {"hca", {compressed_block, false}},
                                         {"msa", {block_sparse_block, true}}});
  return build({block_model_in(table), table.integer("heads", {1, 4096}),
                format_in(table, "gemm_dtype"), format_in(table, "kv_dtype").dtype, indexed});
}

// Each of `batch` requests adds `new_tokens` to `past_tokens`.
SparseWork sparse_work_in(const CsvReader& table, const op::SparseAttention& attention) {
  const double requests = count_in(table, "batch");
  const int added = table.integer("new_tokens", kDimension);
  const int past = table.integer("past_tokens", {0, kDimension.max});
  const auto pairs = [&](const AttentionMask& mask) {
    return requests * (mask.pairs(past + added) - mask.pairs(past));
  };
  const SparseMasks masks = sparse_masks(attention);
  return {requests, requests * added, pairs({}), pairs(masks.chosen), pairs(masks.recent)};
}

}  // namespace

void read_attention_block_table(const Path& file, Measurements& into, Warnings& warnings) {
  for_each_timing(file, into, warnings, [&](const CsvReader& table, Sample sample) {
    if (table.text("kind") == "mla") {
      ++into.unused_rows["of whole blocks of dense MLA, whose kernels are fitted one by one"];
      return;
    }
    const auto [attention, projections] = block_in(table);
    const bool prompts = times_prompts(table);
    const SparseWork work = sparse_work_in(table, attention);
    sample.size = work.queries;
    sample.shape = fmt::format("{} {}, {} heads", table.text("model"), table.text("kind"),
                               attention.shape.heads);
    KernelSample block{sample, sparse_key(attention, prompts),
                       sparse_load(attention, prompts, work), attention.shape.qk_dim,
                       attention.shape.heads};
    for (const Matrix& matrix : projections) {
      block.included.push_back(
          {{KernelFamily::kGemm, matrix.format}, gemm_load(matrix, work.queries)});
    }
    if (const auto key = indexer_key(attention, prompts)) {
      block.included.push_back({*key, indexer_load(attention, prompts, work)});
    }
    into.kernels.push_back(std::move(block));
  });
}

// DSA's indexer was timed with the kernel for prompts, even on single tokens.
void read_sparse_kernel_table(const Path& file, Measurements& into, Warnings& warnings) {
  for_each_timing(file, into, warnings, [&](const CsvReader& table, Sample sample) {
    const bool compressed = table.text("part") == "csa_indexer";
    if (!compressed && table.text("part") != "indexer") {
      ++into.unused_rows["of top-k or sparse attention alone, which are fitted in whole blocks"];
      return;
    }
    const op::SparseAttention attention{
        .kind = compressed ? op::SparseKind::kCompressed : op::SparseKind::kLatent,
        .compression = compressed ? kCsaCompression : 1,
        .indexer = {table.integer("heads", {1, 4096}), kIndexDim}};
    const SparseWork work = sparse_work_in(table, attention);
    sample.size = work.queries;
    sample.shape = fmt::format("{} heads, after {} tokens", attention.indexer.heads,
                               table.text("past_tokens"));
    if (const auto key = indexer_key(attention, true)) {
      into.kernels.push_back(
          {sample, *key, indexer_load(attention, true, work), kIndexDim, attention.indexer.heads});
    }
  });
}

}  // namespace moesim::detail
