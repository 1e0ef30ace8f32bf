#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/error.hpp"
#include "core/fields.hpp"
#include "core/random.hpp"
#include "workloads/clients.hpp"
#include "workloads/length.hpp"
#include "workloads/request.hpp"
#include "workloads/traces/format.hpp"

namespace moesim {

// Helpers that a turn forks when it ends. Each continues from that turn's context with turns of its
// own, and the conversation's next turn waits for them all. The defaults are assumed.
struct SubAgents {
  double chance = 0.1;  // for each turn but the last
  Length count = Length::fixed(3);
  Length turns = Length::fixed(4);
  Length input_tokens = Length::fixed(1024);
  Length output_tokens = Length::fixed(128);
};

// Each turn's prompt is the conversation so far and a new message.
struct Conversation {
  Length turns = Length::fixed(4);
  Length think_time_s = Length::fixed(0);
  double topic_change = 0;
  std::optional<SubAgents> sub_agents = {};
};

// The mean over all its turns, the last included: a conversation makes turns * (1 + this) requests.
double sub_agent_requests_per_turn(const Conversation& conversation);

// What the requests of a class look like.
struct RequestShape {
  Length input_tokens = Length::fixed(1024);  // the defaults of `vllm bench serve`
  Length output_tokens = Length::fixed(128);
  std::string domain = "default";
  Priority priority = Priority::kMedium;
  int system_prompt_tokens = 0;
  int system_prompts = 1;
  std::optional<Conversation> conversation;
  std::optional<Clients> clients = {};
};

struct RequestClass : RequestShape {
  std::string name = "default";
  double share = 1;
};

struct MixChange {
  double at_s = 0;
  std::vector<double> shares;  // one for each class
};

// rate(t) = rate_per_s * (1 + amplitude * cos(2 pi (t - peak_s) / period_s))
struct DailyCycle {
  double amplitude = 0.5;
  double period_s = 86400;
  double peak_s = 43200;
};

enum class PromptKind { kText, kRandom, kRandomChat };

inline constexpr std::array<Choice<PromptKind>, 3> kPromptKinds{{
    {"text", "What people write", PromptKind::kText},
    {"random", "Random tokens, as benchmarks send; many replies repeat one token",
     PromptKind::kRandom},
    {"random_chat", "Random tokens inside the chat template", PromptKind::kRandomChat},
}};

// The scenario's "workload". Its own shape is that of every request, unless it has classes.
struct Workload : RequestShape {
  Path trace;
  std::optional<double> rate_per_s;
  std::optional<int> concurrency;
  std::optional<std::int64_t> requests;
  std::optional<double> duration_s;

  double burstiness = 1;
  std::optional<DailyCycle> daily_cycle;
  std::vector<RequestClass> classes;
  std::vector<MixChange> mix_changes;  // in order of time
  double time_scale = 1;
  TraceFormat trace_format;
  PromptKind prompts = PromptKind::kText;
  std::optional<double> max_rate_per_s = {};
  bool warmed_up = true;
  double scale = 1;     // of the number of a trace's sessions
  bool repeat = false;  // a trace that runs out starts again, with new contents

  // Never empty: one unnamed class or domain is "default".
  std::vector<RequestClass> all_classes() const;
  std::vector<std::string> class_names() const;
  std::vector<std::string> domain_names() const;

  // Generated traffic with no length given, which a simulation runs until its figures settle.
  bool open_ended() const {
    return trace.empty() && !requests && !duration_s && (rate_per_s || concurrency);
  }
  // What open_workload() gives of such traffic, and the least that a run of it simulates.
  std::int64_t default_requests() const { return concurrency ? 10 * *concurrency : 1000; }
  // A trace at its own times.
  bool replayed() const { return !trace.empty() && !rate_per_s && !concurrency; }
  // The rate at the top of the daily cycle, over the mean rate.
  double peak_factor() const { return 1 + (daily_cycle ? daily_cycle->amplitude : 0); }
};

// In any of its classes. Those that a trace may hold are not counted.
bool has_sub_agents(const Workload& workload);

void describe(Fields& fields, Workload& workload);

// Requests one at a time, in memory that does not grow with their number.
class RequestSource {
 public:
  virtual ~RequestSource() = default;

  // The next request that waits for no other, in order of arrival. The first arrives at 0.
  virtual std::optional<Request> next() = 0;

  // What the end (or rejection) of `ended` sets off: a closed-loop client's next request, or a
  // conversation's next turn. It arrives at `now` or later.
  virtual std::optional<Request> after(const Request& ended, Duration now) = 0;

  // The share of the workload given out so far, for a progress bar.
  virtual double progress() const = 0;

  // Rows of a trace that record a failed request: no prompt or no reply. They are not given out.
  virtual std::int64_t failed_rows() const = 0;
  virtual Warnings warnings() const = 0;

  // Whatever else the last call of after() set off, one request at a time: sub-agents that start
  // together. Call it until it gives nothing.
  virtual std::optional<Request> also_after() { return {}; }
};

std::unique_ptr<RequestSource> open_workload(const Workload& workload, Seed seed);

namespace detail {
// The same, but blocks are named only in `block_runs`.
std::unique_ptr<RequestSource> open_requests(const Workload& workload, Seed seed);

// Whether some requests of its trace are turns of one session, so that more load should come from
// `scale` rather than `time_scale`. It reads the trace as far as the first such turn.
bool trace_has_sessions(const Workload& workload);
}  // namespace detail

}  // namespace moesim
