#include "sim/metrics/recorder.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "sim/scenario/modality.hpp"

namespace moesim {
namespace {

constexpr std::size_t kMostIncidents = 1000;

double share_of(double part, double whole) { return whole > 0 ? part / whole : 0; }

}  // namespace

Recorder::Recorder(const Scenario& scenario, const Model& model)
    : scenario_(&scenario), model_(&model), moe_layers_(model.moe_layers()) {
  const std::vector<RequestClass> classes = scenario.workload.all_classes();
  const std::size_t named = scenario.workload.class_names().size();
  for (const RequestClass& each : classes) {
    const bool own = std::ranges::any_of(scenario.slo.limits, [&](const auto& limit) {
      return !each.name.empty() && detail::limited_class(limit.first) == each.name;
    });
    class_records_.push_back({each.name, detail::request_limits(scenario.slo, each.name), own});
    judges_ |= class_records_.back().limits.any();
  }
  if (named > 1 || class_records_.front().has_own_limits) classes_.resize(named);
  const auto other_tier = [&](const RequestClass& group) {
    return group.priority != classes[0].priority;
  };
  if (scenario.controls.priority_tiers || std::any_of(classes.begin(), classes.end(), other_tier)) {
    tiers_.resize(kPriorities.size());
  }
}

void Recorder::arrived(const Request& request) {
  ++requests_.arrived;
  ++series_.at(request.arrival).arrived;
  slices_.count_in_system(1, request.arrival);
  ++slices_.open().arrived;
  slices_.open().openings += request.turn == 0 || !scenario_->workload.trace.empty() ? 1 : 0;
  last_arrival_ = request.arrival;
  const int context = model_->max_context;
  beyond_context_ += context > 0 && request.input_tokens + request.output_tokens > context;
}

void Recorder::arrivals_ended(std::int64_t waiting) {
  if (last_arrival_ > Duration{}) backlog_ = waiting;
}

void Recorder::judge(const Request& request, bool good) {
  if (!judges_ || !request.scored) return;
  const detail::GoodputSums one{1, good ? 1.0 : 0, good ? 1.0 * request.output_tokens : 0};
  class_records_[request.request_class].goodput.add(one);
  slices_.open().goodput.add(one);
}

void Recorder::count_unserved(const Request& request, Ending ending) {
  ++requests_.rejected;
  requests_.too_long += ending == Ending::kTooLong ? 1 : 0;
  requests_.timed_out += ending == Ending::kTimedOut ? 1 : 0;
  requests_.queue_full += ending == Ending::kQueueFull ? 1 : 0;
  if (ending == Ending::kCancelled) {
    ++requests_.cancelled;
    ++slices_.open().cancelled;
    return;
  }
  ++slices_.open().rejected;
  judge(request, false);
}

void Recorder::ended(const Sequence& sequence, Ending ending, Duration now) {
  TimeSeries::Interval& interval = series_.at(now);
  slices_.count_in_system(-1, now);
  detail::Slice& slice = slices_.open();
  last_finish_ = now;
  if (ending != Ending::kCompleted) {
    ++interval.rejected;
    return count_unserved(sequence.request, ending);
  }
  const Request& request = sequence.request;
  const double ttft = in_ms(sequence.first_token_at.value_or(now) - request.arrival);
  const double e2e = in_ms(now - request.arrival);
  const double tpot = share_of(e2e - ttft, request.output_tokens - 1);
  ++requests_.completed;
  for (std::size_t tier = 0; tier < kKvTiers; ++tier)
    loaded_tokens_[tier] += sequence.loaded_tokens[tier];
  tokens_.input += request.input_tokens;
  tokens_.output += request.output_tokens;
  tokens_.cached += sequence.cached_tokens;
  request_time_.add(sequence.step_time);
  ++slice.completed;
  slice.input_tokens += request.input_tokens;
  slice.output_tokens += request.output_tokens;
  slice.cached_tokens += sequence.cached_tokens;
  const auto record = [&](double ms, Distribution& in_run, Histogram& in_slice) {
    if (!request.scored) return;
    in_run.add(ms);
    in_slice.add(ms);
  };
  record(ttft, ttft_ms_, slice.ttft_ms);
  record(e2e, e2e_ms_, slice.e2e_ms);
  record(in_ms(sequence.started_at.value_or(now) - request.arrival), queue_ms_, slice.queue_ms);
  if (request.output_tokens > 1) record(tpot, tpot_ms_, slice.tpot_ms);
  const ClassRecord& its_class = class_records_[request.request_class];
  judge(request, its_class.limits.allow(ttft, tpot, e2e));
  if (its_class.has_own_limits && request.scored) {
    detail::ClassSlice& own = slice.classes[its_class.name];
    own.ttft_ms.add(ttft);
    own.e2e_ms.add(e2e);
    if (request.output_tokens > 1) own.tpot_ms.add(tpot);
  }
  const auto add_to = [&](std::vector<Group>& groups, int index) {
    if (groups.empty() || !request.scored) return;
    ++groups[index].completed;
    groups[index].ttft_ms.add(ttft);
    groups[index].e2e_ms.add(e2e);
    if (request.output_tokens > 1) groups[index].tpot_ms.add(tpot);
  };
  add_to(classes_, request.request_class);
  add_to(tiers_, rank_of(request.priority));
  ++interval.completed;
  interval.ttft_ms += ttft;
  interval.e2e_ms += e2e;
  interval.e2e_max_ms = std::max(interval.e2e_max_ms, e2e);
}

void Recorder::stepped(const StepOutcome& step, int running, int gpus, Duration now, int times) {
  steps_ += times;
  passes_ += std::int64_t{step.passes} * times;
  step_tokens_ += 1.0 * step.tokens * times;
  longest_step_ = std::max(longest_step_, step.time.total() - step.time.loading);
  step_time_.add(step.time, times);
  const ExpertOutcome& experts = step.experts;
  assignments_.add(experts.assignments, times);
  touched_ += experts.touched * times;
  imbalance_ += experts.imbalance * times;
  experts_served_ += step.experts_served * times;
  experts_per_step_.add(step.experts_read, times);

  TimeSeries::Interval& interval = series_.at(now);
  const double seconds = in_seconds(step.time.total()) * times;
  interval.assignments += experts.assignments.asked * times;
  interval.dropped += experts.assignments.dropped * times;
  interval.request_seconds += seconds * running;
  interval.gpu_seconds += seconds * gpus;
  detail::Slice& slice = slices_.at(now);
  slice.assignments += experts.assignments.asked * times;
  slice.dropped += experts.assignments.dropped * times;
  slice.gpu_seconds += seconds * gpus;
}

void Recorder::incident(Incident incident) {
  if (incidents_.size() < kMostIncidents) incidents_.push_back(std::move(incident));
}

void Recorder::report(Result& result, int gpus, Duration now) {
  if (result.interrupted || slices_.in_system() > 0) last_finish_ = now;
  result.duration_s = in_seconds(last_finish_);
  result.steps = steps_;
  report_requests(result);
  report_groups(result);
  report_routing(result);
  const auto steps = static_cast<double>(steps_);
  result.step_time.add(step_time_, share_of(1, steps));
  result.tokens_per_step = share_of(step_tokens_, steps);
  result.request_time.add(request_time_, share_of(1, static_cast<double>(requests_.completed)));
  const Latencies& latency = result.latency_ms;
  result.between_steps = std::max(
      Seconds{}, milliseconds(latency.e2e.mean - latency.queue.mean) - result.request_time.total());
  result.counters.kv_transferred_gb = in_gb(kv_transferred_);
  result.counters.cold_load_s = in_seconds(cold_load_);
  result.incidents = incidents_;
  result.series = series_.finish(now, gpus);
  if (beyond_context_ > 0) {
    result.warnings.push_back(
        fmt::format("{} requests are longer than the model's context of {} tokens.",
                    beyond_context_, model_->max_context));
  }
}

void Recorder::report_requests(Result& result) {
  result.requests = requests_;
  result.requests.unfinished = requests_.arrived - requests_.completed - requests_.rejected;
  result.tokens = tokens_;
  // At a load of 1 the queue of a random stream grows as the root of its length, and above 1 in
  // proportion to it. What came during the last two steps has not yet had its turn.
  const auto arrived = static_cast<double>(requests_.arrived);
  const double recent =
      share_of(arrived, in_seconds(last_arrival_)) * 2 * in_seconds(longest_step_);
  result.overloaded = static_cast<double>(backlog_) > 2 * std::sqrt(arrived) + recent;
  const auto rate = [&](std::int64_t count) {
    return share_of(static_cast<double>(count), result.duration_s);
  };
  result.throughput = {rate(requests_.completed), rate(tokens_.input), rate(tokens_.output)};
  result.throughput.images_per_s =
      detail::modality_of(*model_).images_per_s(rate(requests_.completed));
  result.prefix_hit_rate =
      share_of(static_cast<double>(tokens_.cached), static_cast<double>(tokens_.input));
  Histogram gaps_ms = slices_.open().itl_ms;
  for (const detail::Slice& slice : slices_.closed()) gaps_ms.merge(slice.itl_ms);
  result.latency_ms = {ttft_ms_.summary(), tpot_ms_.summary(), gaps_ms.summary(), e2e_ms_.summary(),
                       queue_ms_.summary()};
  Detail& detail = result.detail;
  for (int percent = 0; percent < 100; ++percent) detail.shares.push_back(percent / 100.0);
  detail.shares.insert(detail.shares.end(), {0.995, 0.999, 1});
  detail.ttft_ms = ttft_ms_.quantiles(detail.shares);
  detail.tpot_ms = tpot_ms_.quantiles(detail.shares);
  detail.e2e_ms = e2e_ms_.quantiles(detail.shares);
}

void Recorder::report_groups(Result& result) const {
  const auto summarised = [](const Group& group, std::string_view name) {
    return GroupResult{std::string(name), group.completed, group.ttft_ms.summary(),
                       group.e2e_ms.summary(), group.tpot_ms.summary()};
  };
  for (std::size_t i = 0; i < classes_.size(); ++i) {
    result.classes.push_back(summarised(classes_[i], class_records_[i].name));
    result.classes.back().goodput = class_records_[i].goodput.over(result.duration_s);
  }
  detail::GoodputSums all;
  for (const ClassRecord& each : class_records_) all.add(each.goodput);
  result.goodput = all.over(result.duration_s);
  for (std::size_t i = 0; i < tiers_.size(); ++i) {
    if (tiers_[i].completed > 0) result.tiers.push_back(summarised(tiers_[i], kPriorities[i].name));
  }
}

void Recorder::report_routing(Result& result) const {
  const ParameterCounts parameters = count_parameters(*model_);
  const auto total = static_cast<double>(parameters.total);
  const double each = static_cast<double>(parameters.per_expert) / total;
  double usual = 0;
  for (const Experts& layer : detail::modality_of(*model_).experts_by_layer(*model_))
    usual += layer.top_k;
  const double others = static_cast<double>(parameters.active) / total - usual * each;
  const auto activation = [&](const Summary& experts) {
    const auto rate = [&](double used) { return std::min(1.0, others + used * each); };
    return Summary{rate(experts.mean), rate(experts.p50), rate(experts.p95), rate(experts.p99),
                   rate(experts.max)};
  };
  Summary per_token = experts_per_token_.summary();
  per_token.mean = share_of(experts_served_, step_tokens_);
  result.activation_rate = activation(per_token);
  result.step_activation_rate = activation(experts_per_step_.summary());

  RoutingResult& routing = result.routing;
  const double token_layers = step_tokens_ * moe_layers_;
  const double pass_layers = static_cast<double>(passes_) * moe_layers_;
  routing.assignments = std::llround(assignments_.asked);
  routing.rerouted = std::llround(assignments_.rerouted);
  routing.dropped = std::llround(assignments_.dropped);
  routing.drop_rate =
      share_of(static_cast<double>(routing.dropped), static_cast<double>(routing.assignments));
  routing.token_drop_rate = share_of(assignments_.tokens_hit, token_layers);
  routing.tokens_unserved = std::llround(assignments_.tokens_unserved);
  routing.gate_weight_moved = share_of(assignments_.gate_moved, token_layers);
  routing.gate_weight_lost = share_of(assignments_.gate_lost, token_layers);
  routing.capacity_used =
      share_of(assignments_.asked - assignments_.dropped, assignments_.capacity);
  routing.experts_touched_mean = share_of(touched_, pass_layers);
  routing.step_imbalance = share_of(imbalance_, pass_layers);
  result.counters.soft_selections = std::llround(assignments_.extra);
  result.counters.stand_ins = std::llround(assignments_.stand_ins);
  result.counters.lost_to_faults = std::llround(assignments_.lost_to_faults);
}

}  // namespace moesim
