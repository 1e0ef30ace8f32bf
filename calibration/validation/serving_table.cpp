#include "calibration/validation/serving_table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/csv.hpp"
#include "sim/scenario/memory.hpp"

namespace moesim {
namespace {

// What an empty cell stands for.
constexpr int kDecodePoolReply = 100;
constexpr int kSteadyWaves = 10;  // times that the deployment fills, with no count of requests

CsvReader open_table(const Path& file) {
  return CsvReader(file, {"model", "node", "engine", "tp", "input_tokens", "tpot_mean_ms"});
}

std::string lower(std::string_view text) {
  std::string result(text);
  std::ranges::transform(result, result.begin(), [](unsigned char c) { return std::tolower(c); });
  return result;
}

// Turns the reader's current row into a scenario document.
class RowDocument {
 public:
  explicit RowDocument(const CsvReader& row) : row_(&row) {}

  Json document() const {
    Json scenario{{"model", model()}, {"cluster", cluster()}, {"deployment", deployment()}};
    add_experts(scenario);
    scenario["workload"] = workload();
    return scenario;
  }

  bool random_tokens() const {
    return row_->optional_text("routing_file").empty() && word("expert_balance") != "perfect";
  }

 private:
  std::string word(std::string_view column) const { return lower(row_->optional_text(column)); }

  void copy_word(Json& to, std::string_view column) const {
    if (const std::string text = word(column); !text.empty()) to[column] = text;
  }

  void copy_integer(Json& to, std::string_view key, std::string_view column) const {
    if (const auto value = row_->optional_integer(column)) to[key] = *value;
  }

  void copy_flag(Json& to, std::string_view column) const {
    const std::string text = word(column);
    if (text.empty()) return;
    const bool on = text == "true" || text == "1" || text == "yes";
    if (!on && text != "false" && text != "0" && text != "no") {
      row_->fail(column, "must be true or false");
    }
    to[column] = on;
  }

  // A file beside the table, or else a catalog name.
  std::string file_or_name(std::string_view column) const {
    const Path file = Place{row_->file()}.resolve(row_->text(column));
    std::error_code ignored;
    return std::filesystem::exists(file, ignored) ? file.string() : std::string(row_->text(column));
  }

  std::string model() const {
    return model_catalog().contains(word("model")) ? word("model") : file_or_name("model");
  }

  Json cluster() const {
    Json cluster{
        {"node", node_catalog().contains(word("node")) ? word("node") : file_or_name("node")}};
    copy_integer(cluster, "nodes", "nodes");
    copy_word(cluster, "fabric");
    if (!cluster.contains("fabric") && cluster.value("nodes", 1) > 1) cluster["fabric"] = "ib-ndr";
    return cluster;
  }

  Json pool(const std::string& prefix) const {
    Json pool = Json::object();
    for (const char* key : {"replicas", "tp", "dp", "ep", "pp"})
      copy_integer(pool, key, prefix + key);
    if (pool.empty() && !prefix.empty()) return pool;
    for (const char* key : {"max_batch_tokens", "max_batch_requests"}) copy_integer(pool, key, key);
    if (const auto share = row_->optional_number("memory_fraction"))
      pool["memory_fraction"] = *share;
    copy_word(pool, "all_to_all");
    copy_flag(pool, "dual_batch_overlap");
    return pool;
  }

  Json deployment() const {
    Json deployment = pool("");
    for (const char* key : {"engine", "weight_dtype", "kv_dtype", "phase"})
      copy_word(deployment, key);
    copy_flag(deployment, "prefix_cache");
    copy_integer(deployment, "stream_interval", "stream_interval");
    if (const Json prefill = pool("prefill_"); !prefill.empty()) deployment["prefill"] = prefill;
    return deployment;
  }

  void add_experts(Json& scenario) const {
    const std::string balance = word("expert_balance");
    if (balance == "perfect") {
      scenario["routing"] = "uniform";
    } else if (!row_->optional_text("routing_file").empty()) {
      scenario["routing"] = {{"source", "counts"}, {"file", file_or_name("routing_file")}};
    }
    if (balance == "placed") {
      scenario["placement"]["policy"] = "balanced";
    } else if (!balance.empty() && balance != "perfect") {
      row_->fail("expert_balance", "must be placed, perfect or empty");
    }
    if (const auto redundant = row_->optional_integer("redundant_experts"); redundant > 0) {
      scenario["placement"]["redundant_experts"] = *redundant;
    }
  }

  Json length(int most) const {
    const double ratio = row_->optional_number("min_length_ratio", kFraction).value_or(1);
    const int least = std::max(1, static_cast<int>(most * ratio));
    return least >= most ? Json(most) : Json{{"uniform", {least, most}}};
  }

  Json workload() const {
    const std::string phase = word("phase");
    const std::optional<int> reply = row_->optional_integer("output_tokens");
    if (!reply && phase != "prefill" && phase != "decode") row_->fail("output_tokens", "is empty");
    Json workload{
        {"input_tokens", length(row_->integer("input_tokens"))},
        {"output_tokens", length(reply.value_or(phase == "decode" ? kDecodePoolReply : 1))}};
    copy_integer(workload, "concurrency", "concurrency");
    copy_integer(workload, "requests", "requests");
    if (const auto rate = row_->optional_number("rate_per_s")) workload["rate_per_s"] = *rate;
    return workload;
  }

  const CsvReader* row_;
};

// The requests that the deployment holds at once.
double requests_held(const Scenario& scenario, int input_tokens) {
  const Pool& pool = scenario.deployment.pool;
  double each = ceil_div(pool.max_batch_tokens, input_tokens);
  if (scenario.deployment.phase != Phase::kPrefill) {
    const MemoryPlan plan = plan_memory(scenario, served_model(scenario), pool);
    each = plan.kv /
           plan.footprint.of(input_tokens + scenario.workload.output_tokens.parameters.back());
  }
  return std::clamp<double>(each, 1, pool.max_batch_requests) * pool.dp * pool.replicas;
}

// Fills the empty cells that depend on the engine's defaults.
Scenario completed(const Scenario& given, const CsvReader& row) {
  Scenario scenario = resolve(given);
  const int longest = row.integer("input_tokens");
  Deployment& deployment = scenario.deployment;
  if (!row.optional_integer("max_batch_tokens") || !deployment.chunked_prefill) {
    Pool& pool = deployment.prefill ? *deployment.prefill : deployment.pool;
    const bool beside_decodes = !deployment.chunked_prefill && !deployment.prefill &&
                                !row.optional_integer("max_batch_tokens");
    pool.max_batch_tokens =
        std::max(pool.max_batch_tokens, longest + (beside_decodes ? pool.max_batch_requests : 0));
  }
  Workload& workload = scenario.workload;
  if (!row.optional_integer("requests") && !workload.concurrency && !workload.rate_per_s) {
    workload.requests = std::llround(kSteadyWaves * requests_held(scenario, longest));
  }
  return resolve(scenario);
}

void read_row(const CsvReader& row, const std::vector<std::string>& settings, MeasuredRun& run) {
  for (std::size_t i = 0; i < kMetrics.size(); ++i) {
    run.measured[i] = row.optional_number(kMetrics[i].column, kPositive);
  }
  const RowDocument reader(row);
  Json document = reader.document();
  document["name"] = run.id;
  apply_settings(document, settings);
  run.random_tokens = reader.random_tokens() && !document.contains("routing");
  const Scenario scenario = completed(from_json<Scenario>(document, Place{}), row);
  run.scenario = scenario;
  run.release = release_of(scenario.deployment.engine, row.optional_text("engine_version"));
  run.scenario =
      with_costs(run, document["deployment"].contains("profile")
                          ? costs_of(scenario)
                          : engine_costs_catalog().load<EngineCosts>(kReleases[run.release].name));
}

}  // namespace

std::vector<MeasuredRun> read_serving_table(const Path& file,
                                            const std::vector<std::string>& settings) {
  CsvReader table = open_table(file);
  for (const char* column : {"model", "node", "input_tokens"}) table.column(column);
  if (std::ranges::none_of(kMetrics, [&](const Metric& m) { return table.has(m.column); })) {
    throw InputError(file.string(), "has no measured column; add one, such as tpot_mean_ms");
  }
  std::vector<MeasuredRun> runs;
  while (table.next()) {
    MeasuredRun& run = runs.emplace_back();
    run.id = table.optional_text("id");
    if (run.id.empty()) run.id = fmt::format("row{}", runs.size());
    run.series = table.optional_text("series");
    if (run.series.empty()) run.series = run.id;
    try {
      read_row(table, settings, run);
    } catch (const InputError& error) {
      const bool placed = std::string_view(error.what()).starts_with(table.place());
      run.error = placed ? error.what() : fmt::format("{}: {}", table.place(), error.what());
    }
  }
  if (runs.empty()) throw InputError(file.string(), "has no rows; add one for each benchmark run");
  return runs;
}

bool is_serving_table(const Path& file) {
  try {
    const CsvReader table = open_table(file);
    return table.has("model") && table.has("input_tokens");
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace moesim
