#include <fmt/core.h>

#include <algorithm>

#include "workloads/arrivals.hpp"
#include "workloads/endless.hpp"
#include "workloads/mix.hpp"
#include "workloads/traces/replay.hpp"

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
        end_(workload.duration_s.value_or(kLatestArrival.count())),
        sessions_(end_) {
    if (!workload.trace.empty()) trace_.emplace(workload, seed);
    ensure(runs_out() || limit_ < INT64_MAX || workload.duration_s, "a workload has no end");
  }

  std::optional<Request> next() override {
    if (workload_.concurrency && clients_ == *workload_.concurrency) return {};
    ++clients_;
    if (workload_.rate_per_s) return start(clock_.next());
    return start(trace_ && !workload_.concurrency ? std::nullopt
                                                  : std::optional(Seconds{paced({})}));
  }

  std::optional<Request> after(const Request& ended, Duration now) override {
    if (sessions_.holds(ended.id)) {
      if (!sessions_.end(ended.id, now)) return sessions_.take();
    } else if (!trace_ && ended.turn + 1 < mix_.turns(ended) && ended.id + 1 < limit_) {
      Request turn = mix_.next_turn(ended, now);
      return turn.arrival <= end_ ? std::optional(std::move(turn)) : std::nullopt;
    }
    if (!workload_.concurrency || spins(ended, now)) return {};
    const Duration sent = paced(now);
    std::optional<Request> request = start(sent);
    if (request) request->arrival = sent;
    return request;
  }

  std::optional<Request> also_after() override { return sessions_.take(); }

  double progress() const override {
    const auto total = static_cast<double>(trace_ ? std::min(limit_, trace_->requests()) : limit_);
    return std::min(1.0, std::max(static_cast<double>(next_id_) / total, latest_ / end_));
  }

  std::int64_t failed_rows() const override { return trace_ ? trace_->failed_rows() : 0; }

  Warnings warnings() const override {
    Warnings all = trace_ ? trace_->warnings() : Warnings{};
    const std::string_view remedy = workload_.replayed() ? "" : " Set workload.repeat to go on.";
    if (trace_ && workload_.requests > trace_->requests()) {
      all.push_back(fmt::format("The trace has only {} requests of the {} asked for.{}",
                                trace_->requests(), limit_, remedy));
    } else if (ran_out_ && workload_.duration_s && !workload_.replayed()) {
      all.push_back(fmt::format("The trace ran out after {:.4g} s of the {:.4g} asked for.{}",
                                latest_.count(), end_.count(), remedy));
    }
    if (instant_ends_ > kMostInstantEnds) {
      all.emplace_back("The clients stopped early, as every request was being rejected at once.");
    }
    return all;
  }

 private:
  static constexpr std::int64_t kMostInstantEnds = 100'000;

  bool runs_out() const { return trace_ && !workload_.repeat; }

  // A closed loop that ends by time alone would never end if no request took any.
  bool spins(const Request& ended, Duration now) {
    if (runs_out() || limit_ < INT64_MAX) return false;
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
    ran_out_ = trace_ && !row;
    if (ran_out_) return {};
    if (row && !time) time = row->time * workload_.time_scale;
    latest_ = std::max(latest_, time.value_or(latest_));
    if (latest_ > end_) return {};
    const auto arrival = std::chrono::round<Duration>(latest_);
    Request request = row ? begin_traced(std::move(*row), arrival) : begin_generated(arrival);
    next_id_ += row || mix_.forks(request) ? 1 + request.later_turns : mix_.turns(request);
    return request;
  }

  Request begin_generated(Duration arrival) {
    Request opening = mix_.opening(next_id_, arrival);
    if (!mix_.forks(opening)) return opening;
    return sessions_.begin(mix_.with_sub_agents(opening, limit_ - next_id_));
  }

  Request begin_traced(TraceRow row, Duration arrival) {
    Request opening = from_row(row, next_id_, arrival);
    if (row.later_turns.empty()) return opening;
    detail::Session session{{opening}};
    for (TraceRow& turn : row.later_turns) {
      const std::int64_t id = next_id_ + std::ssize(session);
      if (id == limit_) break;
      turn.turn = session[turn.awaited_steps.front()].request.turn + 1;
      if (!turn.request_class) turn.request_class = opening.request_class;
      session.push_back({from_row(turn, id, arrival),
                         turn.delay.value_or(Seconds{}) * workload_.time_scale,
                         std::move(turn.awaited_steps)});
    }
    return sessions_.begin(std::move(session));
  }

  // It takes the row's blocks.
  Request from_row(TraceRow& row, std::int64_t id, Duration arrival) const {
    Request request = mix_.classified(id, arrival, row.request_class);
    request.input_tokens = row.input_tokens;
    request.output_tokens = row.output_tokens;
    request.precomputed_tokens = row.cached_tokens;
    request.scored = row.scored;
    request.block_tokens = row.block_runs.empty() ? 0 : row.block_tokens;
    request.block_runs = std::move(row.block_runs);
    if (row.conversation) {
      request.conversation = static_cast<std::int64_t>(*row.conversation >> 1);
      request.topic = static_cast<std::uint32_t>(*row.conversation);
      request.turn = row.turn;
    }
    return request;
  }

  Workload workload_;
  RequestMix mix_;
  ArrivalClock clock_;
  std::optional<detail::TraceReplay> trace_;
  std::int64_t limit_;
  Seconds end_;
  detail::RunningSessions sessions_;
  Seconds latest_{};
  bool ran_out_ = false;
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
