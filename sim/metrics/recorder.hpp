// Collects counts and latency distributions during a run, and writes them into the result.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "models/sizes.hpp"
#include "sim/execution/step_model.hpp"
#include "sim/metrics/slices.hpp"
#include "sim/metrics/time_series.hpp"
#include "sim/observer.hpp"

namespace moesim {

struct ReplicaUse {
  std::int64_t steps = 0;
  Seconds busy{};  // of its average GPU
  LinkBytes sent;
  std::int64_t fill_tokens = 0;
  detail::TermTotals terms = {};
};

// Gathers what happens to requests and in steps, in memory that does not grow with the run.
class Recorder {
 public:
  Recorder(const Scenario& scenario, const Model& model);

  void arrived(const Request& request);
  // An open-loop workload has sent its last request.
  void arrivals_ended(std::int64_t waiting);
  void ended(const Sequence& sequence, Ending ending, Duration now);
  // `running`: the requests that the step holds up, whether or not they are in it.
  void stepped(const StepOutcome& step, int running, int gpus, Duration now) {
    stepped(step, running, gpus, now, 1);
  }
  void stepped(const StepOutcome& step, int running, int gpus, Duration now, int times);
  void sent_again() { ++requests_.sent_again; }
  void retried() { ++requests_.retried; }
  void transferred_kv(Bytes size) { kv_transferred_ += size; }
  void loaded_weights(Seconds time) { cold_load_ = time; }
  void incident(Incident incident);

  Histogram& token_gaps_ms() { return slices_.open().itl_ms; }
  Histogram& experts_per_token() { return experts_per_token_; }

  detail::Slices& slices() { return slices_; }
  // Without its waits for weights.
  Seconds longest_step() const { return longest_step_; }
  const AssignmentCounts& assignments() const { return assignments_; }

  // Of the completed requests.
  const std::array<std::int64_t, kKvTiers>& loaded_tokens() const { return loaded_tokens_; }
  double share_ended() const {
    return static_cast<double>(requests_.completed + requests_.rejected) /
           std::max<double>(1, requests_.arrived);
  }
  void report(Result& result, int gpus, Duration now);

 private:
  struct Group {
    std::int64_t completed = 0;
    Distribution ttft_ms;
    Distribution e2e_ms;
    Distribution tpot_ms;
  };
  struct ClassRecord {
    std::string name;
    detail::RequestLimits limits;
    bool has_own_limits = false;
    detail::GoodputSums goodput = {};
  };

  void count_unserved(const Request& request, Ending ending);
  void judge(const Request& request, bool good);

  void report_requests(Result& result);
  void report_groups(Result& result) const;
  void report_routing(Result& result) const;

  const Scenario* scenario_;
  const Model* model_;
  int moe_layers_;

  RequestCounts requests_;
  TokenCounts tokens_;
  std::int64_t beyond_context_ = 0;
  std::int64_t backlog_ = 0;
  Duration last_arrival_{};
  Seconds longest_step_{};
  Duration last_finish_{};
  Distribution ttft_ms_;
  Distribution tpot_ms_;
  Distribution e2e_ms_;
  Distribution queue_ms_;
  std::vector<Group> classes_;  // empty if there is only one; likewise tiers
  std::vector<Group> tiers_;

  std::int64_t steps_ = 0;
  std::int64_t passes_ = 0;
  double step_tokens_ = 0;
  StepTime step_time_;
  StepTime request_time_;  // of the completed requests
  AssignmentCounts assignments_;
  double touched_ = 0;
  double imbalance_ = 0;
  double experts_served_ = 0;
  Histogram experts_per_token_;
  Histogram experts_per_step_;

  Bytes kv_transferred_;
  Seconds cold_load_{};
  std::vector<Incident> incidents_;
  TimeSeries series_;
  detail::Slices slices_;
  std::vector<ClassRecord> class_records_;
  bool judges_ = false;  // some class has a limit on a request
  std::array<std::int64_t, kKvTiers> loaded_tokens_{};
};

}  // namespace moesim
