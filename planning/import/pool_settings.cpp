#include "planning/import/pool_settings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <boost/algorithm/string.hpp>
#include <cmath>

#include "core/lines.hpp"

namespace moesim::detail {
namespace {

// The default of --max-prefill-tokens, which is a rank's and is not divided by dp.
constexpr int kSglangPrefillCap = 16384;

// vLLM takes 32k for 32,000 and 32K for 32,768.
std::optional<double> parse_count(std::string_view text) {
  for (const auto& [suffix, factor] :
       {std::pair{'k', 1e3}, {'K', 1024.0}, {'m', 1e6}, {'M', 1048576.0}}) {
    if (!text.ends_with(suffix)) continue;
    const std::optional<double> number = parse_number(text.substr(0, text.size() - 1));
    return number ? std::optional(std::round(*number * factor)) : number;
  }
  return parse_number(text);
}

int count_of(const ImportedPool& pool, std::string_view placeholder, int otherwise = 0) {
  const double value = pool.number(placeholder).value_or(0);
  return value >= 1 ? static_cast<int>(std::min(value, 1e9)) : otherwise;
}

void set_count(Json& keys, const char* key, int value) {
  if (value > 0) keys[key] = value;
}

std::string_view exchange_of(const ImportedPool& pool) {
  for (const Choice<AllToAll>& each : kAllToAlls) {
    if (pool.has(each.name)) return each.name;
  }
  return {};
}

// vLLM counts the GPUs of one attention rank, and the others those of all. Without dp attention,
// SGLang's dp is whole replicas, and its exchanges spread the experts over every GPU.
void add_layout(const ImportedPool& pool, const Model& model, Json& keys) {
  const Engine engine = pool.server.engine.value_or(Engine::kVllm);
  const bool spread =
      pool.has("dp_attention") && (engine != Engine::kVllm || model.experts.count > 0);
  const int stage = count_of(pool, "stage_gpus", 1);
  const int copies = count_of(
      pool, "dp", engine == Engine::kSglang || engine == Engine::kVllm || !spread ? 1 : stage);
  const int dp = spread ? copies : 1;
  if (engine != Engine::kVllm && stage % dp != 0)
    throw InputError(
        pool.server.origin,
        fmt::format("cuts {} GPUs into {} attention ranks; make the one a multiple of the other",
                    stage, dp));
  const int tp = engine == Engine::kVllm ? count_of(pool, "tp", 1) : stage / dp;
  const bool all_ranks = (pool.has("expert_parallel") && !pool.number("ep")) ||
                         (engine == Engine::kSglang && !exchange_of(pool).empty());
  keys["replicas"] = std::int64_t{pool.server.copies} * (copies / dp);
  keys["tp"] = tp;
  keys["dp"] = dp;
  keys["ep"] =
      model.experts.count == 0 ? 1 : (all_ranks ? std::int64_t{tp} * dp : count_of(pool, "ep", 1));
  if (const int pp = count_of(pool, "pp"); pp > 1) keys["pp"] = pp;
  if (const int cp = count_of(pool, "cp"); cp > 1) keys["cp"] = cp;
}

// SGLang's default chunk depends on the GPU, so it is not known here whether a cap is below it.
bool has_default_chunk(const ImportedPool& pool) {
  return pool.server.engine == Engine::kSglang && !pool.number("replica_batch_tokens");
}

// SGLang's chunk and requests are totals over the attention ranks, but its log has a rank's chunk.
// Its step takes prompts until either the chunk or the cap on prefill tokens is used up.
void add_limits(const ImportedPool& pool, Json& keys) {
  const int dp = keys["dp"];
  const auto of_rank = [&](std::string_view total, std::string_view own, int by_default) {
    const int ranks = pool.server.lists_defaults && own == "batch_tokens" ? 1 : dp;
    const int shared = count_of(pool, total) > 0 ? std::max(1, count_of(pool, total) / ranks) : 0;
    const int given = count_of(pool, own, by_default);
    return shared > 0 && given > 0 ? std::min(shared, given) : std::max(shared, given);
  };
  const int cap = pool.server.engine == Engine::kSglang ? kSglangPrefillCap : 0;
  if (!has_default_chunk(pool))
    set_count(keys, "max_batch_tokens", of_rank("replica_batch_tokens", "batch_tokens", cap));
  set_count(keys, "max_batch_requests", of_rank("replica_batch_requests", "batch_requests", 0));
  set_count(keys, "max_kv_tokens", count_of(pool, "kv_tokens"));
  if (const std::optional<double> fraction = pool.number("memory_fraction"))
    keys["memory_fraction"] = *fraction;
}

int draft_tokens(const ImportedPool& pool) {
  if (!pool.has("mtp") && !pool.has("draft_model") && !pool.has("ngram")) return 0;
  return count_of(pool, "step_tokens", 1 + count_of(pool, "drafts", 1)) - 1;
}

void add_graphs(const ImportedPool& pool, Json& keys) {
  const std::int64_t requests = count_of(pool, "graph_sizes", count_of(pool, "graph_requests"));
  if (requests > 0) keys["graph_max_tokens"] = requests * (1 + draft_tokens(pool));
  set_count(keys, "graph_max_tokens",
            count_of(pool, "graph_token_sizes", count_of(pool, "graph_tokens")));
  set_count(keys, "prompt_graph_max_tokens",
            count_of(pool, "prompt_graph_sizes", count_of(pool, "prompt_graph_tokens")));
  if (pool.has("no_graphs") || pool.has("no_decode_graphs")) keys["graph_max_tokens"] = 0;
  if (pool.has("no_graphs") || pool.has("eager_prompts") || pool.text("prompt_graph_tokens") == "0")
    keys["prompt_graph_max_tokens"] = 0;
}

}  // namespace

std::string ImportedPool::text(std::string_view placeholder) const {
  const auto found = meanings.values.find(placeholder);
  return found == meanings.values.end() ? "" : found->second.value;
}

std::optional<double> ImportedPool::number(std::string_view placeholder) const {
  const auto found = meanings.values.find(placeholder);
  if (found == meanings.values.end() || found->second.value == "auto") return {};
  const auto& [name, value] = found->second;
  Words items;
  boost::split(items, value, boost::is_any_of(", "), boost::token_compress_on);
  std::optional<double> largest;
  for (const std::string& item : items) {
    const std::optional<double> each = parse_count(item);
    if (!each) {
      throw InputError(server.origin,
                       fmt::format("--{} is \"{:.60}\", which is no number; {}", name, value,
                                   value.find('$') == std::string::npos
                                       ? "mend it"
                                       : "set that variable at the top of the file"));
    }
    largest = std::max(largest, each);
  }
  return largest;
}

Json pool_keys(const ImportedPool& pool, const Model& model) {
  Json keys = Json::object();
  add_layout(pool, model, keys);
  add_limits(pool, keys);
  add_graphs(pool, keys);
  const std::string_view exchange = exchange_of(pool);
  const bool usable = keys["ep"] > 1 && (keys["dp"] > 1 || pool.server.engine == Engine::kSglang);
  if (!exchange.empty() && usable) keys["all_to_all"] = exchange;
  for (const char* overlap : {"dual_batch_overlap", "shared_expert_overlap"}) {
    if (pool.has(overlap)) keys[overlap] = true;
  }
  return keys;
}

Flags flags_without_keys(const ImportedPool& pool, const Model& model) {
  Flags flags;
  // All-gather is what a pool without an exchange does anyway.
  const std::string_view exchange = exchange_of(pool);
  if (!exchange.empty() && exchange != name_of(kAllToAlls, AllToAll::kGatherScatter) &&
      !pool_keys(pool, model).contains("all_to_all"))
    flags.push_back(pool.meanings.switches.find(exchange)->second);
  if (has_default_chunk(pool) &&
      count_of(pool, "batch_tokens", kSglangPrefillCap) < kSglangPrefillCap)
    flags.push_back(pool.meanings.values.at("batch_tokens"));
  // A size that is a ratio, or the engine's default, is not read.
  if (pool.has("kv_in_host") &&
      pool.number("gpu_host_gb").value_or(0) + pool.number("rank_host_gib").value_or(0) <= 0)
    flags.push_back(pool.meanings.switches.at("kv_in_host"));
  return flags;
}

Json deployment_keys(const ImportedPool& pool, const Model& model) {
  Json keys = Json::object();
  const std::string kv = pool.text("kv_dtype");
  if (pool.has("fp8_kv")) keys["kv_dtype"] = "fp8";
  if (kv == "bf16" || kv == "bfloat16") keys["kv_dtype"] = "bf16";
  set_count(keys, "max_context_tokens", count_of(pool, "context"));
  set_count(keys, "block_tokens", count_of(pool, "block_tokens"));
  set_count(keys, "max_queued_requests", count_of(pool, "queued_requests"));
  for (const std::string key : {"prefix_cache", "chunked_prefill", "overlap_scheduling"}) {
    if (pool.has(key) || pool.has("no_" + key)) keys[key] = !pool.has("no_" + key);
  }
  if (pool.has("prompt_graphs") && !pool.has("eager_prompts")) keys["graphs_with_prompts"] = true;
  if (const int interval = count_of(pool, "stream_interval"); interval > 1)
    keys["stream_interval"] = interval;
  if (const int steps = count_of(pool, "wait_steps");
      pool.has("prompt_wait") && !(steps == 1 && pool.server.lists_defaults))
    set_count(keys, "prompt_wait_steps", steps);
  for (const char* balancer : {"round_robin", "fewest_requests", "least_loaded"}) {
    if (pool.has(fmt::format("dp_{}", balancer)) && pool.has("dp_attention"))
      keys["dp_balancer"] = balancer;
  }
  if (const int drafts = draft_tokens(pool); drafts > 0) {
    keys["speculative"]["tokens"] = drafts;
    if (pool.has("ngram")) keys["speculative"]["draft_layers"] = 0;
  }
  const std::string backend = pool.text("moe_backend");
  if (!backend.empty() && backend != "auto" && !pool.has("mega_moe") && model.experts.count > 0)
    keys["moe_backend"] = backend;
  return keys;
}

// SGLang gives each GPU's size in GB, and vLLM that of an attention rank in GiB.
Json offload_keys(const ImportedPool& pool, const Pool& layout, const Node& node) {
  const Bytes of_rank = mebibytes(1024 * pool.number("rank_host_gib").value_or(0));
  const double of_gpu_gb =
      pool.number("gpu_host_gb").value_or(in_gb(of_rank) / (layout.tp * layout.pp));
  if (!pool.has("kv_in_host") || of_gpu_gb <= 0) return {};
  Json keys{{"host_gb", std::round(of_gpu_gb * node.gpus)}};
  if (pool.has("kv_written_back")) keys["writes"] = "write_back";
  return keys;
}

// SGLang keeps copies of experts even where it never moves them.
Json placement_keys(const ImportedPool& pool, const Model& model) {
  if (model.experts.count == 0) return {};
  const int slots = count_of(pool, "slots");
  const int redundant = slots > 0 ? slots - model.experts.count : count_of(pool, "redundant");
  const bool balanced =
      pool.server.engine == Engine::kTrtllm ? slots > 0 : pool.has("balanced_placement");
  if (balanced || redundant > 0) return {{"policy", "balanced"}, {"redundant_experts", redundant}};
  return pool.has("round_robin_placement") ? Json{{"policy", "round_robin"}} : Json();
}

}  // namespace moesim::detail
