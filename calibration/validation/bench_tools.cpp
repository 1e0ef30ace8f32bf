#include "calibration/validation/bench_tools.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "calibration/importers/console_text.hpp"
#include "core/lines.hpp"

namespace moesim::detail {
namespace {

constexpr std::string_view kConsoleTitle = "Serving Benchmark Result";
constexpr double kEvenGaps = 1e6;  // as a burstiness

// Null if it is absent.
Json member(const Json& document, const std::string& path) {
  const Json::json_pointer pointer(path);
  return document.contains(pointer) ? document[pointer] : Json();
}

Json times(const Json& value, const Json& factor) {
  return value.is_number() && factor.is_number() ? Json(value.get<double>() * factor.get<double>())
                                                 : Json();
}

// Where a tool keeps the statistics of one latency, from the path to it.
struct StatisticPaths {
  const char* mean;
  const char* median;
  const char* before_percentile;
};

void add_latency(Json& bench, std::string_view name, const Json& latency,
                 const StatisticPaths& paths, double ms) {
  bench[fmt::format("mean_{}_ms", name)] = times(member(latency, paths.mean), ms);
  bench[fmt::format("median_{}_ms", name)] = times(member(latency, paths.median), ms);
  for (const char* percentile : {"p90", "p95", "p99"})
    bench[fmt::format("{}_{}_ms", percentile, name)] =
        times(member(latency, fmt::format("{}{}", paths.before_percentile, percentile)), ms);
}

void add_totals(Json& bench, const Json& completed, const Json& mean_input,
                const Json& mean_output) {
  bench["completed"] = completed;
  bench["total_input_tokens"] = times(mean_input, completed);
  bench["total_output_tokens"] = times(mean_output, completed);
}

// Its time for each output token counts the first too, so its inter-token latency is our TPOT.
Json from_guidellm(const Json& run) {
  constexpr StatisticPaths kPaths{"/mean", "/median", "/percentiles/"};
  const auto metric = [&](const char* name, const char* part = "") {
    return member(run, fmt::format("/metrics/{}/successful{}", name, part));
  };
  const Json strategy = member(run, "/config/strategy");
  const Json kind = member(strategy, "/type_");
  Json bench{{"model_id", member(run, "/config/backend/model")},
             {"request_rate", member(strategy, "/rate")},
             {"request_throughput", metric("requests_per_second", "/mean")},
             {"output_throughput", metric("output_tokens_per_second", "/mean")}};
  if (kind == "constant") bench["burstiness"] = kEvenGaps;
  if (kind == "synchronous") bench["max_concurrency"] = 1;
  if (kind == "concurrent") bench["max_concurrency"] = member(strategy, "/streams");
  if (kind == "throughput") bench["max_concurrency"] = member(strategy, "/max_concurrency");
  add_totals(bench, member(run, "/metrics/request_totals/successful"),
             metric("prompt_token_count", "/mean"), metric("output_token_count", "/mean"));
  add_latency(bench, "ttft", metric("time_to_first_token_ms"), kPaths, 1);
  add_latency(bench, "tpot", metric("inter_token_latency_ms"), kPaths, 1);
  add_latency(bench, "e2el", metric("request_latency"), kPaths, 1e3);
  return bench;
}

// Its inter-token latency is a mean for each request, and so our TPOT.
Json from_aiperf(const Json& run, const Path& file) {
  constexpr StatisticPaths kPaths{"/avg", "/p50", "/"};
  Json load;
  for (const Json& phase : member(run, "/input_config/phases")) {
    if (member(phase, "/kind") != "warmup") load = phase;
  }
  if (load.is_null())
    throw InputError(
        file.string(),
        "does not give its load under input_config.phases; export it with aiperf 0.13 or later");
  Json bench{{"model_id", member(run, "/input_config/models/items/0/name")},
             {"max_concurrency", member(load, "/concurrency")},
             {"request_rate", member(load, "/rate")},
             {"burstiness",
              member(load, "/type") == "constant" ? Json(kEvenGaps) : member(load, "/smoothness")},
             {"request_throughput", member(run, "/request_throughput/avg")},
             {"output_throughput", member(run, "/output_token_throughput/avg")}};
  add_totals(bench, member(run, "/request_count/avg"), member(run, "/input_sequence_length/avg"),
             member(run, "/output_sequence_length/avg"));
  for (const auto& [name, own] : {std::pair{"ttft", "/time_to_first_token"},
                                  {"tpot", "/inter_token_latency"},
                                  {"e2el", "/request_latency"}})
    add_latency(bench, name, member(run, own), kPaths, 1);
  return bench;
}

// A stage does not say how its arrivals were spaced, so they are taken to be Poisson.
Json from_inference_perf(const Json& stage) {
  constexpr StatisticPaths kPaths{"/mean", "/median", "/"};
  const auto served = [&](const char* path) {
    return member(stage, fmt::format("/successes/{}", path));
  };
  Json bench{{"max_concurrency", member(stage, "/load_summary/concurrency")},
             {"request_throughput", served("throughput/requests_per_sec")},
             {"output_throughput", served("throughput/output_tokens_per_sec")}};
  if (!bench["max_concurrency"].is_number())
    bench["request_rate"] = member(stage, "/load_summary/requested_rate");
  add_totals(bench, served("count"), served("prompt_len/mean"), served("output_len/mean"));
  for (const auto& [name, own] : {std::pair{"ttft", "latency/time_to_first_token"},
                                  {"tpot", "latency/time_per_output_token"},
                                  {"e2el", "latency/request_latency"}})
    add_latency(bench, name, served(own), kPaths, 1e3);
  return bench;
}

// The key in the saved result for a line of the printed one, such as "Mean TTFT (ms)".
std::string saved_key_for(std::string_view label) {
  static constexpr std::array<std::pair<std::string_view, std::string_view>, 12> kKeys{{
      {"successfulrequests", "completed"},
      {"maximumrequestconcurrency", "max_concurrency"},
      {"maxrequestconcurrency", "max_concurrency"},
      {"requestrateconfiguredrps", "request_rate"},
      {"trafficrequestrate", "request_rate"},
      {"burstinessfactor", "burstiness"},
      {"totalinputtokens", "total_input_tokens"},
      {"totalgeneratedtokens", "total_output_tokens"},
      {"requestthroughputreqs", "request_throughput"},
      {"outputtokenthroughputtoks", "output_throughput"},
      {"acceptancelength", "accept_length"},
      {"acceptlength", "accept_length"},
  }};
  const std::string letters = folded(label);
  for (const auto& [printed, saved] : kKeys) {
    if (letters == printed) return std::string(saved);
  }
  for (const char* statistic : {"mean", "median", "p90", "p95", "p99"}) {
    for (const auto& [printed, saved] : {std::pair{"ttft", "ttft"},
                                         {"tpot", "tpot"},
                                         {"itl", "itl"},
                                         {"e2el", "e2el"},
                                         {"e2elatency", "e2el"}}) {
      if (letters == fmt::format("{}{}ms", statistic, printed))
        return fmt::format("{}_{}_ms", statistic, saved);
    }
  }
  return {};
}

// A run ends at its block's last rule, so what was printed just before a block is its own.
std::vector<Json> from_console(const std::vector<std::string>& lines) {
  std::vector<Json> runs{Json::object()};
  for (const std::string& raw : lines) {
    const std::string line = as_displayed(raw);
    if (line.find("==========") != std::string::npos && runs.back().contains("completed"))
      runs.push_back(Json::object());
    const std::size_t colon = line.find(':');
    if (colon == std::string::npos) continue;
    const std::string key = saved_key_for(std::string_view(line).substr(0, colon));
    const std::string_view rest = trimmed(std::string_view(line).substr(colon + 1));
    if (const auto value = parse_number(rest.substr(0, rest.find(' '))); value && !key.empty())
      runs.back()[key] = *value;
  }
  if (runs.size() > 1 && !runs.back().contains("completed")) runs.pop_back();
  return runs;
}

std::vector<Json> json_documents(const Path& file, const std::vector<std::string>& lines) {
  const auto one_a_line = [](std::string_view line) {
    return trimmed(line).empty() || trimmed(line).starts_with("{\"");
  };
  if (!std::ranges::all_of(lines, one_a_line))
    return {parse_python_json(fmt::format("{}", fmt::join(lines, "\n")), file.string())};
  std::vector<Json> documents;
  for (std::size_t i = 0; i < lines.size(); ++i) {
    if (!trimmed(lines[i]).empty())
      documents.push_back(
          parse_python_json(lines[i], fmt::format("{}: line {}", file.string(), i + 1)));
  }
  return documents;
}

}  // namespace

bool marks_bench_result(std::string_view line) {
  constexpr std::array<std::string_view, 5> kMarks{R"("total_output_tokens")",
                                                   R"("guidellm_version")", R"("load_summary")",
                                                   R"("aiperf_version")", kConsoleTitle};
  return std::ranges::any_of(
      kMarks, [&](std::string_view mark) { return line.find(mark) != std::string_view::npos; });
}

std::vector<Json> read_bench_runs(const Path& file) {
  LineReader reader(file);
  std::vector<std::string> lines;
  while (const auto line = reader.next()) lines.emplace_back(*line);
  const auto is_title = [](const std::string& line) {
    return line.find(kConsoleTitle) != std::string::npos && line.find('"') == std::string::npos;
  };
  if (std::ranges::any_of(lines, is_title)) return from_console(lines);
  std::vector<Json> runs;
  for (Json& document : json_documents(file, lines)) {
    if (const Json benchmarks = member(document, "/benchmarks"); benchmarks.is_array()) {
      std::ranges::transform(benchmarks, std::back_inserter(runs), from_guidellm);
    } else if (document.contains("load_summary")) {
      runs.push_back(from_inference_perf(document));
    } else {
      runs.push_back(document.contains("aiperf_version") ? from_aiperf(document, file)
                                                         : std::move(document));
    }
  }
  if (runs.empty())
    throw InputError(file.string(),
                     "holds no run; give a file that the benchmark saved at its end");
  return runs;
}

}  // namespace moesim::detail
