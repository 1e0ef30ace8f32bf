#include "calibration/validation/bench_results.hpp"

#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "calibration/validation/bench_tools.hpp"
#include "calibration/validation/scrapes.hpp"
#include "core/lines.hpp"
#include "models/hub_names.hpp"

namespace moesim {
namespace {

// vLLM's key for a column such as ttft_p50_ms, and SGLang's.
std::array<std::string, 2> bench_keys(std::string_view column) {
  if (column.ends_with("_tokens_per_s"))
    return {fmt::format("{}_throughput", column.substr(0, column.find('_'))), ""};
  if (column == "cached_share") return {std::string(column), ""};
  if (!column.ends_with("_ms")) return {};
  const std::string_view latency = column.substr(0, column.find('_'));
  std::string_view statistic =
      column.substr(latency.size() + 1, column.size() - latency.size() - 4);
  if (statistic == "p50") statistic = "median";
  return {fmt::format("{}_{}_ms", statistic, latency == "e2e" ? "e2el" : latency),
          fmt::format("{}_{}_latency_ms", statistic, latency)};
}

std::optional<double> positive(const Json& bench, const char* key) {
  const auto found = bench.find(key);
  if (found == bench.end() || !found->is_number() || *found <= 0) return {};
  return found->get<double>();
}

double needed(const Json& bench, const char* key, const Place& place) {
  const std::optional<double> value = positive(bench, key);
  if (!value)
    place.child(key).fail("must be a number over 0; give a file that the benchmark saved");
  return *value;
}

Json length_of(const Json& bench, const std::string& side, const Place& place) {
  if (const auto each = bench.find(side + "_lens"); each != bench.end() && each->is_array()) {
    Json lengths = Json::array();
    for (const Json& length : *each) {
      if (length.is_number() && length >= 1) lengths.push_back(length);
    }
    if (!lengths.empty()) return {{"choice", lengths}};
  }
  const std::string total = "total_" + side + "_tokens";
  const double mean =
      std::max(1.0, needed(bench, total.c_str(), place) / needed(bench, "completed", place));
  if (!bench.contains("random_input_len") ||
      bench.value("dataset_name", Json("random")) != "random")
    return std::round(mean);
  const double ratio = std::min(1.0, positive(bench, "random_range_ratio").value_or(0));
  const double most = 2 * mean / (1 + ratio);  // SGLang draws from ratio x L to L
  return {{"uniform", {std::max(1.0, std::round(ratio * most)), std::round(most)}}};
}

void set_load(const Json& bench, const Place& place, Json& workload) {
  if (!workload.is_object()) workload = Json::object();
  // Such a run had none of the scenario's own requests, whatever they are.
  const Json data_set = bench.value("dataset_name", Json());
  if (bench.value("workload", Json()).is_object() || data_set == "random" ||
      data_set == "random-ids") {
    for (const char* key : {"trace", "trace_format", "classes", "mix_changes", "conversation",
                            "system_prompt_tokens", "system_prompts"})
      workload.erase(key);
  }
  for (const char* key : {"rate_per_s", "concurrency", "duration_s", "burstiness", "daily_cycle",
                          "time_scale", "max_rate_per_s"})
    workload.erase(key);
  workload["requests"] = std::llround(needed(bench, "completed", place));
  const std::optional<double> rate = positive(bench, "request_rate");
  const std::optional<double> clients = positive(bench, "max_concurrency");
  // With both, the one that binds: a run that kept up with its rate was not held by its clients.
  constexpr double kKeptUp = 0.9;
  if (rate && (!clients || positive(bench, "request_throughput") > kKeptUp * *rate)) {
    workload["rate_per_s"] = *rate;
    workload["burstiness"] = positive(bench, "burstiness").value_or(1);
  } else if (clients) {
    workload["concurrency"] = std::llround(*clients);
    if (rate) workload["max_rate_per_s"] = *rate;
  } else if (workload.contains("trace")) {
    workload["time_scale"] = 0;
  }
  if (const auto own = bench.find("workload"); own != bench.end() && own->is_object())
    return workload.update(*own);
  if (workload.contains("trace") || workload.contains("classes")) return;
  workload["input_tokens"] = length_of(bench, "input", place);
  workload["output_tokens"] = length_of(bench, "output", place);
}

// SGLang's data set "random" is text, cut or repeated to length.
bool has_random_prompts(const Json& bench) {
  const Json data_set = bench.value("dataset_name", Json());
  return data_set == "random-ids" || (data_set == "random" && !bench.contains("random_input_len"));
}

// A hub name adds an owner, a revision and a format to a catalog's, so one need only hold the
// other.
void check_model(const Json& bench, const Path& file, MeasuredRun& run, const Model& model) {
  const Json named = bench.value("model_id", Json());
  if (!named.is_string()) return;
  const std::optional<detail::HubModel> known = detail::find_hub_model(named.get<std::string>());
  const std::string theirs = folded(named.get<std::string>());
  const std::string ours = folded(model.name);
  if (known && known->name == model.name) return;
  if (theirs.find(ours) != std::string::npos || ours.find(theirs) != std::string::npos) return;
  run.warnings.push_back(fmt::format("{} was measured on the model {}, and the scenario has {}.",
                                     file.string(), named.get<std::string>(), model.name));
}

std::vector<MeasuredRun> runs_of_results(const std::vector<Json>& documents, const Path& file,
                                         const Path& scenario,
                                         const std::vector<std::string>& settings) {
  std::vector<MeasuredRun> runs;
  for (const Json& bench : documents) {
    MeasuredRun& run = runs.emplace_back();
    run.series = scenario.stem().string();
    run.id = file.stem().string() + (documents.size() > 1 ? fmt::format("-{}", runs.size()) : "");
    for (std::size_t i = 0; i < kMetrics.size(); ++i) {
      const std::array<std::string, 2> keys = bench_keys(kMetrics[i].column);
      run.measured[i] = positive(bench, keys[bench.contains(keys[0]) ? 0 : 1].c_str());
    }
    if (run.measured[kOutputRate]) run.measured[kInputRate].reset();  // it says nothing more
    Json document = scenario_document(scenario, settings);
    set_load(bench, Place{file}, document["workload"]);
    if (has_random_prompts(bench) && !document.contains("routing"))
      document["workload"].emplace("prompts", "random");
    run.random_tokens = document["workload"].value("prompts", Json("text")) != "text" &&
                        !document.contains("routing");
    const Scenario resolved = resolve(from_json<Scenario>(document, Place{scenario}));
    run.scenario = resolved;
    run.release = release_of(resolved.deployment.engine, resolved.deployment.engine_version);
    run.scenario = with_costs(run, costs_of(resolved));
    check_model(bench, file, run, resolved.model);
    const bool drafted =
        positive(bench, "spec_decode_acceptance_length") || positive(bench, "accept_length") > 1;
    if (drafted && !resolved.deployment.speculative) {
      run.warnings.push_back(fmt::format(
          "{} was measured with speculative decoding; add deployment.speculative to {}.",
          file.string(), scenario.string()));
    }
  }
  return runs;
}

}  // namespace

std::vector<MeasuredRun> read_bench_results(const Path& file, const Path& scenario,
                                            const std::vector<std::string>& settings) {
  return runs_of_results(detail::read_bench_runs(file), file, scenario, settings);
}

std::vector<MeasuredRun> detail::read_scraped_runs(const std::vector<Path>& scrapes,
                                                   const Path& scenario,
                                                   const std::vector<std::string>& settings) {
  const Deployment deployment = resolve(load_scenario(scenario, settings)).deployment;
  if (hands_on_kv(deployment))
    throw InputError(scrapes.at(0).string(),
                     "is of one pool, and the scenario has two; give a benchmark's result");
  Warnings warnings;
  std::vector<MeasuredRun> runs =
      runs_of_results(runs_between(scrapes, deployment.pool.replicas, warnings), scrapes.back(),
                      scenario, settings);
  runs[0].warnings.insert(runs[0].warnings.end(), warnings.begin(), warnings.end());
  return runs;
}

void detail::take_measured_load(const std::vector<Path>& files, int replicas, Json& workload,
                                Warnings& warnings) {
  const bool scraped = std::ranges::all_of(files, is_scrape);
  if (!scraped && files.size() > 1)
    throw InputError(files[1].string(),
                     "is a second workload; give one benchmark's result, or two scrapes");
  const std::vector<Json> runs =
      scraped ? runs_between(files, replicas, warnings) : read_bench_runs(files[0]);
  if (runs.size() > 1)
    warnings.push_back(fmt::format("The workload is that of the last of {} runs.", runs.size()));
  set_load(runs.back(), Place{files.back()}, workload);
  if (has_random_prompts(runs.back())) workload["prompts"] = "random";
}

bool is_bench_result(const Path& file) {
  if (!std::filesystem::is_regular_file(file)) return false;
  if (detail::is_scrape(file)) return true;
  LineReader reader(file);
  constexpr int kLinesRead = 5000;
  for (int i = 0; i < kLinesRead; ++i) {
    const auto line = reader.next();
    if (!line) break;
    if (detail::marks_bench_result(*line)) return true;
  }
  return false;
}

}  // namespace moesim
