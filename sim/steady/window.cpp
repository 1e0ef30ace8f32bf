#include "sim/steady/window.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "sim/steady/output_analysis.hpp"

namespace moesim::detail {
namespace {

// A judgement: a window spans this many memories of the slowest process, and as many batches.
constexpr int kFewestBatches = 4;
constexpr std::size_t kFewestSlices = 8;

double ratio_or_zero(double part, double whole) { return whole > 0 ? part / whole : 0; }

Window window_from(const Slices& slices, std::size_t first, bool closed_loop) {
  const double width_s = in_seconds(slices.width());
  return {slices.closed().subspan(first), width_s * static_cast<double>(first), width_s, 0,
          closed_loop};
}

// An open loop shows its state in how many requests it holds. A closed loop always holds the same
// number, and shows it in their latency.
std::vector<double> state_series(const Window& window) {
  std::vector<double> series;
  series.reserve(window.slices.size());
  for (const Slice& slice : window.slices) {
    if (!window.closed_loop) {
      series.push_back(slice.request_seconds / window.width_s);
    } else {
      series.push_back(slice.completed > 0 || series.empty() ? slice.e2e_ms.mean() : series.back());
    }
  }
  return series;
}

std::vector<Slice> batches_of(const Window& window) {
  const double independent = window.length_s() / std::max(window.memory_s, window.width_s);
  const auto count = std::min(
      window.slices.size(),
      static_cast<std::size_t>(std::clamp<double>(independent, kFewestBatches, kMostBatches)));
  std::vector<Slice> batches;
  batches.reserve(count);
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t first = window.slices.size() * i / count;
    const std::size_t end = window.slices.size() * (i + 1) / count;
    batches.push_back(joined(window.slices.subspan(first, end - first)));
  }
  return batches;
}

// `Part` is a Slice or a ClassSlice.
template <class Part>
Summary errors_of(const Summary& whole, const std::vector<Part>& batches,
                  Histogram Part::*latency) {
  std::vector<Summary> parts;
  for (const Part& batch : batches) {
    if ((batch.*latency).weight() > 0) parts.push_back((batch.*latency).summary());
  }
  Summary errors;
  std::vector<double> values(parts.size());
  for (const auto figure : {&Summary::mean, &Summary::p50, &Summary::p95, &Summary::p99}) {
    std::ranges::transform(parts, values.begin(), figure);
    errors.*figure = batch_means_error(whole.*figure, values);
  }
  return errors;
}

ClassLatencies figures_of_class(const std::string& name, const ClassSlice& whole,
                                std::span<const Slice> batches) {
  std::vector<ClassSlice> parts;
  for (const Slice& batch : batches) {
    if (batch.classes.contains(name)) parts.push_back(batch.classes.at(name));
  }
  ClassLatencies figures{name};
  for (const auto& [summary, latency] : {std::pair{&Latencies::ttft, &ClassSlice::ttft_ms},
                                         {&Latencies::tpot, &ClassSlice::tpot_ms},
                                         {&Latencies::e2e, &ClassSlice::e2e_ms}}) {
    figures.latency_ms.*summary = (whole.*latency).summary();
    figures.error_ms.*summary = errors_of(figures.latency_ms.*summary, parts, latency);
  }
  return figures;
}

}  // namespace

Window later_half(const Slices& slices, bool closed_loop) {
  return window_from(slices, slices.closed().size() / 2, closed_loop);
}

WarmUp find_warm_up(const Slices& slices, std::span<const Timescale> timescales, bool closed_loop) {
  WarmUp found{later_half(slices, closed_loop)};
  double least_s = 0;
  double memory_s = 0;
  double longest_s = -1;
  for (const Timescale& each : timescales) {
    least_s = std::max(least_s, each.warm_up_s);
    memory_s = std::max(memory_s, each.memory_s);
    if (each.relieves) found.relief_s = std::max(found.relief_s, each.warm_up_s);
    const double needs_s = each.warm_up_s + kFewestBatches * each.memory_s;
    if (needs_s > longest_s) std::tie(longest_s, found.slowest) = std::pair{needs_s, each.name};
  }
  found.needed_s = least_s + kFewestBatches * memory_s;
  found.rest.memory_s = memory_s;
  const Window all = window_from(slices, 0, closed_loop);
  if (!(found.needed_s <= all.length_s())) return found;

  const std::vector<double> series = state_series(all);
  std::size_t cut = mser_truncation(series);
  // With nothing to relieve it, a system that starts empty only fills. A high start is then a spell
  // of congestion that belongs to the steady state, and to discard it would flatter the tail.
  const std::span<const double> values(series);
  if (found.relief_s == 0 && mean(values.first(cut)) > mean(values.subspan(cut))) cut = 0;
  cut = std::max(cut, static_cast<std::size_t>(std::ceil(least_s / all.width_s)));
  if (cut + kFewestSlices > series.size()) return found;
  Window rest = window_from(slices, cut, closed_loop);
  rest.memory_s = memory_s;
  found.long_enough = rest.length_s() >= kFewestBatches * memory_s;
  if (found.long_enough) found.rest = rest;
  return found;
}

double backlog_growth(const Window& window) {
  if (window.closed_loop) return 0;
  return slope(state_series(window)) * static_cast<double>(window.slices.size());
}

SteadyState figures_in(const Window& window, int gpus) {
  SteadyState steady{.from_s = window.from_s, .to_s = window.from_s + window.length_s()};
  const std::vector<Slice> batches = batches_of(window);
  const Slice whole = joined(batches);
  for (const auto& [summary, latency] : {std::pair{&Latencies::ttft, &Slice::ttft_ms},
                                         {&Latencies::tpot, &Slice::tpot_ms},
                                         {&Latencies::itl, &Slice::itl_ms},
                                         {&Latencies::e2e, &Slice::e2e_ms},
                                         {&Latencies::queue, &Slice::queue_ms}}) {
    steady.latency_ms.*summary = (whole.*latency).summary();
    steady.error_ms.*summary = errors_of(steady.latency_ms.*summary, batches, latency);
  }
  for (const auto& [name, own] : whole.classes)
    steady.classes.push_back(figures_of_class(name, own, batches));
  steady.goodput = whole.goodput.over(window.length_s());

  steady.drop_rate = ratio_or_zero(whole.dropped, whole.assignments);
  std::vector<double> drop_rates;
  drop_rates.reserve(batches.size());
  for (const Slice& batch : batches)
    drop_rates.push_back(ratio_or_zero(batch.dropped, batch.assignments));
  steady.drop_rate_error = batch_means_error(steady.drop_rate, drop_rates);

  // Clients with equal requests end in waves, of which a window may cut one off. Little's law does
  // not depend on where it cuts.
  double rate = ratio_or_zero(whole.completed, window.length_s());
  if (window.closed_loop && whole.rejected + whole.cancelled == 0)
    rate = ratio_or_zero(whole.request_seconds, window.length_s() * whole.e2e_ms.mean() / 1e3);
  steady.throughput = {rate, rate * ratio_or_zero(whole.input_tokens, whole.completed),
                       rate * ratio_or_zero(whole.output_tokens, whole.completed)};
  steady.completed = std::llround(whole.completed);
  steady.rejected_share = ratio_or_zero(whole.rejected, whole.rejected + whole.completed);
  steady.prefix_hit_rate = ratio_or_zero(whole.cached_tokens, whole.input_tokens);
  steady.busy_share = std::min(1.0, ratio_or_zero(whole.gpu_seconds, gpus * window.length_s()));
  return steady;
}

// The slope of a line through the count of completions evens out their waves.
Saturation measure_saturation(const Slices& slices) {
  constexpr double kStanding = 0.02;  // of the longest queue
  const std::span<const Slice> all = slices.closed();
  if (all.empty()) return {};
  auto first = std::ranges::max_element(all, {}, &Slice::waiting);
  auto last = first;
  const double least = kStanding * first->waiting;
  while (first != all.begin() && std::prev(first)->waiting > least) --first;
  while (std::next(last) != all.end() && std::next(last)->waiting > least) ++last;
  first += (last - first) / 3;
  std::vector<double> completed{0};
  for (auto slice = first; slice != last;)
    completed.push_back(completed.back() + (++slice)->completed);
  const double width_s = in_seconds(slices.width());
  return {slope(completed) / width_s, width_s * static_cast<double>(last - first)};
}

}  // namespace moesim::detail
