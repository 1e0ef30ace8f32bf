#include "calibration/validation/serving_table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <boost/math/tools/roots.hpp>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>
#include <set>
#include <sstream>

#include "core/csv.hpp"
#include "sim/scenario/engine_defaults.hpp"
#include "sim/scenario/engine_release.hpp"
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

// Columns that are read, or that only say where a row is from.
bool is_known_column(std::string_view header) {
  constexpr std::string_view kOfRun =
      "id series source note notes comment model node nodes fabric engine engine_version date "
      "weight_dtype kv_dtype phase batching load_balancer prefix_cache overlap_scheduling "
      "graphs_with_prompts graph_max_requests trim_windows stream_interval block_tokens "
      "speculative_tokens acceptance_length acceptance_rate draft_layers expert_balance "
      "routing_file redundant_experts input_tokens output_tokens min_length_ratio concurrency "
      "requests rate_per_s burstiness prompt_wait_steps recv_interval max_context_tokens";
  constexpr std::string_view kOfPool =
      "replicas tp dp ep pp max_batch_tokens max_batch_requests graph_max_tokens memory_fraction "
      "all_to_all dual_batch_overlap shared_expert_overlap chunked_prefill";
  static const std::set<std::string> known = [&] {
    std::set<std::string> names;
    std::istringstream of_run{std::string(kOfRun)};
    for (std::string name; of_run >> name;) names.insert(folded(name));
    std::istringstream of_pool{std::string(kOfPool)};
    for (std::string name; of_pool >> name;) names.insert({folded(name), folded("prefill" + name)});
    for (const Metric& metric : kMetrics) names.insert(folded(metric.column));
    return names;
  }();
  return header.empty() || known.contains(folded(header));
}

// A step yields 1 + r + ... + r^drafts tokens, where r is the chance that a draft is accepted.
double acceptance_rate_for(double length, int drafts) {
  const auto excess = [&](double rate) {
    double tokens = 1;
    for (int i = 0; i < drafts; ++i) tokens = 1 + rate * tokens;
    return tokens - length;
  };
  const auto [low, high] =
      boost::math::tools::bisect(excess, 0.0, 1.0, [](double a, double b) { return b - a < 1e-9; });
  return std::midpoint(low, high);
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

  // Of those that the row fills.
  std::vector<std::string> unread_columns() const {
    std::vector<std::string> unread;
    const bool split = !layout("prefill_").empty();
    for (std::size_t i = 0; i < row_->header().size(); ++i) {
      const std::string& name = row_->header()[i];
      const bool read = is_known_column(name) && (split || !folded(name).starts_with("prefill"));
      if (fuses_exchange() && folded(name) == folded("moe_backend")) continue;
      if (!read && !row_->text(Column{i}).empty()) unread.push_back(name);
    }
    return unread;
  }

  Warnings assumptions() const {
    const bool accepts = !word("acceptance_length").empty() || !word("acceptance_rate").empty();
    if (drafts() > 0 && !accepts) {
      return {
          fmt::format("Runs with speculative_tokens and no acceptance_length are taken to "
                      "accept {:.0f}% of their drafts.",
                      100 * Speculation{}.acceptance_rate)};
    }
    if (accepts && word("speculative_tokens").empty())
      return {"Runs with an acceptance and no speculative_tokens are simulated without drafts."};
    return {};
  }

 private:
  std::string word(std::string_view column) const { return lower(row_->optional_text(column)); }

  bool fuses_exchange() const { return word("moe_backend").ends_with("mega_moe"); }

  // A prefill pool's own cell, if it is filled, and otherwise that of both pools.
  std::string column_for(const std::string& prefix, const std::string& key) const {
    // The pools seldom share these, so where a table has a column for each, empty is the default.
    const bool of_exchange = key == "all_to_all" || key == "dual_batch_overlap";
    if (of_exchange && row_->has(prefix + key)) return prefix + key;
    return row_->optional_text(prefix + key).empty() ? key : prefix + key;
  }

  void copy_word(Json& to, const std::string& key, const std::string& prefix = "") const {
    if (const std::string text = word(column_for(prefix, key)); !text.empty()) to[key] = text;
  }

  void copy_integer(Json& to, std::string_view key, std::string_view column) const {
    if (const auto value = row_->optional_integer(column)) to[key] = *value;
  }

  void copy_number(Json& to, const std::string& key, const std::string& prefix = "") const {
    if (const auto value = row_->optional_number(column_for(prefix, key))) to[key] = *value;
  }

  void copy_flag(Json& to, const std::string& key, const std::string& prefix = "") const {
    const std::string column = column_for(prefix, key);
    const std::string text = word(column);
    if (text.empty()) return;
    const bool on = text == "true" || text == "1" || text == "yes";
    if (!on && text != "false" && text != "0" && text != "no") {
      row_->fail(column, "must be true or false");
    }
    to[key] = on;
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

  Json layout(const std::string& prefix) const {
    Json pool = Json::object();
    for (const char* key : {"replicas", "tp", "dp", "ep", "pp"})
      copy_integer(pool, key, prefix + key);
    return pool;
  }

  Json pool(const std::string& prefix) const {
    Json pool = layout(prefix);
    if (pool.empty() && !prefix.empty()) return pool;
    for (const char* key : {"max_batch_tokens", "max_batch_requests", "graph_max_tokens"})
      copy_integer(pool, key, column_for(prefix, key));
    copy_number(pool, "memory_fraction", prefix);
    if (fuses_exchange() && pool.value("ep", 1) > 1) pool["all_to_all"] = "mega_moe";
    copy_word(pool, "all_to_all", prefix);
    for (const char* key : {"dual_batch_overlap", "shared_expert_overlap"})
      copy_flag(pool, key, prefix);
    return pool;
  }

  // A prefill pool alone never drafts.
  int drafts() const {
    return word("phase") == "prefill"
               ? 0
               : row_->optional_integer("speculative_tokens", {0, 32}).value_or(0);
  }

  Json speculation() const {
    Json speculation{{"tokens", drafts()}};
    if (const auto length = row_->optional_number("acceptance_length", {1, 1.0 + drafts()}))
      speculation["acceptance_rate"] = acceptance_rate_for(*length, drafts());
    copy_number(speculation, "acceptance_rate");
    copy_integer(speculation, "draft_layers", "draft_layers");
    return speculation;
  }

  Json deployment() const {
    Json deployment = pool("");
    for (const char* key :
         {"engine", "weight_dtype", "kv_dtype", "phase", "batching", "load_balancer"})
      copy_word(deployment, key);
    for (const char* key :
         {"prefix_cache", "overlap_scheduling", "graphs_with_prompts", "trim_windows"})
      copy_flag(deployment, key);
    copy_integer(deployment, "prompt_wait_steps", "recv_interval");
    for (const char* key :
         {"stream_interval", "block_tokens", "prompt_wait_steps", "max_context_tokens"})
      copy_integer(deployment, key, key);
    // A nightly build, or the version of a wrapper such as Dynamo, says less than the date.
    for (const char* column : {"date", "engine_version"}) {
      if (detail::is_version_or_date(word(column))) deployment["engine_version"] = word(column);
    }
    const Json prefill = pool("prefill_");
    if (!prefill.empty()) deployment["prefill"] = prefill;
    copy_flag(deployment, "chunked_prefill", prefill.empty() ? "" : "prefill_");
    if (drafts() > 0) deployment["speculative"] = speculation();
    if (const auto requests = row_->optional_integer("graph_max_requests", {0, 1e6}))
      deployment.emplace("graph_max_tokens", *requests * (1 + drafts()));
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
    copy_number(workload, "rate_per_s");
    if (workload.contains("rate_per_s")) copy_number(workload, "burstiness");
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
  const bool budgeted = row.optional_integer("max_batch_tokens") ||
                        (deployment.prefill && row.optional_integer("prefill_max_batch_tokens"));
  if (!budgeted || !deployment.chunked_prefill) {
    Pool& pool = deployment.prefill ? *deployment.prefill : deployment.pool;
    const bool beside_decodes = !deployment.chunked_prefill && !deployment.prefill && !budgeted;
    pool.max_batch_tokens =
        std::max(pool.max_batch_tokens, longest + (beside_decodes ? pool.max_batch_requests : 0));
  }
  // Whoever publishes a benchmark has tuned it.
  const auto as_given = detail::pools_of(given.deployment);
  const auto pools = detail::pools_of(deployment);
  for (std::size_t i = 0; i < pools.size(); ++i)
    detail::tune_defaults(scenario, *as_given[i].pool, *pools[i].pool);
  Workload& workload = scenario.workload;
  if (!row.optional_integer("requests") && !workload.concurrency && !workload.rate_per_s) {
    workload.requests = std::llround(kSteadyWaves * requests_held(scenario, longest));
  }
  if (workload.open_ended()) workload.requests = workload.default_requests();
  return resolve(scenario);
}

void read_row(const CsvReader& row, const std::vector<std::string>& settings, MeasuredRun& run) {
  for (std::size_t i = 0; i < kMetrics.size(); ++i) {
    run.measured[i] = row.optional_number(kMetrics[i].column, kPositive);
  }
  const RowDocument reader(row);
  run.unread_columns = reader.unread_columns();
  run.warnings = reader.assumptions();
  Json document = reader.document();
  document["name"] = run.id;
  apply_settings(document, settings);
  run.random_tokens = reader.random_tokens() && !document.contains("routing");
  const Scenario scenario = completed(from_json<Scenario>(document, Place{}), row);
  run.scenario = scenario;
  run.release = release_of(scenario.deployment.engine, scenario.deployment.engine_version);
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
