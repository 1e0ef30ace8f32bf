#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "workloads/arrivals.hpp"
#include "workloads/endless.hpp"
#include "workloads/mix.hpp"
#include "workloads/traces/trace.hpp"

namespace moesim {
namespace {

// When requests arrive (a rate, a closed loop, a trace's times, or at once) is independent of what
// they are (a trace's rows, or draws from the classes).
class WorkloadSource final : public RequestSource {
 public:
  WorkloadSource(const Workload& workload, Seed seed)
      : workload_(workload),
        mix_(workload, seed),
        clock_(workload, seed.stream("arrivals")),
        limit_(workload.requests.value_or(workload.open_ended() ? workload.default_requests()
                                                                : INT64_MAX)),
        end_(workload.duration_s.value_or(kLatestArrival.count())) {
    if (!workload.trace.empty()) trace_.emplace(workload);
    ensure(trace_ || limit_ < INT64_MAX || workload.duration_s, "a workload has no end");
  }

  std::optional<Request> next() override {
    if (workload_.concurrency && clients_ == *workload_.concurrency) return {};
    ++clients_;
    if (workload_.rate_per_s) return start(clock_.next());
    return start(trace_ && !workload_.concurrency ? std::nullopt
                                                  : std::optional(Seconds{paced({})}));
  }

  std::optional<Request> after(const Request& ended, Duration now) override {
    if (auto waiting = waiting_turns_.extract(ended.id); waiting && ended.id + 1 < limit_)
      return next_of(ended, std::move(waiting.mapped()), now);
    if (!trace_ && ended.turn + 1 < mix_.turns(ended) && ended.id + 1 < limit_) {
      Request turn = mix_.next_turn(ended, now);
      return turn.arrival <= end_ ? std::optional(std::move(turn)) : std::nullopt;
    }
    if (!workload_.concurrency || spins(ended, now)) return {};
    const Duration sent = paced(now);
    std::optional<Request> request = start(sent);
    if (request) request->arrival = sent;
    return request;
  }

  double progress() const override {
    const auto total = static_cast<double>(trace_ ? std::min(limit_, trace_->rows()) : limit_);
    return std::min(1.0, std::max(static_cast<double>(next_id_) / total, latest_ / end_));
  }

  std::int64_t failed_rows() const override { return trace_ ? trace_->failed_rows() : 0; }

  Warnings warnings() const override {
    Warnings all = trace_ ? trace_->warnings() : Warnings{};
    if (trace_ && workload_.requests > trace_->rows()) {
      all.push_back(fmt::format("The trace has only {} requests of the {} asked for.",
                                trace_->rows(), limit_));
    }
    if (instant_ends_ > kMostInstantEnds) {
      all.emplace_back("The clients stopped early, as every request was being rejected at once.");
    }
    return all;
  }

 private:
  static constexpr std::int64_t kMostInstantEnds = 100'000;

  // A closed loop that ends by time alone would never end if no request took any.
  bool spins(const Request& ended, Duration now) {
    if (trace_ || limit_ < INT64_MAX) return false;
    if (instant_ends_ <= kMostInstantEnds)
      instant_ends_ = ended.arrival == now ? instant_ends_ + 1 : 0;
    return instant_ends_ > kMostInstantEnds;
  }

  // As benchmark clients have it: request n is due at n / rate, and then waits for a free client.
  Duration paced(Duration free) {
    if (!workload_.max_rate_per_s) return free;
    return std::max(free,
                    to_clock(Seconds{static_cast<double>(sent_++) / *workload_.max_rate_per_s}));
  }

  // Without a time, the trace's own is used.
  std::optional<Request> start(std::optional<Seconds> time) {
    if (next_id_ >= limit_ || time > end_) return {};
    std::optional<TraceRow> row = trace_ ? trace_->next() : std::nullopt;
    if (trace_ && !row) return {};
    if (row && !time) time = row->time * workload_.time_scale;
    latest_ = std::max(latest_, time.value_or(latest_));
    if (latest_ > end_) return {};
    const auto arrival = std::chrono::round<Duration>(latest_);
    const std::int64_t later = row ? std::ssize(row->later_turns) : 0;
    if (row && later > 0)
      waiting_turns_[next_id_].assign(row->later_turns.rbegin(), row->later_turns.rend());
    Request request =
        row ? from_row(std::move(*row), next_id_, arrival) : mix_.opening(next_id_, arrival);
    request.later_turns = static_cast<int>(later);
    next_id_ += mix_.turns(request) + later;
    return request;
  }

  std::optional<Request> next_of(const Request& ended, std::vector<TraceRow> turns, Duration now) {
    TraceRow row = std::move(turns.back());
    turns.pop_back();
    const Seconds arrival = now + row.delay.value_or(Seconds{}) * workload_.time_scale;
    if (arrival > end_) return {};
    row.turn = ended.turn + 1;
    Request turn = from_row(std::move(row), ended.id + 1,
                            std::max(now, std::chrono::round<Duration>(arrival)));
    turn.later_turns = static_cast<int>(turns.size());
    if (!turns.empty()) waiting_turns_[turn.id] = std::move(turns);
    return turn;
  }

  Request from_row(TraceRow row, std::int64_t id, Duration arrival) {
    Request request = mix_.classified(id, arrival, row.request_class);
    request.input_tokens = row.input_tokens;
    request.output_tokens = row.output_tokens;
    request.scored = row.scored;
    request.block_tokens = row.block_hashes.empty() ? 0 : row.block_tokens;
    request.block_hashes = std::move(row.block_hashes);
    if (row.conversation) {
      const std::uint64_t root =
          row.parent ? continued(*row.conversation, *row.parent) : *row.conversation;
      request.conversation = static_cast<std::int64_t>(root >> 1);
      request.topic = static_cast<std::uint32_t>(root);
      request.turn = row.turn;
    }
    return request;
  }

  // Where each row names the one before it, the first row names the conversation.
  std::uint64_t continued(std::uint64_t row, std::uint64_t parent) {
    const auto earlier = roots_.extract(parent);
    return roots_[row] = earlier ? earlier.mapped() : parent;
  }

  Workload workload_;
  RequestMix mix_;
  ArrivalClock clock_;
  std::optional<Trace> trace_;
  std::unordered_map<std::uint64_t, std::uint64_t> roots_;
  std::unordered_map<std::int64_t, std::vector<TraceRow>>
      waiting_turns_;  // for a request; the next is last
  std::int64_t limit_;
  Seconds end_;
  Seconds latest_{};
  std::int64_t next_id_ = 0;
  std::int64_t clients_ = 0;
  std::int64_t sent_ = 0;
  std::int64_t instant_ends_ = 0;
};

class WithBlockHashes final : public detail::ForwardingSource {
 public:
  using ForwardingSource::ForwardingSource;

  std::optional<Request> next() override { return listed(inner_->next()); }
  std::optional<Request> after(const Request& ended, Duration now) override {
    return listed(inner_->after(ended, now));
  }
  std::optional<Request> also_after() override { return listed(inner_->also_after()); }

 private:
  static std::optional<Request> listed(std::optional<Request> request) {
    if (request) request->list_block_hashes();
    return request;
  }
};

}  // namespace

std::unique_ptr<RequestSource> detail::open_requests(const Workload& workload, Seed seed) {
  return std::make_unique<WorkloadSource>(workload, seed);
}

std::unique_ptr<RequestSource> open_workload(const Workload& workload, Seed seed) {
  return std::make_unique<WithBlockHashes>(detail::open_requests(workload, seed));
}

}  // namespace moesim
