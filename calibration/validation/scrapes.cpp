#include "calibration/validation/scrapes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "core/lines.hpp"
#include "hardware/profile.hpp"

namespace moesim::detail {
namespace {

using MetricNames = std::initializer_list<std::string_view>;

struct Scrape {
  Path file;
  std::map<std::string, double, std::less<>> sums;  // over all labels, by name without the engine's
  std::map<std::string, std::map<double, double>, std::less<>> buckets;  // counts up to each bound
  std::set<std::string> models;
  std::set<std::string> servers;
  std::optional<double> time_s;

  // Of the first name that it has: the engines, and their releases, differ.
  std::optional<double> sum(MetricNames names, std::string_view suffix = "") const {
    for (const std::string_view name : names) {
      if (const auto found = sums.find(fmt::format("{}{}", name, suffix)); found != sums.end())
        return found->second;
    }
    return {};
  }
};

// Empty if the line is no sample of an engine's.
std::string_view without_engine(std::string_view line) {
  for (const std::string_view engine : {"vllm:", "sglang:", "vllm_", "sglang_"}) {
    if (line.starts_with(engine)) return line.substr(engine.size());
  }
  return {};
}

std::string_view label_in(std::string_view labels, std::string_view name) {
  for (const char before : {'{', ','}) {
    const std::string key = fmt::format("{}{}=\"", before, name);
    const std::size_t at = labels.find(key);
    if (at == std::string_view::npos) continue;
    labels.remove_prefix(at + key.size());
    return labels.substr(0, labels.find('"'));
  }
  return {};
}

// Unix time, in seconds or milliseconds.
std::optional<double> unix_seconds(std::string_view text) {
  constexpr double kEarliest = 1.4e9;
  const double number = parse_number(trimmed(text)).value_or(0);
  if (number < kEarliest) return {};
  return number < 1e3 * kEarliest ? number : number / 1e3;
}

// name{labels} value [timestamp]
void add_sample(std::string_view sample, const LineReader& lines, Scrape& scrape) {
  const std::size_t name_end = std::min(sample.size(), sample.find_first_of("{ \t"));
  const std::size_t labels_end =
      sample.find('}') == std::string_view::npos ? name_end : sample.rfind('}') + 1;
  const std::string name(sample.substr(0, name_end));
  const std::string_view labels = sample.substr(name_end, labels_end - name_end);
  const std::string_view rest = trimmed(sample.substr(labels_end));
  const std::string_view text = rest.substr(0, rest.find(' '));
  const std::optional<double> value = parse_number(text);
  if (text == "NaN" || text.ends_with("Inf")) return;
  if (!value)
    throw InputError(lines.place(), "is a sample without a number; scrape the server again");
  if (const std::optional<double> time = unix_seconds(rest.substr(text.size())))
    scrape.time_s = time;
  if (name.ends_with("_bucket")) {
    scrape.buckets[name.substr(0, name.rfind('_'))]
                  [parse_number(label_in(labels, "le")).value_or(INFINITY)] += *value;
    return;
  }
  scrape.sums[name] += *value;
  if (name != "generation_tokens_total") return;
  scrape.models.emplace(label_in(labels, "model_name"));
  scrape.servers.emplace(
      fmt::format("{} {}", label_in(labels, "instance"), label_in(labels, "pod")));
}

Scrape read_scrape(const Path& file) {
  Scrape scrape{file};
  for (LineReader lines(file); const auto line = lines.next();) {
    const std::string_view text = trimmed(*line);
    if (const std::string_view sample = without_engine(text); !sample.empty()) {
      add_sample(sample, lines, scrape);
    } else if (const std::optional<double> time =
                   unix_seconds(text.substr(text.starts_with('#') ? 1 : 0))) {
      scrape.time_s = time;
    }
  }
  return scrape;
}

// What the counters gained.
class Window {
 public:
  Window(const Scrape& before, const Scrape& after) : before_(before), after_(after) {}

  double gain(MetricNames names, std::string_view suffix = "") const {
    const double gained =
        after_.sum(names, suffix).value_or(0) - before_.sum(names, suffix).value_or(0);
    if (gained >= 0) return gained;
    throw InputError(
        after_.file.string(),
        fmt::format(
            "counts less of {} than {}; give scrapes of one server, with no restart between",
            *names.begin(), before_.file.string()));
  }

  Json mean_ms(MetricNames names) const {
    const double count = gain(names, "_count");
    return count > 0 ? Json(1e3 * gain(names, "_sum") / count) : Json();
  }

  // Of the logarithm. Each bucket stands at its middle, less Sheppard's correction for its width.
  double spread(MetricNames names) const {
    double count = 0;
    double sum = 0;
    double squares = 0;
    double grouping = 0;
    double lower = 0;
    for (const auto& [bound, below] : bucket_gains(names)) {
      const double upper = std::isinf(bound) ? 2 * lower : bound;
      const double width = std::log(upper / (lower > 0 ? lower : upper / 2));
      const double middle = std::log(upper) - width / 2;
      const double inside = below - std::exchange(count, below);
      lower = upper;
      if (inside <= 0 || !std::isfinite(middle)) continue;
      sum += inside * middle;
      squares += inside * middle * middle;
      grouping += inside * width * width / 12;
    }
    return count > 0
               ? std::sqrt(std::max(0.0, (squares - grouping) / count - std::pow(sum / count, 2)))
               : 0;
  }

  // A scrape has no time of its own.
  double seconds(double requests, double e2e_s, Warnings& warnings) const {
    constexpr double kLeastApart = 10;  // files that were copied together are nearer
    constexpr std::string_view kFix = "To be exact, begin each file with the output of date +%s.";
    if (after_.time_s > before_.time_s && before_.time_s)
      return after_.time_s.value_or(0) - *before_.time_s;
    const double saved =
        std::chrono::duration<double>(std::filesystem::last_write_time(after_.file) -
                                      std::filesystem::last_write_time(before_.file))
            .count();
    if (saved >= kLeastApart) {
      warnings.push_back(fmt::format(
          "The scrapes are taken to be {:.0f} s apart, as their files are. {}", saved, kFix));
      return saved;
    }
    double in_flight = 0;
    for (const Scrape* each : {&before_, &after_})
      in_flight += (each->sum({"num_requests_running", "num_running_reqs"}).value_or(0) +
                    each->sum({"num_requests_waiting", "num_queue_reqs"}).value_or(0)) /
                   2;
    if (in_flight <= 0 || e2e_s <= 0)
      throw InputError(
          after_.file.string(),
          "does not say when it was scraped; begin each file with the output of date +%s");
    warnings.push_back(fmt::format(
        "The scrapes have no times, so the rate is a rough one, from the requests in flight. {}",
        kFix));
    return requests * e2e_s / in_flight;  // Little's law
  }

 private:
  std::map<double, double> bucket_gains(MetricNames names) const {
    for (const std::string_view name : names) {
      const auto late = after_.buckets.find(name);
      if (late == after_.buckets.end()) continue;
      std::map<double, double> gains = late->second;
      if (const auto early = before_.buckets.find(name); early != before_.buckets.end()) {
        for (const auto& [bound, count] : early->second) gains[bound] -= count;
      }
      return gains;
    }
    return {};
  }

  const Scrape& before_;
  const Scrape& after_;
};

Json length_with(double mean, double sigma) {
  mean = std::max(1.0, std::round(mean));
  if (sigma == 0) return mean;
  return {{"lognormal", {{"mean", mean}, {"sigma", std::round(sigma * 100) / 100}}}};
}

// The hits become one prefix that all requests share. vLLM's older "time_per_output_token" is of
// single gaps.
Json run_between(const Scrape& before, const Scrape& after, int replicas, Warnings& warnings) {
  const Window window(before, after);
  const MetricNames e2e{"e2e_request_latency_seconds"};
  const double requests = std::max(window.gain(e2e, "_count"),
                                   window.gain({"request_success_total", "num_requests_total"}));
  const double input = window.gain({"prompt_tokens_total"});
  const double output = window.gain({"generation_tokens_total"});
  if (requests < 1 || input <= 0 || output <= 0)
    throw InputError(after.file.string(),
                     fmt::format("counts no request since {}; scrape while the server is in use",
                                 before.file.string()));
  const double queried =
      window.gain({"prefix_cache_queries_total", "gpu_prefix_cache_queries_total"});
  const double cached = std::min(
      0.999, queried > 0
                 ? window.gain({"prefix_cache_hits_total", "gpu_prefix_cache_hits_total"}) / queried
                 : window.gain({"cached_tokens_total"}) / input);
  Json run{{"model_id", after.models.size() == 1 && !after.models.begin()->empty()
                            ? Json(*after.models.begin())
                            : Json()},
           {"mean_ttft_ms", window.mean_ms({"time_to_first_token_seconds"})},
           {"mean_tpot_ms",
            window.mean_ms({"request_time_per_output_token_seconds", "inter_token_latency_seconds",
                            "time_per_output_token_seconds"})},
           {"mean_e2el_ms", window.mean_ms(e2e)},
           {"cached_share", cached}};
  const double seconds = window.seconds(
      requests, run["mean_e2el_ms"].is_null() ? 0 : run["mean_e2el_ms"].get<double>() / 1e3,
      warnings);
  const auto scraped = static_cast<double>(std::max<std::size_t>(1, after.servers.size()));
  if (replicas != scraped)
    warn_once(
        warnings,
        fmt::format(
            "The scrapes are of {} of the {} replicas; the others are taken to have the same load.",
            scraped, replicas));
  if (after.models.size() > 1)
    warn_once(warnings, "The scrapes count several models, which are added up.");
  constexpr double kMostSimulated = 5000;  // requests of a replica; the means have settled by then
  run["completed"] = std::round(std::min(requests / scraped, kMostSimulated) * replicas);
  run["request_rate"] = requests / seconds * replicas / scraped;
  run["workload"] = {
      {"input_tokens",
       length_with((1 - cached) * input / requests,
                   window.spread({"request_prompt_tokens", "prompt_tokens_histogram"}))},
      {"output_tokens",
       length_with(output / requests,
                   window.spread({"request_generation_tokens", "generation_tokens_histogram"}))},
      {"system_prompt_tokens", std::llround(cached * input / requests)},
      {"warmed_up", true}};
  return run;
}

}  // namespace

bool is_scrape(const Path& file) {
  constexpr int kLinesRead = 20'000;
  if (!std::filesystem::is_regular_file(file)) return false;
  for (LineReader lines(file); const auto line = lines.next();) {
    if (without_engine(trimmed(*line)).starts_with("generation_tokens_total")) return true;
    if (lines.line_number() > kLinesRead) break;
  }
  return false;
}

std::vector<Json> runs_between(const std::vector<Path>& files, int replicas, Warnings& warnings) {
  if (files.size() < 2)
    throw InputError(files.at(0).string(),
                     "is one scrape, whose counters go back to the server's start; give a second, "
                     "taken some minutes later");
  std::vector<Scrape> scrapes(files.size());
  std::ranges::transform(files, scrapes.begin(), read_scrape);
  std::ranges::stable_sort(scrapes, {}, [](const Scrape& each) {
    return std::pair{each.time_s, each.sum({"generation_tokens_total"})};
  });
  std::vector<Json> runs;
  for (std::size_t i = 1; i < scrapes.size(); ++i)
    runs.push_back(run_between(scrapes[i - 1], scrapes[i], replicas, warnings));
  return runs;
}

}  // namespace moesim::detail
