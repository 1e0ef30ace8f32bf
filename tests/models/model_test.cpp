#include "core/csv.hpp"
#include "models/operators.hpp"
#include "models/sizes.hpp"
#include "tests/models/configs.hpp"

namespace moesim {
namespace {

using testing::HasSubstr;

Model published_model(const std::string& name) {
  const Path folder = data_path("models/" + name);
  return load_model(std::filesystem::exists(folder) ? folder : Path(folder.string() + ".json"));
}

constexpr std::string_view kTinyModel = R"({
  "layers": 3, "first_dense_layers": 1, "hidden": 8, "vocabulary": 10, "dense_width": 16,
  "attention": {"heads": 4, "kv_heads": 2}, "experts": {"count": 4, "top_k": 1, "width": 2}})";

TEST(Model, SizesOfATinyModelMatchASumOnPaper) {
  const auto model = from_json_text<Model>(kTinyModel);
  const int outside = 2 * 8 * 10 + 8;                 // embedding, head, final norm
  const int every = 2 * 8 + 8 * (8 + 4 + 4) + 8 * 8;  // norms, q k v, output
  const int expert = 3 * 8 * 2;
  const int total = outside + 3 * every + 3 * 8 * 16 + 2 * (8 * 4 + 4 * expert);
  EXPECT_EQ(count_parameters(model).total, total);
  EXPECT_EQ(count_parameters(model).active, total - 2 * 3 * expert);
  EXPECT_EQ(weight_bytes(model), Bytes{2.0 * total});
}

TEST(Model, EveryPublishedConfigHasItsKnownSizes) {
  SKIP_WITHOUT_DATA();
  CsvReader table(data_path("models/expected.csv"));
  int rows = 0;
  for (; table.next(); ++rows) {
    SCOPED_TRACE(table.text("name"));
    const Model model = published_model(std::string(table.text("name")));
    const CacheSizes cache = cache_sizes(model, Dtype::kBf16);
    EXPECT_EQ(count_parameters(model).total, table.integer(table.column("total")));
    EXPECT_EQ(count_parameters(model).active, table.integer(table.column("active")));
    EXPECT_EQ(cache.per_token.value, table.number("kv_bytes_per_token_bf16"));
    EXPECT_EQ(cache.per_token_beyond_window.value,
              table.number("kv_bytes_per_token_beyond_window"));
    EXPECT_EQ(cache.fixed_state.value, table.number("fixed_state_bytes_per_request_bf16"));
    EXPECT_EQ(model.attention.window, table.optional_integer("window").value_or(0));
    EXPECT_EQ(model.moe_layers(), table.integer("moe_layers"));
    EXPECT_EQ(model.experts.shared_width, table.integer("shared_width"));
  }
  EXPECT_GE(rows, 29);
}

TEST(Model, QuantisationFollowsTheIgnoreListsAndSideFiles) {
  SKIP_WITHOUT_DATA();
  const auto dtypes = [](const std::string& name) {
    const Precision p = published_model(name).precision;
    std::string text;
    for (const Dtype dtype : {p.attention.dtype, p.attention_output.value_or(p.attention).dtype,
                              p.dense.dtype, p.experts.dtype, p.kv}) {
      text += std::string(name_of(kDtypes, dtype)) + " ";
    }
    return text;
  };
  EXPECT_EQ(dtypes("MiniMax-M2"), "fp8 fp8 fp8 fp8 bf16 ");
  EXPECT_EQ(dtypes("Kimi-K2.5-INT4"), "bf16 bf16 bf16 int4 bf16 ");
  EXPECT_EQ(dtypes("Llama-4-Scout-FP8"), "bf16 bf16 fp8 fp8 bf16 ");
  EXPECT_EQ(dtypes("DeepSeek-V3.1-NVFP4"), "bf16 nvfp4 nvfp4 nvfp4 fp8 ");
  EXPECT_EQ(dtypes("Qwen3-235B-A22B-NVFP4"), "nvfp4 nvfp4 nvfp4 nvfp4 fp8 ");
  EXPECT_EQ(published_model("gpt-oss-120b").precision.attention.dtype, Dtype::kBf16);
  EXPECT_EQ(weight_dtype(published_model("gpt-oss-120b")), Dtype::kMxfp4);
  EXPECT_TRUE(published_model("Qwen3-30B-A3B-FP8").precision.experts.block_scaled);
}

TEST(Model, TheCatalogAgreesWithThePublishedConfigs) {
  SKIP_WITHOUT_DATA();
  int compared = 0;
  for (const auto& entry : std::filesystem::directory_iterator(data_path("models"))) {
    for (const std::string_view name : model_catalog().names()) {
      if (folded(entry.path().filename().string()) != folded(name) + "json") continue;
      Model published = load_model(entry.path());
      published.name = name;
      published.checkpoint = load_model(name).checkpoint;
      if (published.vision_tower_parameters == 0) {  // some copies lack their vision_config
        published.vision_tower_parameters = load_model(name).vision_tower_parameters;
      }
      EXPECT_EQ(to_json_text(load_model(name)), to_json_text(published));
      ++compared;
    }
  }
  EXPECT_GE(compared, 20);
}

TEST(Model, EveryCatalogEntrySurvivesWritingAndReading) {
  for (const std::string_view name : model_catalog().names()) {
    const Model model = load_model(name);
    const auto again = from_json_text<Model>(to_json_text(model));
    EXPECT_EQ(model.name, name);
    EXPECT_EQ(to_json_text(again), to_json_text(model));
    EXPECT_EQ(count_parameters(again).total, count_parameters(model).total);
  }
  EXPECT_NEAR(count_parameters(load_model("llama-3.1-405b")).total, 405e9, 1e9);
  EXPECT_NEAR(count_parameters(load_model("mixtral-8x22b")).total, 141e9, 1e9);
}

TEST(Model, KvHeadsAndLatentsAreReplicatedNotCut) {
  const Model qwen = load_model("qwen3-235b-a22b");
  EXPECT_EQ(kv_bytes_per_token(qwen, 4), Bytes{2 * 128 * 2});  // one of its 4 KV heads
  EXPECT_EQ(kv_bytes_per_token(qwen, 8), kv_bytes_per_token(qwen, 4));
  const Model deepseek = load_model("deepseek-v3");
  EXPECT_EQ(kv_bytes_per_token(deepseek, 8), Bytes{(512 + 64) * 2});
  EXPECT_EQ(attention_projections(deepseek, Reach::kFull, 8)[0].outputs, 1536 + 512 + 64);
  EXPECT_EQ(prefill_shape(deepseek, 8).kv_heads, 16);
  EXPECT_EQ(decode_shape(deepseek, 8).qk_dim, 576);
}

TEST(Model, FourBitDtypesChangeOnlyTheExperts) {
  const Model model = with_weight_dtype(load_model("deepseek-v3"), Dtype::kInt4);
  EXPECT_EQ(model.precision.experts.dtype, Dtype::kInt4);
  EXPECT_EQ(model.precision.attention, (WeightFormat{Dtype::kFp8, true}));
  EXPECT_EQ(with_weight_dtype(model, Dtype::kBf16).precision.attention, WeightFormat{});
}

TEST(Model, AnIgnoreListMayHoldPatternsThatWouldBacktrack) {
  const ScratchFolder folder;
  const Model model = load_model(folder.write("m.json", R"({
    "model_type": "mixtral", "hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2,
    "num_attention_heads": 2, "num_local_experts": 4, "num_experts_per_tok": 2, "vocab_size": 10,
    "max_position_embeddings": 100, "quantization_config":
    {"quant_method": "fp8", "ignore": ["re:(.*)*(.*)*(.*)*z", "re:(?!.*experts).*self_attn"]}})"));
  EXPECT_EQ(model.precision.attention.dtype, Dtype::kBf16);
  EXPECT_EQ(model.precision.experts.dtype, Dtype::kFp8);
}

TEST(Model, BadFilesSayWhatToChange) {
  const ScratchFolder folder;
  const auto error = [&](std::string_view text) {
    return input_error([&] { load_model(folder.write("m.json", text)); });
  };
  EXPECT_THAT(error(R"({"model_type": "mamba"})"), HasSubstr("moesim's own format"));
  EXPECT_THAT(error(R"({"model_type": "llama"})"), HasSubstr("m.json: hidden_size: is missing"));
  EXPECT_THAT(error(R"({"base": "mixtral-8x7b", "experts": {"top_k": 9}})"),
              HasSubstr("experts.top_k"));
  EXPECT_THAT(error(R"({"base": "mixtral-8x7b", "attention_pattern": ["sliding"]})"),
              HasSubstr("attention.window"));
  EXPECT_THAT(error(R"({"base": "mixtral-8x7b", "format_version": 2})"), HasSubstr("newer"));
}

}  // namespace
}  // namespace moesim
