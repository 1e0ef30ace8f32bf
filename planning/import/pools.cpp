#include "planning/import/pools.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/lines.hpp"

namespace moesim::detail {
namespace {

// vLLM's kv_both and TensorRT-LLM's transceiver say only that there are two pools.
std::optional<Phase> phase_of(const Server& server, const FlagMeanings& meanings) {
  const bool prefill = meanings.features.contains("prefill_pool");
  const bool decode = meanings.features.contains("decode_pool");
  if (prefill != decode && !(server.engine == Engine::kTrtllm && server.phase))
    return prefill ? Phase::kPrefill : Phase::kDecode;
  if (server.phase) return server.phase;
  return prefill ? std::nullopt : std::optional(Phase::kBoth);
}

// On a further host of a replica that another command heads.
bool is_follower(const Server& server) {
  const Flag* rank = find_flag(server.flags, "node-rank");
  return find_flag(server.flags, "headless") != nullptr
             ? find_flag(server.flags, "headless")->value == "true"
             : rank != nullptr && parse_number(rank->value) > 0;
}

bool alike(const FlagMeanings& a, const FlagMeanings& b) {
  return a.features == b.features && std::ranges::all_of(a.values, [&](const auto& each) {
           const auto other = b.values.find(each.first);
           return !may_affect_speed(each.second) ||
                  (other != b.values.end() && other->second.value == each.second.value);
         });
}

// A log restates a command, or a config adds to a log. Like commands are replicas.
// Logs are joined last, so their flags come after the others.
void join(ImportedPool& pool, const ImportedPool& other, Warnings& warnings) {
  Server& server = pool.server;
  if (server.from_log != other.server.from_log) {
    const Flags& added = other.server.flags;
    server.flags.insert(server.flags.end(), added.begin(), added.end());
    if (other.server.kv_tokens) server.kv_tokens = other.server.kv_tokens;
    server.lists_defaults |= other.server.lists_defaults;
    pool.meanings = meanings_of(server.flags, server.engine.value_or(Engine::kVllm));
  } else if (alike(pool.meanings, other.meanings)) {
    server.copies += other.server.copies;
  } else {
    warnings.push_back(fmt::format(
        "{} starts another server than {}, and is left out; a pool's replicas are alike.",
        other.server.origin, server.origin));
  }
}

std::string as_written(const Flag& flag) {
  return flag.value == "true" ? flag.name : fmt::format("{}={:.40}", flag.name, flag.value);
}

}  // namespace

std::vector<ImportedPool> pools_among(const Servers& servers, std::optional<Engine> engine,
                                      Warnings& warnings) {
  std::vector<Server> all = servers.all;
  if (!std::ranges::all_of(all, is_follower)) std::erase_if(all, is_follower);
  std::ranges::stable_sort(all, {}, &Server::from_log);
  Flags together;
  for (const Server& server : all) {
    if (!engine) engine = server.engine;
    together.insert(together.end(), server.flags.begin(), server.flags.end());
  }
  const Engine chosen = engine ? *engine : likeliest_engine(together);
  std::vector<ImportedPool> pools;
  for (Server& server : all) {
    if (server.engine.value_or(chosen) != chosen) {
      throw InputError(server.origin, fmt::format("is for {}, not {}; give the files of one engine",
                                                  name_of(kEngines, server.engine.value_or(chosen)),
                                                  name_of(kEngines, chosen)));
    }
    const bool guessed = !std::exchange(server.engine, chosen);
    ImportedPool pool{server, meanings_of(server.flags, chosen)};
    if (guessed && pool.meanings.values.empty())
      throw InputError(server.origin,
                       "has no command of an engine, and no setting of one that moesim knows; give "
                       "a launch script, a config or a start-up log");
    const bool has_prefill = std::ranges::count(pools, Phase::kPrefill, &ImportedPool::phase) > 0;
    pool.phase =
        phase_of(server, pool.meanings).value_or(has_prefill ? Phase::kDecode : Phase::kPrefill);
    auto same = std::ranges::find(pools, pool.phase, &ImportedPool::phase);
    if (server.from_log && pools.size() == 1 && pool.phase == Phase::kBoth) same = pools.begin();
    if (same == pools.end())
      pools.push_back(std::move(pool));
    else
      join(*same, pool, warnings);
  }
  std::ranges::stable_sort(pools, {},
                           [](const ImportedPool& pool) { return pool.phase == Phase::kPrefill; });
  if (pools.size() > 1 && (pools.size() > 2 || pools[1].phase != Phase::kPrefill))
    throw InputError(
        pools[1].server.origin,
        "is of a second deployment; give one pool, or a prefill pool and a decode pool");
  for (ImportedPool& pool : pools) {
    if (!servers.router || !servers.router->servers.contains(pool.phase)) continue;
    pool.server.copies = std::max(pool.server.copies, servers.router->servers.at(pool.phase));
  }
  return pools;
}

// Of a log's list of every setting, only switches that are on and backends are likely to be
// choices.
std::vector<std::string> unsimulated_flags(const ImportedPool& pool, const Model& model) {
  std::vector<std::string> flags;
  Flags unread = pool.meanings.unread;
  const std::string kv = pool.text("kv_dtype");
  if (!kv.empty() && kv != "auto" && kv != "fp8" && kv != "bf16" && kv != "bfloat16")
    unread.push_back(pool.meanings.values.at("kv_dtype"));
  if (pool.text("dtype").starts_with("float32")) unread.push_back(pool.meanings.values.at("dtype"));
  for (const Flag& flag : unread) {
    const bool chosen = !pool.server.lists_defaults ||
                        (flag.value == "true" &&
                         (flag.name.starts_with("enable") || flag.name.starts_with("disable"))) ||
                        flag.name == "attention-backend";
    if (chosen && may_affect_speed(flag)) flags.push_back(as_written(flag));
  }
  for (const Flag& flag : flags_without_keys(pool, model)) flags.push_back(as_written(flag));
  return flags;
}

}  // namespace moesim::detail
