#include "sim/scenario/autoscaling.hpp"

#include <algorithm>
#include <array>

namespace moesim {

void describe(Fields& fields, ScheduledSize& size) {
  fields.number(
      required("at_s", "When the replicas are requested; they serve once they have started"),
      size.at_s, {0, 1e9});
  fields.integer(required("replicas", "The number of replicas from then on"), size.replicas,
                 {1, 16384});
}

namespace {

constexpr Range kScalingTime{0, 1e7};

void describe_schedule(Fields& fields, Autoscaling& scaling) {
  std::vector<ScheduledSize>& schedule = scaling.schedule;
  fields.list({"schedule", "The number of replicas from given times on"}, schedule);
  fields.check(!schedule.empty() && schedule.front().at_s == 0, "schedule",
               R"(must begin at 0, as in [{"at_s": 0, "replicas": 2}])");
  fields.check(std::ranges::is_sorted(schedule, {}, &ScheduledSize::at_s), "schedule",
               "must be in order of at_s");
  fields.number({"period_s", "The schedule repeats after this long; 86400 for a day"},
                scaling.period_s, {1, 1e9});
  fields.check(!scaling.period_s || schedule.empty() || schedule.back().at_s < *scaling.period_s,
               "period_s", "must be beyond the schedule's last at_s; raise it");
}

void describe_feedback(Fields& fields, Autoscaling& scaling) {
  const bool share = scaling.follows == ScalingSignal::kKvUse;
  fields.number(
      {"target", "The value of the signal to aim for on each replica; required without a schedule",
       fields.reading()},
      scaling.target, {1e-3, share ? 1 : 1e6});
  fields.integer({"min_replicas", "The fewest replicas to keep"}, scaling.min_replicas, {1, 16384});
  fields.number({"interval_s", "The time between scaling decisions (Kubernetes' default)"},
                scaling.interval_s, {0.01, 1e7});
  fields.number(
      {"scale_down_after_s",
       "A replica is stopped only after it has been unneeded for this long (Kubernetes' default)"},
      scaling.scale_down_after_s, kScalingTime);
}

}  // namespace

void describe(Fields& fields, Autoscaling& autoscaling) {
  static constexpr std::array<Choice<ScalingSignal>, 4> kSignals{{
      {"requests", "Waiting and running requests", ScalingSignal::kRequests},
      {"queue", "Waiting requests", ScalingSignal::kQueue},
      {"kv_use", "The share of KV memory that running requests hold", ScalingSignal::kKvUse},
      {"schedule", "The clock", ScalingSignal::kSchedule},
  }};
  if (fields.reading() && fields.present("schedule", true))
    autoscaling.follows = ScalingSignal::kSchedule;
  fields.choice({"follows", "The signal. Default: the schedule, if there is one"},
                autoscaling.follows, kSignals);
  const bool scheduled = autoscaling.follows == ScalingSignal::kSchedule;
  if (!scheduled || fields.listing()) describe_feedback(fields, autoscaling);
  if (scheduled || fields.listing()) describe_schedule(fields, autoscaling);
  fields.number({"node_delay_s", "The wait for a node that is rented by the hour (assumed)"},
                autoscaling.node_delay_s, kScalingTime);
  fields.number(
      {"start_up_s", "The engine's start-up time, after its weights have loaded (assumed)"},
      autoscaling.start_up_s, kScalingTime);
}

}  // namespace moesim
