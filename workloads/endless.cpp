#include "workloads/endless.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "workloads/arrivals.hpp"
#include "workloads/mix.hpp"

namespace moesim::detail {
namespace {

constexpr std::int64_t kEndlessRequests = std::int64_t{1} << 60;

class RepeatedTrace final : public RequestSource {
 public:
  // A pass begins sessions only within the workload's duration, but they all run to their ends.
  RepeatedTrace(Workload workload, Seed seed)
      : workload_(std::move(workload)),
        seed_(seed),
        duration_(std::exchange(workload_.duration_s, {}).value_or(kLatestArrival.count())),
        pass_(std::make_shared<Pass>(Pass{open_requests(workload_, seed)})) {}

  std::optional<Request> next() override {
    std::optional<Request> request = next_of_pass();
    if (!request && rows_ > 0 && begin_pass()) request = next_of_pass();
    if (!request) return {};
    ++rows_;
    span_ = request->arrival;
    next_id_ = pass_->first_id + request->id + 1 + request->later_turns;
    if (request->later_turns > 0) in_session_[pass_->first_id + request->id] = pass_;
    return in_pass(std::move(*request), *pass_);
  }

  // A session goes on in the pass that began it.
  std::optional<Request> after(const Request& ended, Duration now) override {
    const auto found = in_session_.extract(ended.id);
    answering_ = found ? found.mapped() : nullptr;
    if (!answering_) return {};
    Request own = ended;
    own.id -= answering_->first_id;
    own.arrival -= answering_->start;
    return later_turn(answering_->source->after(own, now - answering_->start));
  }

  std::optional<Request> also_after() override {
    return answering_ ? later_turn(answering_->source->also_after()) : std::nullopt;
  }

  double progress() const override { return pass_->source->progress(); }
  std::int64_t failed_rows() const override { return pass_->source->failed_rows(); }
  Warnings warnings() const override { return pass_->source->warnings(); }

 private:
  struct Pass {
    std::unique_ptr<RequestSource> source;
    Duration start{};
    std::int64_t first_id = 0;
    std::uint64_t salt = 0;
  };

  std::optional<Request> next_of_pass() {
    std::optional<Request> request = pass_->source->next();
    if (request && request->arrival > duration_) request.reset();
    return request;
  }

  std::optional<Request> later_turn(std::optional<Request> turn) {
    if (!turn) return {};
    in_session_[answering_->first_id + turn->id] = answering_;
    return in_pass(std::move(*turn), *answering_);
  }

  static Request in_pass(Request request, const Pass& pass) {
    request.id += pass.first_id;
    request.arrival += pass.start;
    for (BlockRun& run : request.block_runs) run.first += pass.salt;
    request.topic += static_cast<std::uint32_t>(pass.salt);
    if (request.conversation >= 0)
      request.conversation ^= static_cast<std::int64_t>(pass.salt >> 1);
    return request;
  }

  // It follows the last after the mean gap. False if no time would pass, or too much has.
  bool begin_pass() {
    const Duration gap = workload_.rate_per_s ? to_clock(Seconds{1 / *workload_.rate_per_s})
                                              : span_ / std::max<std::int64_t>(1, rows_ - 1);
    const Duration start = pass_->start + span_ + gap;
    if (gap == Duration{} || start > kLatestArrival) return false;
    rows_ = 0;
    const std::uint64_t salt = seed_.stream("passes", next_id_)();
    pass_ =
        std::make_shared<Pass>(Pass{open_requests(workload_, Seed(salt)), start, next_id_, salt});
    return true;
  }

  Workload workload_;
  Seed seed_;
  Seconds duration_;
  std::shared_ptr<Pass> pass_;
  std::shared_ptr<Pass> answering_;                           // the last call of after()
  std::map<std::int64_t, std::shared_ptr<Pass>> in_session_;  // by the id of a request given out
  std::int64_t next_id_ = 0;
  std::int64_t rows_ = 0;  // of this pass, as is the span
  Duration span_{};
};

// Sessions are begun ever further before time 0 and played forward without a simulation. Each that
// is still alive at time 0 sends its next turn, with its history already computed.
class FilledSessions final : public ForwardingSource {
 public:
  FilledSessions(const Workload& workload, Seed seed)
      : ForwardingSource(open_requests(workload, seed)), fresh_(inner_->next()) {
    constexpr int kEndedInARow = 200;  // after which older sessions are taken to have ended too
    const RequestMix mix(workload, seed);
    ArrivalClock ages(workload, seed.stream("earlier arrivals"));
    ages.next();
    std::int64_t id = kEndlessRequests / 2;
    for (int ended = 0; ended < kEndedInARow; ++ended) {
      const Request opening = mix.opening(id, {});
      const Duration age = to_clock(ages.next());
      const std::size_t found = under_way_.size();
      if (mix.forks(opening)) {
        Session session = mix.with_sub_agents(opening, INT64_MAX);
        id += std::ssize(session);
        play_forward(std::move(session), age);
      } else {
        id += mix.turns(opening);
        if (auto turn = first_turn_after(mix, opening, age)) under_way_.push_back(std::move(*turn));
      }
      if (under_way_.size() > found) ended = 0;
    }
    std::ranges::stable_sort(under_way_, std::greater{}, &Request::arrival);
  }

  std::optional<Request> next() override {
    if (under_way_.empty() || (fresh_ && fresh_->arrival <= under_way_.back().arrival))
      return std::exchange(fresh_, inner_->next());
    Request turn = std::move(under_way_.back());
    under_way_.pop_back();
    return turn;
  }

  std::optional<Request> after(const Request& ended, Duration now) override {
    if (!forking_.holds(ended.id)) return inner_->after(ended, now);
    forking_.end(ended.id, now);
    return also_after();
  }

  std::optional<Request> also_after() override {
    std::optional<Request> request = forking_.take();
    if (!request) return inner_->also_after();
    request->precomputed_tokens = 0;  // it follows a request that was simulated
    return request;
  }

 private:
  static Duration assumed_end(const Request& request) {
    return request.arrival + to_clock(kAssumedTokenTime * request.output_tokens);
  }

  static int computed_history(const Request& before, const Request& turn) {
    return std::min(before.input_tokens + before.output_tokens, turn.input_tokens) - 1;
  }

  // With sub-agents, several requests of one session may be the next.
  void play_forward(Session session, Duration age) {
    for (SessionStep& step : std::span(session).subspan(1)) {
      step.request.precomputed_tokens =
          computed_history(session[step.waits_for.front()].request, step.request);
    }
    session.front().request.arrival = -age;
    const Request opening = forking_.begin(std::move(session));
    if (opening.later_turns > 0) forking_.end(opening.id, assumed_end(opening));
    while (std::optional<Request> request = forking_.take()) {
      if (request->arrival < Duration{}) {
        forking_.end(request->id, assumed_end(*request));
      } else {
        under_way_.push_back(std::move(*request));
      }
    }
  }

  static std::optional<Request> first_turn_after(const RequestMix& mix, Request turn,
                                                 Duration age) {
    for (int left = mix.turns(turn) - 1; left > 0; --left) {
      const Request before = std::exchange(turn, mix.next_turn(turn, assumed_end(turn)));
      if (turn.arrival < age) continue;
      turn.arrival -= age;
      turn.precomputed_tokens = computed_history(before, turn);
      return turn;
    }
    return {};
  }

  RunningSessions forking_{kLatestArrival};  // those under way that have sub-agents
  std::optional<Request> fresh_;
  std::vector<Request> under_way_;  // the next to arrive is last
};

class Excerpt final : public ForwardingSource {
 public:
  Excerpt(const Workload& workload, Seed seed, Seconds from, Seconds to)
      : ForwardingSource(open_requests(workload, seed)), from_(from), to_(to) {}

  std::optional<Request> next() override {
    std::optional<Request> request = inner_->next();
    while (request && request->arrival < from_) request = inner_->next();
    if (!request || request->arrival > to_) return {};
    if (!first_) first_ = request->arrival;
    request->arrival -= *first_;
    return request;
  }

 private:
  Seconds from_;
  Seconds to_;
  std::optional<Duration> first_;
};

}  // namespace

std::unique_ptr<RequestSource> open_excerpt(const Workload& workload, Seed seed, Seconds from,
                                            Seconds to) {
  return std::make_unique<Excerpt>(workload, seed, from, to);
}

std::unique_ptr<RequestSource> open_endless(Workload workload, Seed seed, bool filled) {
  if (workload.rate_per_s) *workload.rate_per_s *= workload.peak_factor();
  workload.daily_cycle.reset();
  if (!workload.trace.empty() && !workload.repeat)
    return std::make_unique<RepeatedTrace>(workload, seed);
  workload.duration_s.reset();
  workload.requests = kEndlessRequests;
  if (filled && workload.rate_per_s && workload.trace.empty())
    return std::make_unique<FilledSessions>(workload, seed);
  return open_requests(workload, seed);
}

}  // namespace moesim::detail
