#include "planning/sweep/point_store.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/hosted_call.hpp"
#include "core/random.hpp"
#include "sim/intervals.hpp"
#include "sim/simulate.hpp"

namespace moesim {
namespace {

class StopWatcher final : public Observer {
 public:
  explicit StopWatcher(const std::function<bool()>& stopped) : stopped_(&stopped) {}
  bool keep_going(double /*progress*/) override { return !(*stopped_)(); }

 private:
  const std::function<bool()>* stopped_;
};

// The hash need only agree between runs of one program.
std::uint64_t digest_of_text(std::string_view text) { return std::hash<std::string_view>{}(text); }

double figure_at(const Json& object, std::string column) {
  std::ranges::replace(column, '.', '/');
  return object.at(Json::json_pointer("/" + column));
}

void take_figures(const Json& result, SweepPoint& point) {
  point.figures.clear();
  for (const std::string& column : sweep_columns())
    point.figures.push_back(figure_at(result, column));
  point.slo = from_json<Slo>(result.at("scenario").at("slo"), {});
  if (!point.slo.limits.empty()) point.slo_met = result.at("slo").at("met").get<bool>();
  point.overloaded = result.at("overloaded");
  point.warnings = result.at("warnings").get<Warnings>();
  const Json& lasting = result.at(result.contains("long_run") ? "long_run" : "steady_state");
  point.too_short = lasting.at("too_short");
  point.steady_figures.clear();
  if (!lasting.at("reached")) return;
  for (const std::string_view column : kSteadyColumns)
    point.steady_figures.push_back(figure_at(lasting, std::string(column)));
}

}  // namespace

const std::vector<std::string>& sweep_columns() {
  static const std::vector<std::string> columns = [] {
    std::vector<std::string> all{"requests.arrived",
                                 "requests.completed",
                                 "requests.rejected",
                                 "requests.preemptions",
                                 "duration_s",
                                 "throughput.requests_per_s",
                                 "throughput.input_tokens_per_s",
                                 "throughput.output_tokens_per_s"};
    for (const char* latency : {"ttft", "tpot", "itl", "e2e"}) {
      for (const char* statistic : {"mean", "p50", "p95", "p99", "max"})
        all.push_back(fmt::format("latency_ms.{}.{}", latency, statistic));
    }
    all.insert(all.end(), {"activation_rate.mean", "activation_rate.p95", "routing.rerouted",
                           "routing.dropped", "routing.drop_rate", "routing.experts_touched_mean",
                           "routing.load_cv", "routing.gpu_imbalance", "memory.peak_gb_per_gpu",
                           "busy_share", "cost.capex_usd", "cost.tco_usd", "cost.usd_per_hour",
                           "cost.usd_per_million_output_tokens", "cost.power_kw"});
    return all;
  }();
  return columns;
}

double SweepPoint::figure(std::string_view column) const {
  return figures.at(std::ranges::find(sweep_columns(), column) - sweep_columns().begin());
}

double SweepPoint::lasting_figure(std::string_view column) const {
  const auto* steady = std::ranges::find(kSteadyColumns, column);
  if (steady_figures.empty() || steady == kSteadyColumns.end() || column.starts_with("latency_ms"))
    return figure(column);
  return steady_figures[steady - kSteadyColumns.begin()];
}

std::uint64_t PointStore::digest_of(const Path& file) {
  const std::lock_guard lock(mutex_);
  const auto [entry, fresh] = digests_.try_emplace({file, std::filesystem::last_write_time(file)});
  if (!fresh) return entry->second;
  std::ifstream stream = open_input(file);
  std::string block(1 << 20, '\0');
  while (const std::size_t size = stream.read(block.data(), std::ssize(block)).gcount()) {
    entry->second = hash_pair(entry->second, digest_of_text({block.data(), size}));
  }
  return entry->second;
}

std::string PointStore::fingerprint(const Scenario& scenario) {
  Scenario copy = scenario;
  const Json whole = write_fields([&](Fields& fields) { describe(fields, copy); });
  std::uint64_t inputs = digest_of_text(json_text(whole));
  for (const Path& file : detail::files_named_in(scenario)) {
    if (std::error_code ignored; std::filesystem::is_regular_file(file, ignored))
      inputs = hash_pair(inputs, digest_of(file));
  }
  return fmt::format("{:016x}", hash_pair(inputs, digest_of(detail::this_program())));
}

void PointStore::run(const Scenario& scenario, const std::function<bool()>& stopped) {
  const SweepPoint point{.fingerprint = fingerprint(scenario)};
  Result result;
  try {
    StopWatcher watcher(stopped);
    result = simulate(scenario, watcher);
    add_intervals(result, stopped);
  } catch (const std::exception& error) {
    return write_file(failure_file(point.fingerprint), error.what());
  }
  if (result.interrupted || fingerprint(scenario) != point.fingerprint) return;
  for (Finding& finding : result.diagnosis) finding.remedy.clear();  // none has been tried
  write_file(folder_ / point.result_file(), to_json_text(std::move(result)));
}

void PointStore::read(SweepPoint& point) const {
  if (const Path file = folder_ / point.result_file(); std::filesystem::exists(file)) {
    try {
      take_figures(Json::parse(read_file(file)), point);
      point.state = PointState::kDone;
      return;
    } catch (const Json::exception&) {
      std::filesystem::remove(file);  // a power cut can leave it short
    }
  }
  if (!std::filesystem::exists(failure_file(point.fingerprint))) return;
  point.state = PointState::kFailed;
  point.error = read_file(failure_file(point.fingerprint));
}

bool PointStore::has_ended(const SweepPoint& point) const {
  return std::filesystem::exists(folder_ / point.result_file()) ||
         std::filesystem::exists(failure_file(point.fingerprint));
}

void PointStore::forget_failure(const SweepPoint& point) const {
  std::filesystem::remove(failure_file(point.fingerprint));
}

Path PointStore::failure_file(const std::string& fingerprint) const {
  return folder_ / "points" / (fingerprint + ".error");
}

}  // namespace moesim
