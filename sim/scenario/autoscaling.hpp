// How a pool's number of replicas follows its load, or the clock.
#pragma once

#include <optional>
#include <vector>

#include "core/fields.hpp"

namespace moesim {

enum class ScalingSignal { kRequests, kQueue, kKvUse, kSchedule };

struct ScheduledSize {
  double at_s = 0;
  int replicas = 1;
};

// A pool's "autoscaling". Its `replicas` are then the most that it may have.
struct Autoscaling {
  ScalingSignal follows = ScalingSignal::kRequests;
  double target = 0;  // of the signal, for each replica
  int min_replicas = 1;
  double interval_s = 15;  // the defaults of Kubernetes' horizontal pod autoscaler
  double scale_down_after_s = 300;
  std::vector<ScheduledSize> schedule;  // in order of time
  std::optional<double> period_s;
  double node_delay_s = 300;  // assumed: a cloud's node boots and pulls the image
  double start_up_s = 60;     // assumed: the engine compiles its kernels and captures its graphs
};

void describe(Fields& fields, Autoscaling& autoscaling);

}  // namespace moesim
