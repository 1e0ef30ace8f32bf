#include "calibration/validation/serving_table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "calibration/validation/row_document.hpp"
#include "sim/scenario/engine_defaults.hpp"
#include "sim/scenario/engine_release.hpp"
#include "sim/scenario/memory.hpp"

namespace moesim {
namespace {

constexpr int kSteadyWaves = 10;  // times that the deployment fills, with no count of requests

CsvReader open_table(const Path& file) {
  return CsvReader(file, {"model", "node", "engine", "tp", "input_tokens", "tpot_mean_ms"});
}

bool has_workloads(const CsvReader& table) {
  return table.has("input_tokens") || table.has("trace") || table.has("workload");
}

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
  const int longest = row.optional_integer("input_tokens").value_or(1);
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
  if (row.optional_integer("input_tokens") && !row.optional_integer("requests") &&
      !workload.concurrency && !workload.rate_per_s && workload.trace.empty()) {
    workload.requests = std::llround(kSteadyWaves * requests_held(scenario, longest));
  }
  if (workload.open_ended()) workload.requests = workload.default_requests();
  return resolve(scenario);
}

// A config of the same shape does not say how an FP8 checkpoint is scaled, but its name does.
// Publishers of MoE models scale by block; NVIDIA and AMD convert by tensor or by row ("ptpc").
void take_scaling_of(std::string_view checkpoint, Scenario& scenario) {
  Model& model = scenario.model;
  if (scenario.deployment.weight_dtype != Dtype::kFp8 || model.experts.count == 0) return;
  const std::string name = folded(checkpoint);
  const bool by_row = name.ends_with("ptpc");
  const bool by_block = weight_dtype(model) != Dtype::kFp8 && name.ends_with("fp8") &&
                        !name.starts_with("nvidia") && !name.starts_with("amd");
  if (!by_row && !by_block) return;
  const WeightFormat format{Dtype::kFp8, by_block};
  model.precision = {format, format, format, model.precision.kv};
}

// Otherwise an error in the estimate of the capacity would be blamed on the time of a step. More
// than a GPU could hold is the sum over a replica's ranks.
void take_logged_capacity(Scenario& resolved, MeasuredRun& run) {
  std::optional<double>& logged = run.measured[metric_index("kv_tokens")];
  Pool& pool = resolved.deployment.pool;
  if (!logged) return;
  const MemoryPlan plan = plan_memory(resolved, served_model(resolved), pool);
  if (pool.dp > 1 && plan.weights + plan.footprint.of(*logged) > plan.total) {
    *logged /= pool.dp;
    run.warnings.emplace_back(
        "A kv_tokens that one attention rank could not hold is read as the sum over the dp ranks.");
  }
  if (pool.extra_kv_gb == 0 && !pool.max_kv_tokens)
    pool.extra_kv_gb = detail::extra_kv_gb(resolved, pool, std::llround(*logged));
}

void read_row(const CsvReader& row, const std::vector<std::string>& settings, MeasuredRun& run) {
  for (std::size_t i = 0; i < kMetrics.size(); ++i) {
    run.measured[i] = row.optional_number(kMetrics[i].column, kPositive);
  }
  detail::RowReading reading;
  Json document = detail::row_document(row, reading);
  run.unread_columns = reading.unread_columns;
  run.warnings = reading.assumptions;
  document["name"] = run.id;
  apply_settings(document, settings);
  auto given = from_json<Scenario>(document, Place{});
  take_scaling_of(row.optional_text("checkpoint"), given);
  Scenario scenario = completed(given, row);
  take_logged_capacity(scenario, run);
  run.scenario = scenario;
  run.random_tokens =
      scenario.workload.prompts != PromptKind::kText && !document.contains("routing");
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
  for (const char* column : {"model", "node"}) table.column(column);
  if (!has_workloads(table)) table.column("input_tokens");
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
    run.family = table.optional_text("family");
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
    return table.has("model") && has_workloads(table);
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace moesim
