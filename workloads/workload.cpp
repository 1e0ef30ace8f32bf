#include "workloads/workload.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "workloads/arrivals.hpp"

namespace moesim {
namespace {

constexpr double kMostRequests = 1e10;
constexpr double kMostAtOnce = 1e7;  // each one is held in memory
constexpr std::size_t kMostClasses = 256;

void describe_count(Fields& fields, Key key, Length& length) {
  fields.object(key, length, short_for("fixed"));
  fields.check(length.kind != Length::Kind::kFixed || length.parameters[0] >= 1, key.name,
               "must be at least 1");
}

// Whether to visit keys that mean something only under a condition. Otherwise they are refused.
bool applies(Fields& fields, bool condition, std::initializer_list<std::string_view> keys,
             std::string_view reason) {
  bool wanted = condition;
  for (const std::string_view key : keys) {
    const bool given = fields.present(key, condition);
    fields.check(condition || !given, key, fmt::format("{}; remove it", reason));
    wanted = wanted || given;
  }
  return wanted;
}

void describe_shape(Fields& fields, RequestShape& shape, bool from_trace) {
  fields.text({"domain", "The kind of text, such as code; each has its own hot experts"},
              shape.domain);
  fields.choice({"priority", "The tier"}, shape.priority, kPriorities);
  fields.object({"clients", "Timeouts, retries and cancellations. Default: clients wait for ever"},
                shape.clients);
  if (!applies(fields, !from_trace,
               {"input_tokens", "output_tokens", "system_prompt_tokens", "system_prompts",
                "conversation"},
               "does not go with a trace, which gives the lengths")) {
    return;
  }
  describe_count(fields, {"input_tokens", "The length of a prompt, or of one turn's new message"},
                 shape.input_tokens);
  describe_count(fields, {"output_tokens", "The length of a reply"}, shape.output_tokens);
  fields.integer({"system_prompt_tokens", "A shared prefix, added before input_tokens"},
                 shape.system_prompt_tokens, {0, 1e7});
  fields.integer({"system_prompts", "Different system prompts, each as likely"},
                 shape.system_prompts, {1, 1e9});
  fields.object({"conversation", "Makes each arrival the first of several turns"},
                shape.conversation);
}

void describe_classes(Fields& fields, Workload& workload) {
  const auto describe_class = [&](Fields& item, std::size_t index) {
    item.check(index < kMostClasses, "name", "is one class too many; the limit is 256");
    if (index >= workload.classes.size()) {
      workload.classes.push_back({workload, fmt::format("class{}", index)});
    }
    RequestClass& added = workload.classes[index];
    item.text({"name", "Shown in results"}, added.name);
    item.check(std::ranges::count(workload.classes, added.name, &RequestClass::name) == 1, "name",
               "is used by an earlier class; choose another");
    item.number({"share", "Its share of the arrivals, relative to the other classes"}, added.share);
    describe_shape(item, added, !workload.trace.empty());
  };
  fields.items({"classes", "A mix of requests; each inherits the workload's own settings"},
               workload.classes.size(), describe_class);
  fields.check(std::ranges::any_of(workload.all_classes(), [](auto& c) { return c.share > 0; }),
               "classes", "must have a share over 0");

  fields.list({"mix_changes", "New shares from given times on"}, workload.mix_changes);
  for (const MixChange& change : workload.mix_changes) {
    fields.check(change.shares.size() == workload.classes.size(), "mix_changes",
                 "must give one share for each of the classes");
  }
  fields.check(std::ranges::is_sorted(workload.mix_changes, {}, &MixChange::at_s), "mix_changes",
               "must be in order of at_s");
}

void describe_arrivals(Fields& fields, Workload& workload) {
  fields.number({"rate_per_s", "Open loop: mean arrivals a second; a conversation counts once"},
                workload.rate_per_s, {kPositive.min, 1e9});
  fields.integer({"concurrency", "Closed loop: clients that each keep one request in flight"},
                 workload.concurrency, {1, kMostAtOnce});
  fields.check(!workload.rate_per_s || !workload.concurrency, "concurrency",
               "does not go with rate_per_s; keep one");
  if (applies(fields, workload.concurrency.has_value(), {"max_rate_per_s"}, "needs concurrency")) {
    fields.number({"max_rate_per_s", "The clients together start no more requests a second"},
                  workload.max_rate_per_s, {1e-3, 1e9});
  }
  if (applies(fields, workload.rate_per_s.has_value(), {"burstiness", "daily_cycle"},
              "needs rate_per_s")) {
    fields.number({"burstiness", "Gamma shape of the gaps: 1 is Poisson, less is burstier"},
                  workload.burstiness, {1e-3, 1e15});
    fields.object({"daily_cycle", "A rate that rises and falls"}, workload.daily_cycle);
  }
  if (applies(fields, workload.replayed(), {"time_scale"}, "applies only to a trace's own times")) {
    fields.number({"time_scale", "Multiplies a trace's times: 0.5 doubles its rate"},
                  workload.time_scale, {0, 1e6});
  }
}

// These are written only when they are in use, so that a result can be given other arrivals.
void describe_copies(Fields& fields, Workload& workload) {
  if (fields.present("scale", workload.scale != 1)) {
    fields.number({"scale", "Multiplies the number of a trace's sessions, and keeps their pace"},
                  workload.scale, {1e-6, 1e6});
    fields.check(workload.scale == 1 || workload.replayed(), "scale",
                 "applies only to a trace's own times; remove it");
  }
  if (!fields.present("repeat", workload.repeat)) return;
  fields.flag({"repeat", "With a rate or clients, a trace that runs out starts again"},
              workload.repeat);
  if (!workload.repeat) return;
  fields.check(!workload.trace.empty(), "repeat", "needs a trace; remove it");
  fields.check(!workload.replayed(), "repeat", "needs rate_per_s or concurrency; add one");
}

void describe_extent(Fields& fields, Workload& workload) {
  fields.integer({"requests",
                  "Stop after this many. Default: the trace; with a rate or clients, until the "
                  "figures settle; otherwise 1000"},
                 workload.requests, {1, kMostRequests});
  fields.number({"duration_s", "Nothing arrives after this time"}, workload.duration_s,
                {kPositive.min, kLatestArrival.count()});
  if (!fields.reading() || (!workload.trace.empty() && !workload.repeat)) return;
  fields.check(!workload.repeat || workload.requests || workload.duration_s, "repeat",
               "would never end; add requests or duration_s");
  if (!workload.rate_per_s && !workload.concurrency) {
    if (!workload.requests) workload.requests = workload.default_requests();
    fields.check(!workload.duration_s, "duration_s", "needs rate_per_s or concurrency; add one");
    fields.check(workload.requests <= kMostAtOnce, "requests",
                 "is over 10 million, all at time zero; lower it or add rate_per_s");
  }
  if (!workload.rate_per_s) return;
  const double rate = *workload.rate_per_s;
  fields.check(workload.requests || rate * workload.duration_s.value_or(0) <= kMostRequests,
               "duration_s", "gives over 10 billion requests at this rate; shorten it");
  fields.check(workload.duration_s || workload.requests.value_or(workload.default_requests()) <=
                                          rate * kLatestArrival.count(),
               "rate_per_s", "spreads the requests over more than 30 years; raise it");
}

}  // namespace

void describe(Fields& fields, SubAgents& agents) {
  fields.number({"chance", "That a turn other than the last forks them"}, agents.chance,
                {kPositive.min, 1});
  describe_count(fields, {"count", "Sub-agents that start together"}, agents.count);
  describe_count(fields, {"turns", "Requests of each"}, agents.turns);
  describe_count(fields, {"input_tokens", "One turn's message"}, agents.input_tokens);
  describe_count(fields, {"output_tokens", "The length of a reply"}, agents.output_tokens);
}

void describe(Fields& fields, Conversation& conversation) {
  describe_count(fields, {"turns", "Requests in a conversation"}, conversation.turns);
  fields.object({"think_time_s", "From the end of a reply to the next turn"},
                conversation.think_time_s, short_for("fixed"));
  fields.number({"topic_change", "The chance that a turn starts a new topic"},
                conversation.topic_change, kFraction);
  fields.object({"sub_agents", "Helpers that a turn forks, and the next turn waits for"},
                conversation.sub_agents);
  const Length& turns = conversation.turns;
  const double most_turns = turns.kind == Length::Kind::kFixed ? turns.parameters[0] : kMostTokens;
  fields.check(!conversation.sub_agents || std::min(most_turns, turns.max.value_or(2)) >= 1.5,
               "sub_agents", "needs turns of at least 2, since the last turn forks none");
}

void describe(Fields& fields, MixChange& change) {
  fields.number(required("at_s", "When the mix changes"), change.at_s);
  fields.numbers(required("shares", "One for each class, in their order"), change.shares);
  fields.check(std::reduce(change.shares.begin(), change.shares.end()) > 0, "shares",
               "must have one over 0");
}

void describe(Fields& fields, DailyCycle& cycle) {
  fields.number({"amplitude", "The peak's excess over the mean rate, as a share of it"},
                cycle.amplitude, kFraction);
  fields.number({"period_s", "The length of a cycle"}, cycle.period_s, {1e-3, 1e9});
  if (fields.reading()) cycle.peak_s = cycle.period_s / 2;
  fields.number({"peak_s", "When the rate first peaks; by default half a period in"}, cycle.peak_s,
                {0, 1e9});
}

void describe(Fields& fields, Workload& workload) {
  fields.path({"trace", "A log of requests, or a folder of them: CSV or JSON, gzipped or not"},
              workload.trace);
  if (applies(fields, !workload.trace.empty(), {"trace_format"}, "needs a trace")) {
    fields.object({"trace_format", "How to read the trace, where its header leaves doubt"},
                  workload.trace_format);
  }
  fields.choice({"prompts", "What the prompts contain, which changes how replies are routed"},
                workload.prompts, kPromptKinds);
  fields.flag({"warmed_up", "If false, the first requests wait while the server compiles kernels"},
              workload.warmed_up);
  describe_arrivals(fields, workload);
  describe_copies(fields, workload);
  describe_extent(fields, workload);
  describe_shape(fields, workload, !workload.trace.empty());
  describe_classes(fields, workload);
}

std::vector<RequestClass> Workload::all_classes() const {
  return classes.empty() ? std::vector<RequestClass>{{*this}} : classes;
}

std::vector<std::string> Workload::class_names() const {
  std::vector<std::string> names;
  for (const RequestClass& each : all_classes()) names.push_back(each.name);
  return names;
}

std::vector<std::string> Workload::domain_names() const {
  std::vector<std::string> names;
  for (const RequestClass& each : all_classes()) {
    if (std::ranges::count(names, each.domain) == 0) names.push_back(each.domain);
  }
  return names;
}

}  // namespace moesim
