#include "workloads/traces/documents.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "core/error.hpp"
#include "core/lines.hpp"
#include "core/random.hpp"

namespace moesim::detail {
namespace {

// Null if it is absent.
Json value_at(const Json& document, const std::string& path) {
  const Json::json_pointer pointer(path);
  return document.contains(pointer) ? document[pointer] : Json();
}

double number_or_zero(const Json& value) { return value.is_number() ? value.get<double>() : 0; }

// Of vLLM's and SGLang's benchmarks. Older ones count a reply by tokenising its text again, which
// may find nothing; and they keep no times, so those are drawn as the benchmark drew them.
Json from_lists(const Json& result) {
  const double rate = number_or_zero(value_at(result, "/request_rate"));
  Rng rng = Seed(0).stream("arrivals");
  double drawn = 0;
  Json requests = Json::array();
  for (std::size_t i = 0; i < result["input_lens"].size(); ++i) {
    const auto of = [&](const char* list) {
      return value_at(result, fmt::format("/{}/{}", list, i));
    };
    const bool failed = of("errors").is_string() && !of("errors").get<std::string>().empty();
    Json request{{"input_tokens", of("input_lens")},
                 {"output_tokens",
                  failed ? Json(0) : (of("output_lens") == 0 ? Json(1) : of("output_lens"))}};
    if (of("start_times").is_number())
      request["time_s"] = of("start_times");
    else if (rate > 0)
      request["time_s"] = drawn -= std::log1p(-rng.uniform()) / rate;
    requests.push_back(request);
  }
  return requests;
}

Json from_guidellm_report(const Json& report) {
  Json requests = Json::array();
  for (const Json& benchmark : report["benchmarks"]) {
    for (const Json& each : value_at(benchmark, "/requests/successful")) {
      requests.push_back({{"input_tokens", value_at(each, "/prompt_tokens")},
                          {"output_tokens", value_at(each, "/output_tokens")},
                          {"time_s", value_at(each, "/request_start_time")}});
    }
  }
  return requests;
}

Json from_aiperf_records(const Path& file) {
  Json requests = Json::array();
  for (LineReader lines(file); const auto line = lines.next();) {
    if (trimmed(*line).empty()) continue;
    const Json record = parse_record(*line);
    if (!record.is_object())
      throw InputError(lines.place(), "is not a whole JSON object; export the records again");
    if (value_at(record, "/metadata/benchmark_phase") == "warmup") continue;
    requests.push_back(
        {{"input_tokens", value_at(record, "/metrics/input_sequence_length/value")},
         {"output_tokens", value_at(record, "/metrics/output_sequence_length/value")},
         {"time_ns", value_at(record, "/metadata/request_start_ns")}});
  }
  return requests;
}

// A turn follows the reply before it by its think time. A sub-agent is a session of its own, whose
// times count from its start.
void add_session(const Json& session, const std::string& name, double start_s,
                 const Json& block_tokens, Json& requests) {
  bool opened = false;
  for (const Json& turn : session["requests"]) {
    const double time_s = start_s + number_or_zero(value_at(turn, "/t"));
    if (value_at(turn, "/requests").is_array()) {
      add_session(turn, fmt::format("{}.{}", name, requests.size()), time_s, block_tokens,
                  requests);
      continue;
    }
    Json request{{"session_id", name},
                 {"input_tokens", value_at(turn, "/in")},
                 {"output_tokens", value_at(turn, "/out")},
                 {"hash_ids", value_at(turn, "/hash_ids")},
                 {"block_size", block_tokens}};
    const Json think_s = value_at(turn, "/think_time");
    if (std::exchange(opened, true) && think_s.is_number())
      request["delay"] = 1e3 * std::max(0.0, number_or_zero(think_s));
    else
      request["time_s"] = time_s;
    requests.push_back(request);
  }
}

}  // namespace

Json requests_in_document(const Path& file, std::string_view first_line) {
  const auto has = [&](std::string_view key) {
    return first_line.find(key) != std::string_view::npos;
  };
  if (has("\"request_start_ns\"") && has("\"metrics\"")) return from_aiperf_records(file);
  if (first_line != "{" && !has("\"input_lens\"") && !has("\"benchmarks\"") &&
      !has("\"block_size\""))
    return {};
  if (first_line != "{" && has("\"block_size\"") && !has("\"requests\"")) return {};
  const Json document = read_python_json(file);
  Json requests;
  if (value_at(document, "/input_lens").is_array()) {
    requests = from_lists(document);
  } else if (value_at(document, "/benchmarks").is_array()) {
    requests = from_guidellm_report(document);
  } else if (value_at(document, "/requests/0/in").is_number()) {
    add_session(document, "agent", 0, value_at(document, "/block_size"), requests);
  }
  if (!requests.empty()) return requests;
  throw InputError(file.string(),
                   "is one JSON document with no record of each request; save the benchmark with "
                   "--save-detailed or --output-details, or write one request a line");
}

}  // namespace moesim::detail
