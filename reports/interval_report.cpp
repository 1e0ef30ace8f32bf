#include "reports/interval_report.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "reports/wording.hpp"

namespace moesim::detail {
namespace {

const Interval* interval_at(const Result& result, const std::string& path) {
  const auto found = result.intervals.find(path);
  return found == result.intervals.end() ? nullptr : &found->second;
}

// The check's value, moved as its figure in the whole run is.
std::optional<Interval> interval_of(const Result& result, const SloCheck& check) {
  std::string path = check.key;
  double value = result.routing.drop_rate;
  if (path == "drop_rate") path = "routing." + path;
  if (path == "output_tokens_per_s") {
    path = "throughput." + path;
    value = result.throughput.output_tokens_per_s;
  } else if (path == "usd_per_million_output_tokens") {
    path = "cost." + path;
    value = result.cost.usd_per_million_output_tokens;
  } else if (path.ends_with("_ms")) {
    path.resize(path.size() - 3);
    std::ranges::replace(path, '_', '.');
    path = "latency_ms." + path;
    if (const Interval* own = interval_at(result, check.source + "." + path)) return *own;
    value = check.value;
  }
  const Interval* whole = interval_at(result, path);
  if (whole == nullptr) return {};
  const double scale = value > 0 ? check.value / value : 1;
  return Interval{whole->low * scale, whole->high * scale};
}

std::string cliff_text(const Result& result) {
  const Interval* ttft = interval_at(result, "latency_ms.ttft.p95");
  if (ttft == nullptr) return {};
  return fmt::format(
      " It stands at a CLIFF: with steps {:.0f}% faster or slower, TTFT P95 is {} or {}.",
      100 * result.evidence.step_error, time_text(ttft->low), time_text(ttft->high));
}

}  // namespace

std::vector<HeadlineInterval> headline_intervals(const Result& result) {
  std::vector<HeadlineInterval> lines;
  const auto add = [&](std::string label, const std::string& path, double value,
                       std::string (*text)(double)) {
    if (const Interval* ends = interval_at(result, path))
      lines.push_back({std::move(label), text(value), text(ends->low) + " to " + text(ends->high)});
  };
  const Latencies& ms = result.latency_ms;
  const bool images = result.throughput.images_per_s.has_value();
  if (!images) {
    add("TTFT P95", "latency_ms.ttft.p95", ms.ttft.p95, time_text);
    add("TPOT P95", "latency_ms.tpot.p95", ms.tpot.p95, time_text);
  }
  add(images ? "an image, P95" : "E2E P95", "latency_ms.e2e.p95", ms.e2e.p95, time_text);
  const SteadyState& steady = result.lasting();
  const std::string part = !steady.reached ? "" : (result.long_run ? "long_run." : "steady_state.");
  const std::string when = steady.reached && steady.at_peak ? ", at peak" : "";
  add((images ? "images/s" : "output tokens/s") + when, part + "throughput.output_tokens_per_s",
      (steady.reached ? steady.throughput : result.throughput).output_tokens_per_s, figure);
  add((images ? "per million images" : "per million tokens") + when,
      part + "cost.usd_per_million_output_tokens",
      (steady.reached ? steady.cost : result.cost).usd_per_million_output_tokens, dollars);
  if (result.scenario.capacity)
    add("dropped", "routing.drop_rate", result.routing.drop_rate, percent);
  return lines;
}

std::vector<std::string> evidence_sentences(const Result& result) {
  const EvidenceResult& evidence = result.evidence;
  if (evidence.nearest.empty()) return {};
  return {fmt::format("Times are {}.", evidence.nearest),
          fmt::format("Step time: {} ms by formula, {:+.2f} from kernel timings, {:+.2f} from "
                      "serving runs, +/- {:.0f}%.",
                      figure(evidence.physics_ms), evidence.corrections_ms, evidence.serving_ms,
                      100 * evidence.step_error),
          fmt::format("For narrower intervals: {}.", evidence.narrowed_by)};
}

std::string interval_caveat(const Result& result) {
  if (result.evidence.cliff) return cliff_text(result);
  if (result.overloaded) return {};
  std::string text;
  for (const SloCheck& check : result.slo.checks) {
    if (check.met != result.slo.met) continue;
    const std::optional<Interval> ends = interval_of(result, check);
    const bool open = ends && ends->low < check.limit && check.limit < ends->high;
    if (!open && !check.met) return {};  // this one is missed in any case
    if (open && text.empty()) {
      text = fmt::format(" A real system may {} it: {} could be {} to {}.",
                         check.met ? "miss" : "meet", check.key, figure(ends->low),
                         figure(ends->high));
    }
  }
  return text;
}

}  // namespace moesim::detail
