#include "workloads/traces/trace.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "workloads/arrivals.hpp"
#include "workloads/traces/doubts.hpp"
#include "workloads/traces/turns.hpp"

namespace moesim {

Trace::Survey Trace::survey(const Workload& workload, DateOrder order) {
  const std::string file = workload.trace.string();
  RowReader reader(workload, order);
  Survey found;
  detail::UnreadColumns unread(reader.records(), reader.unread_columns());
  detail::CoarseTimes coarse;
  std::optional<long double> previous;
  while (const auto row = reader.next_in_runs()) {
    if (row->failed()) continue;
    unread.add(reader.records());
    if (row->delay) {
      ++found.rows;
      ++found.waiting_turns;
      continue;
    }
    found.rises += row->stamp > previous.value_or(row->stamp) ? 1 : 0;
    found.falls += row->stamp < previous.value_or(row->stamp) ? 1 : 0;
    found.earliest = previous ? std::min(found.earliest, row->stamp) : row->stamp;
    found.latest = previous ? std::max(found.latest, row->stamp) : row->stamp;
    previous = row->stamp;
    ++found.rows;
    coarse.add(row->stamp);
  }
  found.order = reader.dates().order();
  if (!reader.dates().doubtful().empty()) {
    if (found.order != DateOrder::kUnknown) return survey(workload, found.order);
    throw InputError(file,
                     fmt::format("\"{}\" may give the day or the month first; set "
                                 "workload.trace_format.date_order to day_first or month_first",
                                 reader.dates().doubtful()));
  }
  if (found.rows == 0) throw InputError(file, "has no row with both a prompt and a reply; add one");
  found.doubts = reader.warnings();
  unread.warn(found.doubts);
  if (workload.rate_per_s || workload.concurrency) return found;  // the times give only the order
  found.unit = reader.stamp_unit(found.earliest, found.latest);
  if (!((found.latest - found.earliest) * found.unit * workload.time_scale <= kLatestArrival)) {
    throw InputError(file,
                     "spans over 30 years; look for a stray time, and check "
                     "workload.trace_format.time_unit and workload.time_scale");
  }
  if (reader.has_times() && workload.time_scale > 0)
    coarse.warn(found.unit, workload.time_scale, found.doubts);
  return found;
}

Trace::Trace(const Workload& workload)
    : survey_(survey(workload, workload.trace_format.date_order)),
      reader_(workload, survey_.order),
      untimed_(!reader_.has_times() && !workload.rate_per_s && !workload.concurrency) {
  constexpr std::int64_t kMostSorted = 100'000'000;
  if (survey_.falls == 0 && survey_.waiting_turns == 0) return;
  if (survey_.rows > kMostSorted) {
    throw InputError(workload.trace.string(),
                     "has over 100 million rows out of order; sort it by time");
  }
  if (survey_.waiting_turns > 0) {
    read_sessions(workload);
  } else {
    while (auto row = reader_.next_in_runs()) sorted_.push_back(std::move(*row));
  }
  if (survey_.rises == 0 && survey_.falls > 0)
    std::ranges::reverse(sorted_);  // newest first: so are its ties
  std::ranges::stable_sort(sorted_, {}, &TraceRow::stamp);
}

void Trace::read_sessions(const Workload& workload) {
  // Where no row has a time, or the first may be another model's, any turn can open its session.
  const bool any_opens = !reader_.has_times() || !workload.trace_format.model.empty();
  detail::TurnLinker linker(sorted_);
  long double stamp = survey_.earliest;
  for (std::int64_t number = 1; auto row = reader_.next_in_runs(); ++number) {
    if (row->failed()) {
      sorted_.push_back(std::move(*row));
      continue;
    }
    if (row->delay && !linker.can_follow(*row)) {
      if (!any_opens) {
        throw InputError(
            workload.trace.string(),
            fmt::format(
                "request {} has no time, and no turn of its session comes before it; give it one",
                number));
      }
      row->delay.reset();
      row->stamp = stamp;
    }
    if (!row->delay) stamp = row->stamp;
    linker.add(std::move(*row));
  }
  if (linker.lengthened_turns() == 0 || workload.trace_format.turn_prompts == TurnPrompts::kNew)
    return;
  survey_.doubts.push_back(fmt::format(
      "{} later turns of the trace are taken to give only their new tokens, as aiperf reads them, "
      "so their sessions' histories were added. Set workload.trace_format.turn_prompts to new or "
      "whole to settle it.",
      linker.lengthened_turns()));
}

std::optional<TraceRow> Trace::next_row() {
  if (sorted_.empty()) return reader_.next_in_runs();
  TraceRow row = std::move(sorted_.front());
  sorted_.pop_front();
  return row;
}

std::optional<TraceRow> Trace::next() {
  std::optional<TraceRow> row = next_in_runs();
  if (row) row->list_block_hashes();
  return row;
}

std::optional<TraceRow> Trace::next_in_runs() {
  std::optional<TraceRow> row = next_row();
  for (; row && row->failed(); row = next_row()) ++failed_rows_;
  if (row) row->time = (row->stamp - survey_.earliest) * survey_.unit;
  return row;
}

Warnings Trace::warnings() const {
  Warnings all;
  if (failed_rows_ > 0) {
    all.push_back(
        fmt::format("{} rows of the trace have no prompt or no reply. They count as "
                    "failed requests and were not simulated.",
                    failed_rows_));
  }
  if (untimed_) {
    all.emplace_back(
        "The trace has no known column of times, so every request arrives at once. Set "
        "workload.rate_per_s, concurrency or trace_format.columns.time.");
  }
  all.insert(all.end(), survey_.doubts.begin(), survey_.doubts.end());
  return all;
}

}  // namespace moesim
