// Each tool's quantisation settings, and the bytes that they come to.
#include "models/sizes.hpp"
#include "tests/models/configs.hpp"

namespace moesim {
namespace {

using testing::HasSubstr;

const std::string kPlainQwen = R"("model_type": "qwen3_moe", "hidden_size": 256, "vocab_size": 100,
    "max_position_embeddings": 4096, "num_hidden_layers": 2, "num_attention_heads": 2,
    "num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 128)";

// Parameters over both layers.
constexpr double kAttentionWeights = 2 * 4 * 256 * 256;
constexpr double kExpertWeights = 2 * 4 * 3 * 256 * 128;
constexpr double kEmbeddingWeights = 2 * 100 * 256;                    // with the head
constexpr double kOtherWeights = 256 + 2 * (2 * 256 + 256 + 256 * 4);  // norms and routers

// With so many bytes for each weight.
auto weighs(double attention, double experts, double embeddings = 2) {
  const double bytes = attention * kAttentionWeights + experts * kExpertWeights +
                       embeddings * kEmbeddingWeights + 2 * kOtherWeights;
  return testing::ResultOf([](const Model& model) { return weight_bytes(model).value; },
                           testing::DoubleNear(bytes, 1e-6 * bytes));
}

std::string settings_block(const std::string& settings, const std::string& key) {
  return '"' + key + "\": {" + settings + "}";
}

Model quantised(const std::string& settings, const std::string& key = "quantization_config") {
  return configured({kPlainQwen, settings_block(settings, key)});
}

std::string quantisation_error(const std::string& settings) {
  return input_error([&] { quantised(settings); });
}

constexpr double kInt4By128 = 0.5 + 2.0 / 128;
constexpr double kInt8By128 = 1 + 2.0 / 128;
constexpr double kMxfp4Bytes = 0.5 + 1.0 / 32;
const std::string kGptq = R"("quant_method": "gptq", "bits": 4, "group_size": 128, "sym": true)";

TEST(Quantisation, GroupsAndZeroPointsAreCounted) {
  EXPECT_THAT(quantised(kGptq), weighs(kInt4By128, kInt4By128));
  EXPECT_THAT(quantised(R"("quant_method": "gptq", "bits": 4, "group_size": -1)"),
              weighs(0.5, 0.5));
  const double awq = 0.5 + (2 + 0.5) / 64;
  EXPECT_THAT(
      quantised(R"("quant_method": "awq", "bits": 4, "group_size": 64, "zero_point": true)"),
      weighs(awq, awq));
}

TEST(Quantisation, Qwen3In30BillionWeightsAndGroupsOf128Is16Point7Gb) {
  const Model model = configured({kPlainQwen, settings_block(kGptq, "quantization_config"), R"(
      "hidden_size": 2048, "vocab_size": 151936, "num_hidden_layers": 48, "head_dim": 128,
      "num_attention_heads": 32, "num_key_value_heads": 4, "num_experts": 128,
      "num_experts_per_tok": 8, "moe_intermediate_size": 768)"});
  EXPECT_NEAR(in_gb(weight_bytes(model)), 16.7, 0.05);
}

TEST(Quantisation, GptqsDynamicSparesOrChangesModules) {
  const auto dynamic = [](const std::string& rules) {
    return quantised(kGptq + R"(, "dynamic": {)" + rules + "}");
  };
  EXPECT_THAT(dynamic(R"("-:.*attn.*": {}, "-:.*gate$": {})"), weighs(2, kInt4By128));
  const double mean = (kInt4By128 + kInt8By128) / 2;
  EXPECT_THAT(dynamic(R"("+:.*layers\\.0\\..*": {"bits": 8})"), weighs(mean, mean));
  const Model wide_down = dynamic(R"(".*down_proj": {"bits": 8})");
  EXPECT_THAT(wide_down, weighs(kInt4By128, (2 * kInt4By128 + kInt8By128) / 3));
  EXPECT_EQ(wide_down.precision.experts.dtype, Dtype::kInt4);
}

const std::string kTwoGroups = R"("quant_method": "compressed-tensors", "config_groups": {
    "a": {"targets": ["re:.*self_attn.*"], "input_activations": {"num_bits": 8},
          "weights": {"num_bits": 8, "type": "float", "strategy": "block"}},
    "b": {"targets": ["re:.*experts.*(gate_up|down)_proj"], "input_activations": {"num_bits": 8},
          "weights": {"num_bits": 4, "type": "int", "group_size": 128}}})";

TEST(Quantisation, CompressedTensorsQuantisesOnlyItsTargets) {
  const Model mixed = quantised(kTwoGroups);
  EXPECT_THAT(mixed, weighs(1, kInt4By128));
  EXPECT_TRUE(mixed.precision.attention.block_scaled);
  EXPECT_EQ(activation_bits(mixed.precision.experts), 8);
  EXPECT_THAT(quantised(R"("quant_method": "compressed-tensors", "config_groups": {"a": {
                  "targets": ["re:.*mlp.experts.*"], "weights": {"num_bits": 8, "type": "int"}}})"),
              weighs(2, 1));
  EXPECT_THAT(quantised(R"("config_groups": {"a": {"targets": ["Linear", "Embedding"],
                                                   "weights": {"num_bits": 8, "type": "int"}}})"),
              weighs(1, 1, (1.0 + 2) / 2));
}

TEST(Quantisation, CompressionConfigIsAnOlderNameForTheSame) {
  EXPECT_THAT(quantised(kTwoGroups, "compression_config"), weighs(1, kInt4By128));
}

TEST(Quantisation, MlxHasOffsetsAndQuantisesTheEmbeddings) {
  const double four = 0.5 + 4.0 / 64;
  const std::string mlx = R"("group_size": 64, "bits": 4)";
  EXPECT_THAT(quantised(mlx, "quantization"), weighs(four, four, four));
  EXPECT_THAT(quantised(mlx + R"(, "lm_head": false, "model.layers.1.mlp.gate": {"bits": 6},
                                   "model.embed_tokens": {"group_size": 32, "bits": 8})",
                        "quantization"),
              weighs(four, four, (2 + 1 + 4.0 / 32) / 2));
}

TEST(Quantisation, QuarkHasAGlobalFormatAndOthersForSomeLayers) {
  const Model model = quantised(R"("quant_method": "quark", "exclude": ["*layers.0.self_attn*"],
      "global_quant_config": {"weight": {"dtype": "fp4", "group_size": 32},
                              "input_tensors": {"dtype": "fp4", "group_size": 32}},
      "layer_quant_config": {"*self_attn*": {"weight": {"dtype": "fp8_e4m3"}}},
      "kv_cache_quant_config": {"*k_proj": {}})");
  EXPECT_THAT(model, weighs((2.0 + 1) / 2, kMxfp4Bytes));
  EXPECT_EQ(model.precision.experts, (WeightFormat{.dtype = Dtype::kMxfp4, .activation_bits = 4}));
  EXPECT_EQ(model.precision.kv, Dtype::kFp8);
}

TEST(Quantisation, AutoRoundHasExtraSettingsForSomeModules) {
  EXPECT_THAT(quantised(R"("quant_method": "auto-round", "bits": 4, "group_size": 128, "sym": true,
      "data_type": "int", "extra_config": {"model.layers.0.self_attn": {"bits": 16},
                                           ".*self_attn.*": {"bits": 8}})"),
              weighs((2 + kInt8By128) / 2, kInt4By128));
}

TEST(Quantisation, TheActivationsFormatIsRead) {
  const auto scheme = [](const std::string& settings) {
    const WeightFormat format = quantised(settings).precision.experts;
    return std::string(name_of(kDtypes, format.dtype)) + " a" +
           std::to_string(activation_bits(format));
  };
  const auto tensors = [&](const std::string& group) {
    return scheme(R"("config_groups": {"a": {"targets": ["Linear"], )" + group + "}}");
  };
  const std::string fp4 = R"("weights": {"num_bits": 4, "type": "float", "group_size": 16})";
  const std::string int8 = R"("weights": {"num_bits": 8, "type": "int"})";
  EXPECT_EQ(tensors(fp4), "nvfp4 a16");
  EXPECT_EQ(tensors(fp4 + R"(, "input_activations": {"num_bits": 4})"), "nvfp4 a4");
  EXPECT_EQ(tensors(int8), "int8 a16");
  EXPECT_EQ(tensors(int8 + R"(, "input_activations": {"num_bits": 8})"), "int8 a8");
  EXPECT_EQ(scheme(kGptq), "int4 a16");
  EXPECT_EQ(scheme(R"("quant_method": "w8a8_int8")"), "int8 a8");
  EXPECT_EQ(scheme(R"("quant_method": "w4afp8")"), "int4 a8");
  EXPECT_EQ(scheme(R"("quant_algo": "W4A16_NVFP4")"), "nvfp4 a16");
  EXPECT_EQ(scheme(R"("quant_algo": "W4A8_MXFP4_FP8")"), "mxfp4 a8");
}

TEST(Quantisation, FourBitExpertsMayBeStatedBesideFp8Settings) {
  EXPECT_THAT(configured({kPlainQwen, R"("expert_dtype": "fp4", "quantization_config":
                              {"quant_method": "fp8", "weight_block_size": [128, 128]})"}),
              weighs(1, kMxfp4Bytes));
}

TEST(Quantisation, SettingsMayBeInAFileBesideTheConfig) {
  const ScratchFolder folder;
  folder.write("config.json", config_text({kPlainQwen}));
  folder.write("quantize_config.json", R"({"bits": 4, "group_size": 128, "desc_act": false})");
  EXPECT_THAT(load_model(folder.path()), weighs(kInt4By128, kInt4By128));
}

TEST(Quantisation, WhatIsNotUnderstoodIsNeverReadAsSixteenBits) {
  EXPECT_THAT(quantisation_error(R"("quant_method": "aqlm")"),
              HasSubstr("quantization_config.quant_method: moesim has no rule for \"aqlm\""));
  EXPECT_THAT(quantisation_error(R"("load_in_4bit": true)"), HasSubstr("does not name its method"));
  EXPECT_THAT(quantisation_error(R"("quant_method": "gptq", "bits": 3)"),
              HasSubstr("bits: moesim has no rule for 3-bit weights"));
  EXPECT_THAT(quantisation_error(R"("quant_algo": "FP6")"), HasSubstr("quant_algo: moesim has no"));
  EXPECT_THAT(quantisation_error(R"("config_groups": {"a": {"targets": ["re:.*blocks.*"],
                                                            "weights": {"num_bits": 4}}})"),
              HasSubstr("config_groups: moesim has no rule for these modules"));
  EXPECT_THAT(quantisation_error(R"("config_groups": {"a": {"weights": {"num_bits": 8}},
                                    "b": {"targets": ["ZetaMLP"], "weights": {"num_bits": 4}}})"),
              HasSubstr("b.targets: moesim has no rule for the class \"ZetaMLP\""));
  EXPECT_THAT(quantisation_error(R"("quant_method": "quark", "global_quant_config": {})"),
              HasSubstr("global_quant_config.weight: is missing"));
  EXPECT_THAT(config_error({kPlainQwen, R"("quantize": "int4")"}), HasSubstr("m.json: quantize:"));
  EXPECT_THAT(config_error({kPlainQwen, R"("dtype": "float8_e4m3fn")"}),
              HasSubstr("m.json: dtype:"));
}

}  // namespace
}  // namespace moesim
