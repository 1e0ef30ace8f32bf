// MiniMax-M2 and M3.
#include "models/huggingface/families/rules.hpp"

namespace moesim::detail::hub {
namespace {

void read_block_indexer(const HubConfig& sparse, Model& model) {
  if (!sparse.flag("use_sparse_attention", true)) return;
  model.indexer = {sparse.size("sparse_num_index_heads"), sparse.size("sparse_index_dim"),
                   product(sparse.size("sparse_topk_blocks"), sparse.size("sparse_block_size"))};
  const std::vector<int> listed = layer_sizes(sparse, "sparse_attention_freq", model);
  const std::vector<int> keys_only = layer_sizes(sparse, "sparse_disable_index_value", model);
  mark_attention(model, kBlockSparseAttention, [&](int i) {
    if (listed.empty() || listed[i] == 0) return false;
    if (!keys_only.empty() && keys_only[i] == 0) {
      sparse.refuse("sparse_disable_index_value", "an indexer with values of its own");
    }
    return true;
  });
}

}  // namespace

void minimax_m2(const HubConfig& config, Model& model) {
  mixtral(config, model);
  if (config.size("attn_type_list", 1) != 1) config.refuse("attn_type_list", "lightning attention");
  if (config.flag("use_qk_norm", true)) model.attention.qk_norm = QkNorm::kAllHeads;
  model.experts.shared_width = config.size("shared_intermediate_size", 0);
  model.experts.scoring = Scoring::kSigmoid;
  model.experts.selection_bias = config.flag("use_routing_bias", true);
}

void minimax_m3(const HubConfig& config, Model& model) {
  llama(config, model);
  read_experts(config, model, "intermediate_size");
  mark_deepseek_moe(config, model);
  model.dense_width = config.size("dense_intermediate_size");
  model.experts.shared_width = config.size("shared_intermediate_size", 0);
  model.experts.scoring = Scoring::kSigmoid;
  model.experts.selection_bias = config.flag("use_routing_bias", true);
  if (config.flag("use_qk_norm", true)) model.attention.qk_norm = QkNorm::kPerHead;
  model.attention.output_gate = config.flag("attention_output_gate");
  model.mtp_layers = config.size("num_nextn_predict_layers", 0);
  if (config.has("sparse_attention_config")) {
    read_block_indexer(config.child("sparse_attention_config"), model);
  } else if (config.has("index_n_heads")) {  // as Transformers writes it
    model.indexer = {config.size("index_n_heads"), config.size("index_head_dim"),
                     product(config.size("index_topk_blocks"), config.size("index_block_size"))};
  }
  read_layer_types(config, model, {{"indexed_attention", &kBlockSparseAttention}});
}

}  // namespace moesim::detail::hub
