#include "planning/demand.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "sim/scheduling/prefix_cache.hpp"

namespace moesim {
namespace {

constexpr std::int64_t kSurveyedRequests = 20'000;

class LengthSurvey {
 public:
  explicit LengthSurvey(bool prefix_cache) : prefix_cache_(prefix_cache) {}

  void add(const Request& request, bool opens_session) {
    if (++count_ > kSurveyedRequests) return;
    const int repeated =
        std::min(request.input_tokens - 1,
                 std::max(request.precomputed_tokens,
                          blocks_.match(request.blocks()).blocks * request.block_tokens));
    blocks_.pin(request.blocks(), 1);
    blocks_.unpin(request.blocks(), request.blocks().size(), 0);
    repeated_.add(std::max(0, repeated));
    if (opens_session) shared_.add(std::max(0, repeated));
    const int cached = prefix_cache_ ? repeated : 0;
    input_.add(request.input_tokens);
    uncached_.add(std::max(1, request.input_tokens - cached));
    output_.add(request.output_tokens);
  }

  std::int64_t count() const { return count_; }

  void report(Demand& demand) const {
    demand.input_tokens = input_.summary();
    demand.uncached_tokens = uncached_.summary();
    demand.output_tokens = output_.summary();
    demand.repeated_share = repeated_.summary().mean / std::max(1.0, demand.input_tokens.mean);
    if (prefix_cache_)
      demand.history_tokens = std::max(0.0, repeated_.summary().mean - shared_.summary().mean);
  }

 private:
  bool prefix_cache_;
  std::int64_t count_ = 0;
  PrefixCache blocks_;
  Distribution input_, uncached_, repeated_, shared_, output_;
};

// The same requests, from a source that gives them all without waiting for any.
Workload without_waiting(Workload workload) {
  if (workload.replayed()) return workload;
  workload.concurrency.reset();
  workload.daily_cycle.reset();
  workload.duration_s.reset();
  workload.rate_per_s = workload.rate_per_s.value_or(1);
  workload.requests = kSurveyedRequests;
  return workload;
}

}  // namespace

std::vector<double> Demand::day(int count) const {
  std::vector<double> loads;
  loads.reserve(count);
  for (int i = 0; i < count; ++i) {  // the falling half of the cycle mirrors the rising half
    loads.push_back(mean + (peak - mean) * std::cos(std::numbers::pi * (i + 0.5) / count));
  }
  return loads;
}

Demand survey_demand(const Scenario& scenario) {
  const Workload& workload = scenario.workload;
  const auto source = detail::open_requests(without_waiting(workload), Seed(scenario.seed));
  LengthSurvey survey(scenario.deployment.prefix_cache);
  double arrivals = 0;
  double span_s = 0;
  double pauses_s = 0;
  while (std::optional<Request> request = source->next()) {
    ++arrivals;
    span_s = in_seconds(request->arrival);
    bool opens_session = true;
    for (std::vector<Request> due{std::move(*request)}; !due.empty();) {
      const Request turn = std::move(due.back());
      due.pop_back();
      survey.add(turn, std::exchange(opens_session, false));
      if (auto next = source->after(turn, turn.arrival)) {
        pauses_s += in_seconds(next->arrival - turn.arrival);
        due.push_back(std::move(*next));
      }
      while (auto forked = source->also_after()) due.push_back(std::move(*forked));
    }
  }
  scenario.require(arrivals > 0, "workload", "has no requests; give it some");

  Demand demand{.turns = static_cast<double>(survey.count()) / arrivals};
  survey.report(demand);
  demand.pause_s = pauses_s / static_cast<double>(survey.count());
  demand.traced_sessions = !workload.trace.empty() && detail::trace_has_sessions(workload);
  if (workload.concurrency) {
    demand.kind = Demand::Kind::kClients;
    demand.mean = *workload.concurrency;
  } else if (workload.replayed() && span_s > 0) {
    demand.kind = Demand::Kind::kTrace;
    demand.mean = arrivals / span_s;
  } else {
    demand.mean = workload.rate_per_s.value_or(0);
  }
  demand.peak = demand.mean * workload.peak_factor();

  demand.requests = workload.requests.value_or(workload.open_ended() ? workload.default_requests()
                                                                     : survey.count());
  if (workload.replayed()) demand.requests = survey.count();
  if (workload.rate_per_s && workload.duration_s) {
    const auto timed = std::llround(demand.mean * demand.turns * *workload.duration_s);
    demand.requests = std::min<std::int64_t>(workload.requests.value_or(timed), timed);
  }
  return demand;
}

Workload at_load(Workload workload, const Demand& demand, double load, std::int64_t requests) {
  workload.daily_cycle.reset();
  workload.duration_s.reset();
  workload.requests = requests;
  if (demand.kind == Demand::Kind::kTrace && demand.traced_sessions) {
    workload.scale *= load / demand.mean;
    workload.requests.reset();
  } else if (demand.kind == Demand::Kind::kTrace) {
    workload.time_scale *= demand.mean / load;
    workload.requests = demand.requests;
  } else if (demand.kind == Demand::Kind::kClients) {
    // The clients' first requests come at once, so keep their share of the run as it was.
    const double each = std::clamp(static_cast<double>(demand.requests) / demand.mean, 4.0, 20.0);
    workload.concurrency = std::max<int>(1, std::lround(load));
    workload.requests = std::max<std::int64_t>(requests, std::llround(each * load));
  } else {
    workload.rate_per_s = load;
    workload.time_scale = workload.scale = 1;
    workload.repeat = workload.repeat || demand.traced_sessions;
  }
  return workload;
}

}  // namespace moesim
