#include "planning/import/import.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "calibration/validation/bench_results.hpp"
#include "models/hub_names.hpp"
#include "planning/import/hardware_choice.hpp"
#include "planning/import/hints.hpp"
#include "planning/import/pools.hpp"
#include "sim/scenario/launch_check.hpp"
#include "sim/scenario/launch_rules.hpp"

namespace moesim {
namespace {

using detail::ImportedPool;
using Pools = std::vector<ImportedPool>;

std::optional<Engine> engine_in(const Json& given) {
  const Json name = given.value("/deployment/engine"_json_pointer, Json());
  for (const Choice<Engine>& each : kEngines) {
    if (name.is_string() && name.get<std::string>() == each.name) return each.value;
  }
  return {};
}

std::optional<Dtype> dtype_of_method(const std::string& method) {
  const auto has = [&](const char* part) { return method.find(part) != std::string::npos; };
  if (has("mxfp4")) return Dtype::kMxfp4;
  if (has("fp4")) return Dtype::kNvfp4;
  if (has("awq") || has("gptq") || has("w4a")) return Dtype::kInt4;
  if (has("fp8")) return Dtype::kFp8;
  return has("int8") ? std::optional(Dtype::kInt8) : std::nullopt;
}

// A checkpoint that is at hand is read; otherwise its name has to do. Returns the format that the
// name states.
std::optional<Dtype> choose_model(const ImportedPool& pool, Json& document) {
  const std::string checkpoint = pool.text("checkpoint");
  std::error_code ignored;
  if (!document.contains("model") && !checkpoint.empty() &&
      std::filesystem::is_regular_file(Path(checkpoint) / "config.json", ignored)) {
    document["model"] = std::filesystem::absolute(checkpoint).string();
    return {};
  }
  for (const std::string& name : {checkpoint, pool.text("served_name")}) {
    const std::optional<detail::HubModel> found = detail::find_hub_model(name);
    if (!found) continue;
    document.emplace("model", Json(found->name));
    return document["model"] == found->name ? found->dtype : std::nullopt;
  }
  if (document.contains("model")) return {};
  const bool named = !checkpoint.empty() && checkpoint.find('$') == std::string::npos;
  throw InputError(
      pool.server.origin,
      fmt::format(
          "{}; add --set model=NAME, with a name from moesim catalog or the path of a config.json",
          named ? fmt::format("serves \"{:.100}\", which is not in the catalog", checkpoint)
                : "does not say which model it serves"));
}

// A prefill pool decides what concerns prompts, and the main pool the rest.
void add_prefill_pool(const ImportedPool& pool, const Model& model, Json& deployment,
                      Warnings& warnings) {
  const Json own = detail::deployment_keys(pool, model);
  for (const auto& [key, value] : own.items()) {
    if (key == "chunked_prefill" || key == "prefix_cache" || key == "graphs_with_prompts" ||
        key == "prompt_wait_steps") {
      deployment[key] = value;
    } else if ((key == "kv_dtype" || key == "moe_backend") &&
               deployment.value(key, Json()) != value) {
      warnings.push_back(
          fmt::format("The pools differ in {}; the decode pool's is simulated for both.", key));
    }
  }
  deployment["prefill"] = detail::pool_keys(pool, model);
}

void add_engine(const Pools& pools, const detail::Servers& servers, const Json& given,
                Json& deployment, Warnings& warnings) {
  const Engine engine = pools[0].server.engine.value_or(Engine::kVllm);
  deployment["engine"] = name_of(kEngines, engine);
  if (given.contains("/deployment/engine_version"_json_pointer)) return;
  std::string version = detail::version_in(servers.notes, engine);
  if (version.empty()) {
    for (const ImportedPool& pool : pools)
      version = version.empty() ? pool.meanings.last_release : version;
    warnings.push_back(fmt::format(
        "The files give no version of the engine, so {}. Set deployment.engine_version.",
        version.empty() ? "the newest is assumed"
                        : version + " is assumed, the last known with these flags"));
  }
  if (!version.empty()) deployment["engine_version"] = version;
}

void add_deployment(const Pools& pools, const detail::Servers& servers, const Json& given,
                    Json& document, Warnings& warnings) {
  const ImportedPool& main = pools[0];
  std::optional<Dtype> weights = choose_model(main, document);
  Model model;
  read_fields(Json{{"model", document["model"]}}, {}, [&](Fields& fields) {
    fields.object({"model", ""}, model, model_catalog().expander());
  });
  if (!weights) weights = dtype_of_method(main.text("quantization"));

  Json deployment;
  add_engine(pools, servers, given, deployment, warnings);
  if (weights && weights != weight_dtype(model))
    deployment["weight_dtype"] = name_of(kDtypes, *weights);
  deployment.update(detail::pool_keys(main, model));
  deployment.update(detail::deployment_keys(main, model));
  if (pools.size() > 1) add_prefill_pool(pools[1], model, deployment, warnings);
  if (pools.size() == 1 && main.phase != Phase::kBoth) {
    deployment["phase"] = main.phase == Phase::kPrefill ? "prefill" : "decode";
    warnings.emplace_back(
        "The files hold one of two pools, so it is simulated alone; give the other's too.");
  }
  const std::string policy = servers.router ? servers.router->policy : "";
  if (policy == "round_robin" || policy == "random" || policy == "cache_aware" ||
      policy == "power_of_two")
    deployment["load_balancer"] = policy;
  if (deployment.contains("speculative") &&
      !given.contains("/deployment/speculative/acceptance_rate"_json_pointer))
    warnings.emplace_back(
        "How many drafts are accepted is assumed. Set deployment.speculative.acceptance_rate.");
  document["cluster"] = Json::object();
  document["deployment"] = deployment;
  for (const ImportedPool& pool : pools) {
    const Json placement = detail::placement_keys(pool, model);
    if (!placement.is_null() && (main.phase == pool.phase || document["deployment"]["ep"] == 1))
      document.emplace("placement", Json(placement));
  }
}

// A scenario has one limit on a request's length, the decode pool's. Without one, each pool has the
// most that it can hold, and that may be what the commands say.
void drop_limit_if_derived(const Pools& pools, Json& document, Scenario& resolved) {
  if (pools.size() < 2 || !resolved.deployment.prefill ||
      pools[0].number("context") == pools[1].number("context"))
    return;
  Scenario open = resolved;
  open.deployment.max_context_tokens.reset();
  const auto listed = detail::pools_of(open.deployment);
  for (std::size_t i = 0; i < pools.size(); ++i) {
    const Pool& pool = *listed[i].pool;
    if (pools[i].number("context") !=
        detail::context_limit({open, pool}, plan_memory(open, served_model(open), pool)))
      return;
  }
  document["deployment"].erase("max_context_tokens");
  resolved = open;
}

// A stand-in, short enough for the engine's limit, for the parts that nothing gives.
void add_workload(const std::vector<Path>& results, const Json& given, Json& document,
                  Warnings& warnings) {
  constexpr int kClients = 32;
  constexpr int kPromptTokens = 1024;
  Json& workload = document["workload"] = Json::object();
  if (!results.empty())
    return detail::take_measured_load(results, document["deployment"]["replicas"], workload,
                                      warnings);
  const Json own = given.value("workload", Json::object());
  if (own.contains("trace") || own.contains("classes")) return;
  const int prompt = std::min(
      kPromptTokens, document["deployment"].value("max_context_tokens", 2 * kPromptTokens) / 2);
  workload = {{"input_tokens", prompt}, {"output_tokens", std::max(1, prompt / 4)}};
  if (own.contains("rate_per_s") || own.contains("concurrency")) return;
  workload["concurrency"] = kClients;
  warnings.emplace_back(
      "The workload is a placeholder. Put your own in the file, or import a benchmark's result or "
      "two Prometheus scrapes with the rest.");
}

}  // namespace

Imported import_scenario(const std::vector<Path>& files, const std::vector<std::string>& settings) {
  std::vector<Path> results;
  std::vector<Path> launches;
  for (const Path& file : files) (is_bench_result(file) ? results : launches).push_back(file);
  if (launches.empty())
    throw InputError(
        "no file says what was deployed; add the engine's launch command, config or start-up log");
  Json given = Json::object();
  apply_settings(given, settings);
  const detail::Servers servers = detail::read_servers(launches);
  if (servers.all.empty())
    throw InputError(launches[0].string(), "starts only a router; add the servers' commands");
  Imported imported{.warnings = servers.warnings};
  const Pools pools = detail::pools_among(servers, engine_in(given), imported.warnings);

  Json document{{"format_version", kFormatVersion}};
  if (given.contains("model")) document["model"] = given["model"];
  add_deployment(pools, servers, given, document, imported.warnings);
  add_workload(results, given, document, imported.warnings);
  if (const std::string node = detail::node_in(servers.notes); !node.empty())
    document["cluster"]["node"] = node;
  apply_settings(document, settings);
  imported.scenario = detail::settle_hardware(pools, document, imported.warnings);
  if (!given.contains("/deployment/max_context_tokens"_json_pointer))
    drop_limit_if_derived(pools, document, imported.scenario);
  imported.text = json_text(document);

  for (const ImportedPool& pool : pools) {
    for (std::string& flag : detail::unsimulated_flags(pool, imported.scenario.model))
      warn_once(imported.unsimulated, std::move(flag));
  }
  if (!imported.unsimulated.empty())
    imported.warnings.push_back(
        fmt::format("These settings may affect speed, and are not simulated: {}.",
                    fmt::join(imported.unsimulated, ", ")));
  if (const LaunchCheck check = check_launch(imported.scenario); !check.possible) {
    imported.warnings.push_back(
        fmt::format("By moesim's rules for {} this would not start: {}. If it does, check the node "
                    "and the version.",
                    check.release, fmt::join(check.reasons, "; ")));
  }
  return imported;
}

}  // namespace moesim
