// Each family's rules, on configs small enough to count on paper.
#include "models/attention/kind.hpp"
#include "models/sizes.hpp"
#include "tests/models/configs.hpp"

namespace moesim {
namespace {

using testing::AllOf;
using testing::HasSubstr;

// Two heads of 4 share one KV head.
const std::string kSmall = R"("hidden_size": 8, "vocab_size": 10, "max_position_embeddings": 4096,
    "num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 1,
    "intermediate_size": 16)";
const std::string kSmallExperts = R"("n_routed_experts": 4, "num_experts_per_tok": 2,
    "moe_intermediate_size": 2, "n_shared_experts": 1, "first_k_dense_replace": 1)";
const std::string kSmallLatent = R"("q_lora_rank": 4, "kv_lora_rank": 6, "qk_nope_head_dim": 4,
    "qk_rope_head_dim": 2, "v_head_dim": 4)";
const std::string kSmallIndexer = R"("index_n_heads": 2, "index_head_dim": 4, "index_topk": 16)";

constexpr int kEmbedding = 8 * 10;
constexpr int kEnds = 2 * kEmbedding + 8;  // with the head and the final norm
constexpr int kNorms = 2 * 8;              // of a layer
constexpr int kGqa = 8 * (8 + 4 + 4) + 8 * 8;
// Queries down, their norm, and up; the same for the latent; and the output.
constexpr int kMla = (8 * 4 + 4 + 4 * 2 * 6) + (8 * (6 + 2) + 6 + 6 * 2 * (4 + 4)) + 2 * 4 * 8;
constexpr int kDenseFfn = 3 * 8 * 16;
constexpr int kExpert = 3 * 8 * 2;
constexpr int kRouter = 8 * 4;
constexpr int kMoe = kRouter + 4 + 5 * kExpert;  // with selection biases and a shared expert

std::int64_t total_of(const Model& model) { return count_parameters(model).total; }

std::string kinds_of(const Model& model) {
  std::string names;
  for (const Layer& layer : model.layers) {
    names += (names.empty() ? "" : " ") + std::string(detail::attention_kind(layer).name);
  }
  return names;
}

TEST(Families, SparseLayersHaveAnIndexerUnlessTheyShareOne) {
  const auto sparse = [](const std::string& own) {
    return configured({kSmall, kSmallExperts, kSmallLatent, kSmallIndexer, own});
  };
  const int indexer = 4 * 2 * 4 + 8 * 4 + 2 * 4 + 8 * 2;  // queries, key, its norm, heads' weights
  const int rest = kEnds + 2 * (kNorms + kMla) + kDenseFfn + kMoe;
  EXPECT_EQ(total_of(sparse(R"("model_type": "deepseek_v32")")), rest + 2 * indexer);
  for (const std::string sharing :
       {R"("indexer_types": ["full", "shared"])", R"("index_topk_pattern": "FS")",
        R"("index_topk_freq": 2, "index_skip_topk_offset": 1)"}) {
    const Model glm = sparse(R"("model_type": "glm_moe_dsa", )" + sharing);
    EXPECT_EQ(kinds_of(glm), "sparse sparse_shared") << sharing;
    EXPECT_EQ(total_of(glm), rest + indexer);
  }
}

TEST(Families, DeepSeekV4PoolsTokensAndMixesResidualStreams) {
  const Model model = configured({kSmall, kSmallExperts, kSmallIndexer, R"(
      "model_type": "deepseek_v4", "num_hidden_layers": 3, "first_k_dense_replace": 0,
      "compress_ratios": [0, 4, 128, 0], "head_dim": 6, "qk_rope_head_dim": 2, "q_lora_rank": 4,
      "o_groups": 2, "o_lora_rank": 3, "sliding_window": 8, "hc_mult": 2, "num_hash_layers": 1)"});
  EXPECT_EQ(kinds_of(model), "uncompressed compressed_sparse compressed");
  // Queries; the entry and its norm; sinks; the output by groups, and then whole.
  const int attention = (8 * 4 + 4 + 4 * 2 * 6) + (8 * 6 + 6) + 2 + 2 * 6 * 3 + 2 * 3 * 8;
  const auto compressor = [](int size, int ratio, int spans) {
    return 2 * 8 * spans * size + ratio * spans * size + size;  // values and gates, biases, norm
  };
  const int indexer = compressor(4, 4, 2) + 4 * 2 * 4 + 8 * 2;
  const int mixing = (2 + 2 + 4) * (16 + 1) + 3;
  const int last_mixing = 2 * (16 + 1) + 1;
  const int hashed_biases = 4;
  EXPECT_EQ(total_of(model), kEnds + last_mixing + 3 * (kNorms + attention + 2 * mixing + kMoe) +
                                 compressor(6, 4, 2) + indexer + compressor(6, 128, 1) -
                                 hashed_biases);
}

TEST(Families, KimiK3HasKdaAndLatentExperts) {
  const Model model = configured({kSmall, kSmallExperts, kSmallLatent, R"(
      "model_type": "kimi_linear", "mla_use_output_gate": true, "routed_expert_hidden_size": 4,
      "latent_moe_use_norm": true, "attn_res_block_size": 2, "linear_attn_config": {"num_heads": 2,
      "head_dim": 4, "short_conv_kernel_size": 4, "kda_layers": [1], "use_full_rank_gate": true})"});
  EXPECT_EQ(kinds_of(model), "kda full");
  // q, k and v with convolutions; write strengths; decays; the gate; the norm and the output.
  const int kda = 3 * 8 * (8 + 4) + 8 * 2 + (8 * 4 + 4 * 8 + 8 + 2) + 8 * 8 + 4 + 8 * 8;
  const int latent_expert = 3 * 4 * 2;
  const int moe = kRouter + 4 + 4 * latent_expert + kExpert + 2 * 8 * 4 + 4;
  const int residuals = (2 * 2 + 1) * 2 * 8;  // a query and a norm for each block, and the head
  EXPECT_EQ(total_of(model), kEnds + 2 * kNorms + kda + kDenseFfn + kMla + 8 * 8 + moe + residuals);
  EXPECT_EQ(count_parameters(model).per_expert, latent_expert);
}

TEST(Families, KimiLinearIsAlsoReadAsTransformersWritesIt) {
  const auto kimi = [](const std::string& own) {
    return to_json_text(
        configured({kSmall, kSmallExperts, kSmallLatent, R"("model_type": "kimi_linear")", own}));
  };
  EXPECT_EQ(kimi(R"("linear_num_heads": 2, "linear_head_dim": 4, "linear_conv_kernel_dim": 3,
                    "layer_types": ["linear_attention", "full_attention"])"),
            kimi(R"("linear_attn_config": {"num_heads": 2, "head_dim": 4,
                    "short_conv_kernel_size": 3, "kda_layers": [1]})"));
}

const std::string kSmallNemotron = R"("model_type": "nemotron_h", "head_dim": 4,
    "hybrid_override_pattern": "M*E-", "mamba_num_heads": 4, "mamba_head_dim": 2, "n_groups": 2,
    "ssm_state_size": 3, "conv_kernel": 4, "moe_shared_expert_intermediate_size": 6,
    "moe_latent_size": 4)";

TEST(Families, NemotronsBlocksPairIntoLayersWithUngatedFfns) {
  const Model model = configured({kSmall, kSmallExperts, kSmallNemotron});
  EXPECT_EQ(kinds_of(model), "mamba2 full none");
  const int channels = 8 + 2 * 2 * 3;  // x, B and C
  const int mamba = 8 * (channels + 8 + 4) + channels * (4 + 1) + 3 * 4 + 8 + 8 * 8;
  const int moe = kRouter + 4 + 4 * (2 * 4 * 2) + 2 * 8 * 6 + 2 * 8 * 4;
  EXPECT_EQ(total_of(model), kEnds + 4 * 8 + mamba + kGqa + moe + 2 * 8 * 16);
}

TEST(Families, MiniMaxM3IndexesBlocksInItsListedLayers) {
  const Model model = configured({kSmall, kSmallExperts, R"("model_type": "minimax_m3",
      "intermediate_size": 2, "dense_intermediate_size": 16, "shared_intermediate_size": 2,
      "sparse_attention_config": {"sparse_attention_freq": [0, 1], "sparse_num_index_heads": 1,
      "sparse_index_dim": 3, "sparse_topk_blocks": 4, "sparse_block_size": 32})"});
  EXPECT_EQ(kinds_of(model), "full block_sparse");
  EXPECT_EQ(model.indexer.top_k, 4 * 32);
  const int indexer = 2 * (8 * 3 + 3);  // a query and a key, each with a norm
  EXPECT_EQ(total_of(model), kEnds + 2 * (kNorms + kGqa + 2 * 4) + indexer + kDenseFfn + kMoe);
}

TEST(Families, Gemma4HasTwoHeadSizesAndADenseFfnBesideItsExperts) {
  const Model model = configured({kSmall, R"("model_type": "gemma4_text", "head_dim": 4,
      "global_head_dim": 6, "attention_k_eq_v": true, "num_global_key_value_heads": 2,
      "layer_types": ["sliding_attention", "full_attention"], "sliding_window": 8,
      "enable_moe_block": true, "num_experts": 4, "top_k_experts": 2, "moe_intermediate_size": 2)"});
  const int sliding = kGqa + 2 * 4;
  const int full = 8 * (12 + 12) + 12 * 8 + 2 * 6;  // no projection for values
  const int ffn = kDenseFfn + kRouter + 4 * (kExpert + 1);
  EXPECT_EQ(total_of(model), kEmbedding + 8 + sliding + full + 2 * (8 * 8 + ffn));
}

TEST(Families, MimoSlidesWithItsOwnKvHeadsAndSmallerValues) {
  const Model model = configured({kSmall, kSmallExperts, R"("model_type": "mimo_v2_flash",
      "v_head_dim": 3, "swa_num_key_value_heads": 2, "hybrid_layer_pattern": [0, 1],
      "sliding_window": 8, "first_k_dense_replace": 0, "moe_layer_freq": [0, 1],
      "n_shared_experts": null)"});
  const int full = 8 * (8 + 4 + 3) + 6 * 8;
  const int sliding = 8 * (8 + 8 + 6) + 6 * 8 + 2;
  EXPECT_EQ(total_of(model), kEnds + 2 * kNorms + full + sliding + kDenseFfn + kMoe - kExpert);
}

TEST(Families, StepGatesEachHeadAndSlidesWithMoreOfThem) {
  const Model model = configured({kSmall, kSmallExperts, R"("model_type": "step3p5",
      "share_expert_dim": 2, "moe_layers_enum": "1", "sliding_window": 8,
      "layer_types": ["full_attention", "sliding_attention"],
      "attention_other_setting": {"num_attention_heads": 3})"});
  const int full = kGqa + 8 * 2 + 2 * 4;
  const int sliding = 8 * (12 + 4 + 4) + 12 * 8 + 8 * 3 + 2 * 4;
  EXPECT_EQ(total_of(model), kEnds + 2 * kNorms + full + sliding + kDenseFfn + kMoe);
}

TEST(Families, Qwen35IsReadFromItsTextConfigWithAStateInItsOwnDtype) {
  const auto qwen = [](const std::string& dtype) {
    return configured({R"("model_type": "qwen3_5", "text_config": )" +
                       config_text({kSmall, dtype, R"("model_type": "qwen3_5_text",
        "full_attention_interval": 2, "linear_num_key_heads": 1, "linear_num_value_heads": 2,
        "linear_key_head_dim": 3, "linear_value_head_dim": 5, "linear_conv_kernel_dim": 4)"})});
  };
  const int state = 2 * 3 * 5;
  const int history_bytes = 2 * (3 + 3 + 10) * (4 - 1);
  EXPECT_EQ(kinds_of(qwen("")), "linear full");
  EXPECT_EQ(cache_sizes(qwen(""), Dtype::kBf16).fixed_state.value, 2 * state + history_bytes);
  EXPECT_EQ(cache_sizes(qwen(R"("mamba_ssm_dtype": "float32")"), Dtype::kFp8).fixed_state.value,
            4 * state + history_bytes);
}

TEST(Families, ErnieTiesItsEmbeddings) {
  const Model model = configured({kSmall, R"("model_type": "ernie4_5_moe", "moe_num_experts": 4,
      "moe_k": 2, "moe_intermediate_size": 2, "moe_num_shared_experts": 1,
      "moe_layer_start_index": 1, "moe_layer_end_index": -1)"});
  EXPECT_EQ(total_of(model), kEmbedding + 8 + 2 * (kNorms + kGqa) + kDenseFfn + kMoe);
}

TEST(Families, MistralLarge3IsReadFromTheParamsFileOfItsFolder) {
  const ScratchFolder folder;
  folder.write("params.json", config_text({kSmallLatent, R"("dim": 8, "n_layers": 2, "n_heads": 2,
      "hidden_dim": 16, "vocab_size": 10, "moe": {"num_experts": 4, "num_experts_per_tok": 2,
      "expert_hidden_dim": 2, "num_shared_experts": 1, "first_k_dense_replace": 1})"}));
  const Model model = load_model(folder.path());
  EXPECT_EQ(model.family, "mistral_large_3");
  EXPECT_EQ(total_of(model), kEnds + 2 * (kNorms + kMla) + kDenseFfn + kRouter + 5 * kExpert);
}

TEST(Families, AVisionTowerIsCountedApart) {
  const Model model = configured({R"("vision_config": {"depth": 1, "hidden_size": 2,
      "intermediate_size": 3, "patch_size": 1, "temporal_patch_size": 1, "spatial_merge_size": 2,
      "num_position_embeddings": 5}, "text_config": )" +
                                  config_text({kSmall, R"("model_type": "qwen3_vl_text")"})});
  const int patches = 3 * 2 + 2 + 5 * 2;
  const int block = 4 * (2 * 2 + 2) + (2 * 3 + 3) + (3 * 2 + 2) + 2 * 4;
  const int merger = 4 + 2 * (8 * 8 + 8);
  EXPECT_EQ(model.vision_tower_parameters, patches + block + merger);
  EXPECT_EQ(total_of(model), kEnds + 2 * (kNorms + kGqa + 2 * 4 + kDenseFfn));
}

TEST(Families, PythonsInfinityAndNanAreReadButAreNoSizes) {
  const ScratchFolder folder;
  const auto load = [&](const std::string& more) {
    return load_model(folder.write("m.json", R"({"model_type": "llama", )" + kSmall + more + "}"));
  };
  EXPECT_EQ(total_of(load(R"(, "limit": [-Infinity, Infinity], "x": NaN, "y": "\" NaN")")),
            kEnds + 2 * (kNorms + kGqa + kDenseFfn));
  EXPECT_THAT(input_error([&] { load(R"(, "head_dim": Infinity)"); }),
              HasSubstr("m.json: head_dim: must be a whole number"));
}

TEST(Families, AnUnknownOneIsRefusedWithTheNearestAndHowToTryIt) {
  const std::string unknown = R"("model_type": "zeta")";
  EXPECT_THAT(config_error({kSmall, unknown}),
              AllOf(HasSubstr("m.json: model_type:"), HasSubstr("\"zeta\""),
                    HasSubstr("The nearest is \"llama\""), HasSubstr("set this key to \"llama\"")));
  EXPECT_THAT(config_error({kSmall, kSmallExperts, kSmallLatent, unknown}),
              HasSubstr("nearest is \"deepseek_v3\""));
  EXPECT_THAT(config_error({kSmall, kSmallExperts, kSmallLatent, kSmallIndexer, unknown}),
              HasSubstr("nearest is \"deepseek_v32\""));
  EXPECT_THAT(config_error({kSmall, kSmallExperts, kSmallNemotron, unknown}),
              HasSubstr("nearest is \"nemotron_h\""));
  EXPECT_THAT(
      config_error({R"("text_config": )" + config_text({kSmall, R"("model_type": "qwen9")"})}),
      AllOf(HasSubstr("text_config.model_type:"), HasSubstr("nearest is \"qwen3\"")));
}

TEST(Families, RulesThatWouldLoseTheExpertsAreNotOfferedAsEnough) {
  EXPECT_THAT(config_error({kSmall, R"("model_type": "llama9", "num_experts": 4)"}),
              HasSubstr("though its rules need more than this config has"));
}

TEST(Families, WhatHasNoRuleIsRefusedAtItsKey) {
  EXPECT_THAT(config_error({kSmall, R"("model_type": "llama", "layer_types": ["conv", "conv"])"}),
              HasSubstr("layer_types: moesim has no rule for conv"));
  EXPECT_THAT(config_error({kSmall, R"("model_type": "llama", "layer_types": ["full_attention"])"}),
              HasSubstr("layer_types: must list every layer"));
  EXPECT_THAT(config_error({kSmall, R"("model_type": "gemma4_text", "num_kv_shared_layers": 1)"}),
              HasSubstr("num_kv_shared_layers: moesim has no rule"));
  EXPECT_THAT(config_error({kSmall, kSmallNemotron, R"("hybrid_override_pattern": "MX")"}),
              HasSubstr("hybrid_override_pattern: moesim has no rule"));
}

}  // namespace
}  // namespace moesim
