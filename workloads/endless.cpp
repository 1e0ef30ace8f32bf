#include "workloads/endless.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "workloads/arrivals.hpp"
#include "workloads/mix.hpp"

namespace moesim::detail {
namespace {

constexpr std::int64_t kEndlessRequests = std::int64_t{1} << 60;

class RepeatedTrace final : public ForwardingSource {
 public:
  RepeatedTrace(const Workload& workload, Seed seed)
      : ForwardingSource(open_requests(workload, seed)), workload_(workload), seed_(seed) {}

  std::optional<Request> next() override {
    std::optional<Request> request = inner_->next();
    if (!request && rows_ > 0 && begin_pass()) request = inner_->next();
    if (!request) return {};
    ++rows_;
    span_ = request->arrival;
    request->arrival += start_;
    const std::int64_t id = std::exchange(next_id_, next_id_ + 1 + request->later_turns);
    return in_pass(std::move(*request), id, {inner_.get(), start_, salt_});
  }

  // A session goes on in the pass that began it.
  std::optional<Request> after(const Request& ended, Duration now) override {
    const auto session = sessions_.extract(ended.id);
    if (!session) return {};
    const Pass& pass = session.mapped().first;
    Request own = ended;
    own.id = session.mapped().second;
    std::optional<Request> turn = pass.source->after(own, now - pass.start);
    if (!turn) return {};
    turn->arrival += pass.start;
    return in_pass(std::move(*turn), ended.id + 1, pass);
  }

 private:
  struct Pass {
    RequestSource* source;
    Duration start;
    std::uint64_t salt;
  };

  Request in_pass(Request request, std::int64_t id, const Pass& pass) {
    if (request.later_turns > 0) sessions_[id] = {pass, request.id};
    request.id = id;
    for (std::uint64_t& hash : request.block_hashes) hash += pass.salt;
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
    start_ += span_ + gap;
    if (gap == Duration{} || start_ > kLatestArrival) return false;
    rows_ = 0;
    salt_ = seed_.stream("passes", next_id_)();
    if (sessions_.empty()) earlier_.clear();
    earlier_.push_back(std::exchange(inner_, open_requests(workload_, Seed(salt_))));
    return true;
  }

  Workload workload_;
  Seed seed_;
  std::vector<std::unique_ptr<RequestSource>> earlier_;  // passes whose sessions may go on
  std::map<std::int64_t, std::pair<Pass, std::int64_t>> sessions_;  // with the id in that pass
  std::int64_t next_id_ = 0;
  std::int64_t rows_ = 0;  // of this pass, as are the rest
  std::uint64_t salt_ = 0;
  Duration start_{};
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
      id += mix.turns(opening);
      if (std::optional<Request> turn = first_turn_after(mix, opening, to_clock(ages.next()))) {
        under_way_.push_back(std::move(*turn));
        ended = 0;
      }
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

 private:
  static std::optional<Request> first_turn_after(const RequestMix& mix, Request turn,
                                                 Duration age) {
    for (int left = mix.turns(turn) - 1; left > 0; --left) {
      const int history = turn.input_tokens + turn.output_tokens - 1;
      turn = mix.next_turn(turn, turn.arrival + to_clock(kAssumedTokenTime * turn.output_tokens));
      if (turn.arrival < age) continue;
      turn.arrival -= age;
      turn.precomputed_tokens = std::min(history, turn.input_tokens - 1);
      return turn;
    }
    return {};
  }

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
  if (!workload.trace.empty()) return std::make_unique<RepeatedTrace>(workload, seed);
  workload.duration_s.reset();
  workload.requests = kEndlessRequests;
  if (filled && workload.rate_per_s) return std::make_unique<FilledSessions>(workload, seed);
  return open_requests(workload, seed);
}

}  // namespace moesim::detail
