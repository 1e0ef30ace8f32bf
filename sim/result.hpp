// What a simulation gives, as plain structs.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/statistics.hpp"
#include "models/routing/health.hpp"
#include "models/routing/recordings.hpp"
#include "sim/evidence/terms.hpp"
#include "sim/execution/step_time.hpp"
#include "sim/scenario/launch_check.hpp"
#include "sim/scenario/scenario.hpp"

namespace moesim {

// The meaning of each member is beside its key, in result.cpp.

struct RequestCounts {
  std::int64_t arrived = 0;
  std::int64_t completed = 0;
  std::int64_t rejected = 0;
  std::int64_t unfinished = 0;
  std::int64_t too_long = 0;
  std::int64_t retried = 0;
  std::int64_t preemptions = 0;
  std::int64_t failed_in_trace = 0;
  std::int64_t cancelled = 0;
  std::int64_t timed_out = 0;
  std::int64_t queue_full = 0;
  std::int64_t sent_again = 0;
};

struct TokenCounts {
  std::int64_t input = 0;
  std::int64_t output = 0;
  std::int64_t cached = 0;
};

struct Throughput {
  double requests_per_s = 0;
  double input_tokens_per_s = 0;
  double output_tokens_per_s = 0;
  std::optional<double> images_per_s;
};

struct Latencies {
  Summary ttft;
  Summary tpot;
  Summary itl;
  Summary e2e;
  Summary queue;
};

// What was served within the SLO's limits on a request.
struct Goodput {
  double share = 0;
  double requests_per_s = 0;
  double output_tokens_per_s = 0;
};

// The requests of one class, or of one priority tier.
struct GroupResult {
  std::string name;
  std::int64_t completed = 0;
  Summary ttft_ms;
  Summary e2e_ms;
  Summary tpot_ms = {};
  std::optional<Goodput> goodput = {};
};

struct KvTierResult {
  std::string name;
  double capacity_gb = 0;
  std::int64_t hit_tokens = 0;
  double hit_rate = 0;
  double loaded_gb = 0;
  double written_gb = 0;
  double skipped_gb = 0;
  double capex_usd = 0;
};

struct LinkUser {
  std::string cargo;
  std::optional<int> replica;
  double share = 0;
};

struct LinkResult {
  std::string name;
  double gb_per_s = 0;
  double utilisation = 0;
  std::vector<LinkUser> users;
};

struct AutoscalingResult {
  std::int64_t starts = 0;
  std::int64_t stops = 0;
  double mean_replicas = 0;
  double mean_start_s = 0;
  double hourly_gpu_hours = 0;
};

struct RoutingResult {
  std::int64_t assignments = 0;
  std::int64_t rerouted = 0;
  std::int64_t dropped = 0;
  double drop_rate = 0;
  double token_drop_rate = 0;
  std::int64_t tokens_unserved = 0;
  double gate_weight_moved = 0;
  double gate_weight_lost = 0;
  double capacity_used = 0;
  double experts_touched_mean = 0;
  double load_cv = 0;
  double gpu_imbalance = 0;
  double step_imbalance = 0;
  std::int64_t idle_experts = 0;
  HealthMeasures health;
  double health_loss = 0;
  std::string health_verdict;
};

struct Counters {
  std::int64_t soft_selections = 0;
  std::int64_t window_groups = 0;
  std::int64_t packs = 0;
  std::int64_t fill_tokens = 0;
  std::int64_t pinned_requests = 0;
  std::int64_t heated_requests = 0;
  double route_cache_hit_rate = 0;
  std::int64_t route_cache_clears = 0;
  std::int64_t expert_loads = 0;
  std::int64_t stand_ins = 0;
  std::int64_t lost_to_faults = 0;
  std::int64_t rebalances = 0;
  double rebalanced_gb = 0;
  double kv_transferred_gb = 0;
  double cold_load_s = 0;
  std::int64_t kv_recomputed_tokens = 0;
};

struct MemoryResult {
  double peak_gb_per_gpu = 0;
  double gpu_gb = 0;
  double weights_gb = 0;
  double activations_gb = 0;
  double buffers_gb = 0;
  double kv_peak_gb = 0;
  double kv_capacity_gb = 0;
  std::int64_t kv_capacity_tokens = 0;
};

struct ReplicaResult {
  std::string pool;
  int first_gpu = 0;
  int gpus = 0;
  std::int64_t steps = 0;
  double busy_share = 0;
  double nvlink_gb_per_s = 0;
  double network_gb_per_s = 0;
  double nvlink_share = 0;
  double network_share = 0;
  double kv_peak_share = 0;
  std::vector<double> rank_load;
  double pcie_gb_per_s = 0;
  double pcie_share = 0;
  double power_share = 0;
};

// Results over time: one value for each interval.
struct Series {
  double interval_s = 0;
  std::vector<double> arrivals_per_s;
  std::vector<double> completions_per_s;
  std::vector<double> rejections_per_s;
  std::vector<double> in_system;
  std::vector<double> running;
  std::vector<double> ttft_mean_ms;
  std::vector<double> e2e_mean_ms;
  std::vector<double> e2e_max_ms;
  std::vector<double> drop_rate;
  std::vector<double> busy_share;
  std::vector<double> replicas = {};
};

struct Incident {
  double at_s = 0;
  std::string kind;
  std::string target;
  std::optional<double> duration_s;
  std::optional<double> slowdown;
};

struct SloCheck {
  std::string key;
  double limit = 0;
  double value = 0;
  bool floor = false;
  bool met = false;
  double error = 0;
  std::string source = "run";
};

struct SloResult {
  bool met = true;
  std::vector<SloCheck> checks;
};

struct Finding {
  std::string symptom;
  std::string cause;
  std::string evidence;
  std::string remedy;
};

// A change that was simulated, and helped.
struct Remedy {
  std::vector<std::string> settings;
  std::string symptom;
  std::string effect;
  std::string figure;
  double before = 0;
  double after = 0;
  bool cures = false;
  int more_gpus = 0;
};

// Of a class that has limits of its own.
struct ClassLatencies {
  std::string name;
  Latencies latency_ms;
  Latencies error_ms;
};

// The part of a run that follows its warm-up.
struct SteadyState {
  bool reached = false;
  bool too_short = false;
  bool at_peak = false;
  double from_s = 0;
  double to_s = 0;
  std::string slowest;
  double needed_s = 0;
  std::int64_t completed = 0;
  std::optional<double> sessions_per_s;
  std::optional<double> offered_requests_per_s;
  std::optional<double> sustained_requests_per_s;
  Throughput throughput;
  Latencies latency_ms;
  Latencies error_ms;
  double drop_rate = 0;
  double drop_rate_error = 0;
  double rejected_share = 0;
  double prefix_hit_rate = 0;
  double busy_share = 0;
  Cost cost;
  std::optional<double> cycle_usd_per_million_output_tokens;
  std::optional<Goodput> goodput = {};
  std::vector<ClassLatencies> classes = {};  // in result.json only through slo.checks
};

struct Interval {
  double low = 0;
  double high = 0;
};

// Where the times come from, and how far to trust them.
struct EvidenceResult {
  double physics_ms = 0;
  double corrections_ms = 0;
  double serving_ms = 0;
  detail::TermValues factors = detail::same_for_all(1);
  double step_error = 0;
  std::string nearest;
  std::string narrowed_by;
  bool cliff = false;
};

// For plots, and not in result.json.
struct Detail {
  std::vector<double> shares;  // of the requests, at which the latencies below are taken
  std::vector<double> ttft_ms;
  std::vector<double> tpot_ms;
  std::vector<double> e2e_ms;
  ExpertLoad expert_load;
  double work = 0;                             // that the simulation did, in steps of one rank
  std::vector<detail::TermTotals> terms = {};  // for each pool
};

struct Result {
  Scenario scenario;
  bool interrupted = false;
  bool overloaded = false;
  RequestCounts requests;
  TokenCounts tokens;
  double duration_s = 0;
  std::int64_t steps = 0;
  Throughput throughput;
  Latencies latency_ms;
  std::vector<GroupResult> classes;
  std::vector<GroupResult> tiers;
  StepTime request_time;  // of the average request, in steps
  StepTime step_time;     // of the average step
  double tokens_per_step = 0;
  Summary activation_rate;
  Summary step_activation_rate;
  RoutingResult routing;
  Counters counters;
  MemoryResult memory;
  double busy_share = 0;
  std::vector<ReplicaResult> replicas;
  Cost cost;
  Series series;
  std::vector<Incident> incidents;
  SloResult slo;
  std::vector<Finding> diagnosis;
  Warnings warnings;
  Detail detail;
  Seconds between_steps{};  // of the average request
  double prefix_hit_rate = 0;
  SteadyState steady_state;
  std::optional<SteadyState> long_run;
  std::vector<Remedy> remedies;
  Warnings kernel_warnings;
  LaunchCheck launch;
  EvidenceResult evidence;
  std::map<std::string, Interval> intervals;  // empty until add_intervals()
  std::optional<Goodput> goodput = {};
  std::vector<KvTierResult> kv_tiers = {};
  std::vector<LinkResult> links = {};
  std::optional<AutoscalingResult> autoscaling = {};

  // The best evidence of what the load does if it lasts.
  const SteadyState& lasting() const { return long_run ? *long_run : steady_state; }
};

void describe(Fields& fields, Summary& summary);
void describe(Fields& fields, SloCheck& check);
void describe(Fields& fields, Result& result);

}  // namespace moesim
