#include "workloads/traces/documents.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "core/error.hpp"
#include "core/lines.hpp"
#include "core/random.hpp"
#include "workloads/traces/agent_sessions.hpp"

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

// Null or empty if it records none.
Json requests_in(const Json& document, const Path& file) {
  if (is_agent_session(document))
    return requests_of_agent_session(document, file.filename().string());
  if (value_at(document, "/input_lens").is_array() && value_at(document, "/output_lens").is_array())
    return from_lists(document);
  return value_at(document, "/benchmarks").is_array() ? from_guidellm_report(document) : Json();
}

}  // namespace

// A first line that is a whole object is a row of JSON Lines, whatever its keys, unless it is the
// only one and holds a list of requests.
Json requests_in_document(const Path& file, std::string_view first_line, bool only_line) {
  if (const Json first = parse_record(first_line); first.is_object()) {
    if (!value_at(first, "/metadata/request_start_ns").is_null() && first.contains("metrics"))
      return from_aiperf_records(file);
    Json requests = only_line ? requests_in(first, file) : Json();
    return requests.empty() ? Json() : std::move(requests);
  }
  const auto has = [&](std::string_view key) {
    return first_line.find(key) != std::string_view::npos;
  };
  if (first_line != "{" && !has("\"input_lens\"") && !has("\"benchmarks\"") &&
      !(has("\"block_size\"") && has("\"requests\"")))
    return {};
  Json requests = requests_in(read_python_json(file), file);
  if (!requests.empty()) return requests;
  throw InputError(file.string(),
                   "is one JSON document with no record of each request; save the benchmark with "
                   "--save-detailed or --output-details, or write one request a line");
}

}  // namespace moesim::detail
