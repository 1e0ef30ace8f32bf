#include "workloads/traces/doubts.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/statistics.hpp"

namespace moesim::detail {
namespace {

constexpr std::size_t kMostNamesShown = 8;

// Names, sums and what was measured say nothing more about the load.
bool is_bookkeeping(const std::string& name) {
  constexpr std::string_view kNames[] = {"",
                                         "id",
                                         "requestid",
                                         "index",
                                         "row",
                                         "unnamed0",
                                         "note",
                                         "notes",
                                         "comment",
                                         "totaltokens",
                                         "usagetotaltokens",
                                         "elapsedtime",
                                         "logtype",
                                         "numtotaltokens",
                                         "pdratio"};
  return std::ranges::count(kNames, name) > 0;
}

bool names_media(const std::string& name) {
  return std::ranges::any_of(std::array{"image", "video", "audio"},
                             [&](const char* word) { return name.find(word) != name.npos; });
}

bool counts_nothing(std::string_view cell) {
  return cell.empty() || cell == "[]" || cell == "false" || parse_number(cell) == 0;
}

// A list of objects, which Records gives no text for, is something too.
bool holds_something(Records& record, Column column) {
  try {
    return !counts_nothing(record.text(column));
  } catch (const InputError&) {
    return true;
  }
}

}  // namespace

UnreadColumns::UnreadColumns(const Records& records, const std::vector<Column>& unread) {
  const std::vector<std::string>& names = records.names();
  for (const Column column : unread) {
    const std::string& name = names[column.index];
    const std::string letters = folded(name);
    const bool holds_keys = std::ranges::any_of(
        names, [&](const std::string& other) { return other.starts_with(name + "."); });
    if (holds_keys || is_bookkeeping(letters)) continue;
    const bool model = letters == "model" || letters == "modelname" || letters == "modelid";
    columns_.push_back({column, name,
                        model                  ? Kind::kModel
                        : names_media(letters) ? Kind::kMedia
                                               : Kind::kOther});
  }
}

void UnreadColumns::add(Records& record) {
  for (Unread& unread : columns_) {
    if (unread.kind == Kind::kOther && unread.filled_rows > 0) continue;
    if (!holds_something(record, unread.column)) continue;
    ++unread.filled_rows;
    if (unread.kind != Kind::kModel || unread.models.size() >= kMostNamesShown) continue;
    try {
      unread.models.emplace(record.text(unread.column).substr(0, 60));
    } catch (const InputError&) {
      unread.kind = Kind::kOther;
    }
  }
}

void UnreadColumns::warn(Warnings& warnings) const {
  std::vector<std::string_view> others;
  for (const Unread& unread : columns_) {
    if (unread.models.size() > 1) {
      warnings.push_back(
          fmt::format("The trace's column \"{}\" names several models ({}), and the scenario's "
                      "model serves all their requests. Set workload.trace_format.model to keep "
                      "only the rows of one.",
                      unread.name, fmt::join(unread.models, ", ")));
    } else if (unread.kind == Kind::kMedia && unread.filled_rows > 0) {
      warnings.push_back(fmt::format(
          "The trace's column \"{}\" is not read, and {} requests fill it. No encoder of images, "
          "video or audio is simulated, and their tokens count only if the prompt's length has "
          "them.",
          unread.name, unread.filled_rows));
    } else if (unread.filled_rows > 0) {
      others.emplace_back(unread.name);
    }
  }
  if (others.empty()) return;
  warnings.push_back(
      fmt::format("These columns of the trace are not read: {:.400}. If one gives the time, the "
                  "conversation or "
                  "the class, name it in workload.trace_format.columns.",
                  fmt::format("{}", fmt::join(others, ", "))));
}

void CoarseTimes::add(long double stamp) {
  constexpr std::size_t kMostStamps = 20'000;
  if (stamps_.size() == kMostStamps) return;
  stamps_.insert(stamps_.end(), stamp);
  ++rows_;
}

void CoarseTimes::warn(Seconds unit, double time_scale, Warnings& warnings) const {
  // Assumed: fewer ties than this are chance, and a tick under a few steps' time is not felt.
  constexpr std::int64_t kFewestTies = 5;
  constexpr double kLeastTiedShare = 0.1;
  constexpr Seconds kFinestTick{0.099};
  const std::int64_t ties = rows_ - std::ssize(stamps_);
  const double tied_share = static_cast<double>(ties) / static_cast<double>(rows_);
  if (ties < kFewestTies || tied_share < kLeastTiedShare) return;
  if (stamps_.size() == 1) {
    warnings.emplace_back(
        "Every request of the trace has the same time, so they arrive in one burst. If the times "
        "are rounded, set workload.rate_per_s.");
    return;
  }
  std::vector<double> gaps;
  gaps.reserve(stamps_.size());
  for (auto stamp = std::next(stamps_.begin()); stamp != stamps_.end(); ++stamp)
    gaps.push_back(static_cast<double>(*stamp - *std::prev(stamp)));
  const Seconds tick = unit * quantile(gaps, 0.1);
  if (tick * time_scale < kFinestTick) return;
  const Seconds span = unit * static_cast<double>(*stamps_.rbegin() - *stamps_.begin()) + tick;
  warnings.push_back(fmt::format(
      "The trace's times look rounded to {:.4g} s: {:.0f}% of its requests share a time with an "
      "earlier one. They arrive in bursts, which raises TTFT. Give finer times, or set "
      "workload.rate_per_s to {:.3g} to spread them.",
      tick.count(), 100 * tied_share, static_cast<double>(rows_) / (span.count() * time_scale)));
}

}  // namespace moesim::detail
