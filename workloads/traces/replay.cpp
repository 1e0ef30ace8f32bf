#include "workloads/traces/replay.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <unordered_set>

namespace moesim {

bool detail::trace_has_sessions(const Workload& workload) {
  constexpr std::size_t kMostNames = 1'000'000;  // if so many come once each, they name requests
  if (workload.trace.empty()) return false;
  RowReader reader(workload, workload.trace_format.date_order);
  std::unordered_set<std::uint64_t> seen;
  while (reader.has_conversations() && seen.size() < kMostNames) {
    const std::optional<TraceRow> row = reader.next_in_runs();
    if (!row) break;
    if (row->parent || !row->awaited_conversations.empty()) return true;
    if (row->conversation && !seen.insert(*row->conversation).second) return true;
  }
  return false;
}

namespace detail {
namespace {

// Multiples of the golden ratio lie evenly in [0, 1). So the sessions that a fraction takes are
// spread over the trace, the first is always one, and a larger scale only adds to them.
std::uint32_t times_played(std::size_t session, double scale) {
  const double threshold = std::fmod(static_cast<double>(session) * std::numbers::phi, 1.0);
  return static_cast<std::uint32_t>(std::max(0.0, std::ceil(scale - threshold)));
}

// Assumed: far enough that copies do not arrive in step, and near enough to keep a day's shape.
Seconds furthest_shift(Seconds span, std::size_t sessions) {
  return std::max(std::min(span / 20, Seconds{900}), span / static_cast<double>(sessions));
}

}  // namespace

TraceReplay::TraceReplay(const Workload& workload, Seed seed)
    : trace_(workload), requests_(trace_.rows()), repeats_(workload.repeat) {
  constexpr double kMostHeld = 2e7;
  constexpr double kMostPlayed = 1e8;
  if (workload.scale == 1 && !repeats_) return;
  const auto rows = static_cast<double>(trace_.rows());
  if (rows > kMostHeld) {
    throw InputError(workload.trace.string(),
                     "has over 20 million requests, too many to scale or repeat; give a part");
  }
  if (rows * workload.scale > kMostPlayed)
    throw InputError("workload.scale", "gives over 100 million requests; lower it");
  hold();
  schedule(workload.scale, seed);
  if (repeats_) requests_ = INT64_MAX;
  names_no_sessions_ = (repeats_ || workload.scale > 1) &&
                       std::ranges::none_of(held_, [](auto& row) { return !!row.conversation; });
}

// Where each row names the one before it, the first row names the conversation.
std::optional<TraceRow> TraceReplay::next_recorded() {
  std::optional<TraceRow> row = trace_.next_in_runs();
  if (row && row->conversation && row->parent) {
    const auto earlier = roots_.extract(*row->parent);
    const std::uint64_t root = earlier ? earlier.mapped() : *row->parent;
    roots_[*row->conversation] = root;
    row->conversation = root;
  }
  return row;
}

void TraceReplay::hold() {
  std::unordered_map<std::uint64_t, std::size_t> numbers;  // of the conversations
  while (std::optional<TraceRow> row = next_recorded()) {
    std::size_t session = sessions_.size();
    if (row->conversation) session = numbers.try_emplace(*row->conversation, session).first->second;
    if (session == sessions_.size()) sessions_.push_back({row->time, row->time});
    sessions_[session].last = row->time;
    session_of_.push_back(session);
    copier_.add(*row, session);
    held_.push_back(std::move(*row));
  }
}

// The rows of a session move together, and its start wraps round so that all stay in the span. One
// that fills the span may pass its end a little, or its copies would all start at once.
void TraceReplay::schedule(double scale, Seed seed) {
  const Seconds span = held_.back().time;
  const Seconds reach = furthest_shift(span, sessions_.size());
  const std::uint64_t key = seed.stream("copies")();
  requests_ = 0;
  for (std::uint32_t row = 0; row < held_.size(); ++row) {
    const std::size_t session = session_of_[row];
    const auto [first, last] = sessions_[session];
    const Seconds room = std::max(span - (last - first), reach);
    const std::uint32_t times = times_played(session, scale);
    for (std::uint32_t copy = 0; copy < times; ++copy) {
      Seconds time = held_[row].time;
      if (copy > 0 && room > Seconds{}) {
        Rng rng{hash_pair(key + copy, session)};
        const Seconds moved = first + reach * (2 * rng.uniform() - 1);
        time = (time - first) + (moved - room * std::floor(moved / room));
      }
      plays_.push_back({time, row, copy});
    }
    requests_ += times * (1 + std::ssize(held_[row].later_turns));
  }
  std::ranges::stable_sort(plays_, {}, &Play::time);
}

std::optional<TraceRow> TraceReplay::next() {
  if (held_.empty()) return next_recorded();
  const std::uint64_t pass = given_ / plays_.size();
  if (pass > 0 && !repeats_) return {};
  const Play& play = plays_[given_++ % plays_.size()];
  TraceRow row = copier_.copy(held_[play.row], (pass << 32) + play.copy);
  row.time = play.time;
  return row;
}

Warnings TraceReplay::warnings() const {
  Warnings all = trace_.warnings();
  if (names_no_sessions_ && copier_.sessions_share_blocks()) {
    all.emplace_back(
        "The trace names no sessions, so its copies share every prefix that two of its requests "
        "share. If some are turns of one conversation, the hit rate is too high; name their "
        "column in workload.trace_format.columns.conversation.");
  }
  return all;
}

}  // namespace detail
}  // namespace moesim
