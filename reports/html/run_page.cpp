#include "reports/html/run_page.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "reports/fleet_tables.hpp"
#include "reports/html/page.hpp"
#include "reports/interval_report.hpp"
#include "reports/wording.hpp"

namespace moesim {
namespace {

std::string count_text(std::int64_t count) { return figure(static_cast<double>(count)); }

void add_run_verdict(Page& page, const Result& result) {
  Tone tone = result.slo.checks.empty() ? Tone::kPlain : Tone::kGood;
  const SteadyState& steady = result.lasting();
  if (steady.too_short) tone = Tone::kDoubtful;
  if (result.overloaded || !result.slo.met) tone = Tone::kBad;
  if (result.interrupted) tone = Tone::kDoubtful;
  std::vector<std::string> reasons;
  reasons.reserve(result.diagnosis.size() + result.remedies.size() + 2);
  for (const Finding& finding : result.diagnosis) reasons.push_back(finding_text(finding));
  for (const Remedy& remedy : result.remedies)
    reasons.push_back(fmt::format("Simulated with {}.", remedy.effect));
  if (steady.reached) reasons.push_back(fmt::format("Steady {}.", steady_text(result)));
  if (result.prefix_hit_rate > 0)
    reasons.push_back(fmt::format("The prefix cache serves {} of the prompt tokens.",
                                  percent(result.prefix_hit_rate)));
  page.verdict(verdict_text(result), tone, reasons);

  const Latencies& latency = result.latency_ms;
  const auto at_p95 = [](const char* label, const Summary& ms) {
    return KeyFigure{label, time_text(ms.p95), "median " + time_text(ms.p50)};
  };
  const Throughput& throughput = steady.reached ? steady.throughput : result.throughput;
  const Cost& cost = steady.reached ? steady.cost : result.cost;
  page.key_figures({at_p95("First token, P95", latency.ttft),
                    at_p95("Each further token, P95", latency.tpot),
                    at_p95("Whole reply, P95", latency.e2e),
                    {"Output tokens/s", figure(throughput.output_tokens_per_s),
                     figure(throughput.requests_per_s) + " requests/s"},
                    {"A million output tokens", dollars(cost.usd_per_million_output_tokens),
                     dollars(cost.usd_per_hour) + " an hour"}});
  if (result.slo.checks.empty()) return;
  Table checks{{"SLO", "Limit", "Simulated", "Verdict"}};
  for (const SloCheck& check : result.slo.checks) {
    checks.rows.push_back({check.key, (check.floor ? ">= " : "") + figure(check.limit),
                           figure(check.value),
                           check.met ? Cell{"met", Tone::kGood} : Cell{"missed", Tone::kBad}});
  }
  page.table(checks);
}

// The limits on one latency, such as "ttft".
std::vector<Mark> limit_marks(const Result& result, std::string_view latency) {
  std::vector<Mark> marks;
  for (const SloCheck& check : result.slo.checks) {
    if (check.key.starts_with(latency))
      marks.push_back({fmt::format("SLO: {} {}", check.key, figure(check.limit)), check.limit});
  }
  return marks;
}

void add_interval_table(Page& page, const Result& result) {
  Table table{{"Figure", "Simulated", "80% interval"}};
  for (const detail::HeadlineInterval& line : detail::headline_intervals(result))
    table.rows.push_back({line.label, line.value, line.range});
  if (table.rows.empty()) return;
  page.section("On a real system");
  page.table(table);
  page.list(detail::evidence_sentences(result));
}

void add_latencies(Page& page, const Result& result) {
  page.section("Latency");
  const Latencies& latency = result.latency_ms;
  Table table{{"Milliseconds", "Mean", "P50", "P95", "P99", "Max"}};
  const auto row = [&](const std::string& name, const Summary& ms) {
    table.rows.push_back(
        {name, figure(ms.mean), figure(ms.p50), figure(ms.p95), figure(ms.p99), figure(ms.max)});
  };
  row("In the queue", latency.queue);
  row("First token (TTFT)", latency.ttft);
  row("Each further token (TPOT)", latency.tpot);
  row("Between chunks (ITL)", latency.itl);
  row("Whole reply", latency.e2e);
  for (const GroupResult& group : result.classes)
    row("Whole reply, class " + group.name, group.e2e_ms);
  for (const GroupResult& group : result.tiers)
    row("Whole reply, tier " + group.name, group.e2e_ms);
  page.table(table);

  const Detail& detail = result.detail;
  const auto distribution = [&](const char* title, std::string_view key,
                                const std::vector<double>& ms) {
    Curve curve{title, {}};
    for (std::size_t i = 0; i < ms.size(); ++i)
      curve.points.push_back({ms[i], 100 * detail.shares[i]});
    page.chart(Plot{title,
                    {"Time, ms", false, 0},
                    {"Requests within it, %", false, 0, 100},
                    {curve},
                    limit_marks(result, key)});
  };
  distribution("First token", "ttft", detail.ttft_ms);
  distribution("Each further token", "tpot", detail.tpot_ms);
  distribution("Whole reply", "e2e", detail.e2e_ms);

  Bars parts{"Where the time went",
             {"Time of the average request, ms"},
             {"queue"},
             {{"ms", {latency.queue.mean}}}};
  for (const StepPart& part : kStepParts) {
    std::ranges::replace(parts.labels.emplace_back(part.name), '_', ' ');
    parts.series[0].values.push_back(in_ms(result.request_time.*part.time));
  }
  parts.labels.emplace_back("between steps");
  parts.series[0].values.push_back(in_ms(result.between_steps));
  page.chart(parts);
  if (result.goodput) page.paragraph("Goodput: " + detail::goodput_text(*result.goodput) + ".");
  if (const std::string clients = detail::clients_text(result.requests); !clients.empty())
    page.paragraph("Clients: " + clients + ".");
  if (!result.classes.empty()) page.table(detail::class_table(result));
}

void add_course(Page& page, const Result& result) {
  const Series& series = result.series;
  const double span_s = series.interval_s * static_cast<double>(series.in_system.size());
  const bool hours = span_s > 3 * 3600;
  const Axis time{hours ? "Simulated time, hours" : "Simulated time, s", false, 0};
  const auto curve = [&](const char* name, const std::vector<double>& values, double factor = 1) {
    Curve drawn{name, {}};
    double at_s = 0;
    for (const double value : values)
      drawn.points.push_back({(at_s += series.interval_s) / (hours ? 3600 : 1), value * factor});
    return drawn;
  };
  // An interval in which no request ended has no latency.
  const auto latency = [&](const char* name, const std::vector<double>& ms) {
    Curve drawn = curve(name, ms);
    std::erase_if(drawn.points, [](const Point& point) { return point.y == 0; });
    return drawn;
  };

  page.section("Over time");
  Plot load{
      "Load",
      time,
      {"Requests/s"},
      {curve("arrived", series.arrivals_per_s), curve("completed", series.completions_per_s)}};
  if (result.requests.rejected > 0)
    load.curves.push_back(curve("rejected", series.rejections_per_s));
  page.chart(load);
  page.chart(
      Plot{"Queues",
           time,
           {"Requests"},
           {curve("queued or running", series.in_system), curve("running", series.running)}});
  page.chart(Plot{"Latency",
                  time,
                  {"Time, ms"},
                  {latency("whole reply, mean", series.e2e_mean_ms),
                   latency("whole reply, worst", series.e2e_max_ms),
                   latency("first token, mean", series.ttft_mean_ms)},
                  {},
                  limit_marks(result, "e2e")});
  page.chart(Plot{"GPU use",
                  time,
                  {"Time in steps, %", false, 0, 100},
                  {curve("busy", series.busy_share, 100)}});
  if (result.autoscaling) {
    Plot size{
        "Autoscaling", time, {"Replicas", false, 0}, {curve("taking requests", series.replicas)}};
    size.note = detail::scaling_text(*result.autoscaling) + ".";
    page.chart(size);
  }
  if (result.routing.dropped > 0) {
    page.chart(
        Plot{"Drops", time, {"Assignments dropped, %"}, {curve("dropped", series.drop_rate, 100)}});
  }
  if (result.incidents.empty()) return;
  Table faults{{"Fault", "Struck", "At", "Lasted"}};
  for (const Incident& incident : result.incidents) {
    faults.rows.push_back(
        {incident.kind, incident.target, time_text(1e3 * incident.at_s),
         incident.duration_s ? time_text(1e3 * *incident.duration_s) : "to the end"});
  }
  page.table(faults);
}

void add_experts(Page& page, const Result& result) {
  if (result.detail.expert_load.empty()) return;
  const RoutingResult& routing = result.routing;
  page.section("Experts");
  page.key_figures(
      {{"Activation rate", percent(result.activation_rate.mean), "of the parameters, for a token"},
       {"For a step", percent(result.step_activation_rate.mean),
        figure(result.tokens_per_step) + " tokens on average"},
       {"Dropped", percent(routing.drop_rate), count_text(routing.rerouted) + " re-routed"},
       {"Expert load, CV", figure(routing.load_cv), "router " + routing.health_verdict},
       {"Busiest GPU / mean", figure(routing.step_imbalance),
        "in a step; " + figure(routing.gpu_imbalance) + " over the run"}});

  HeatMap map{"Load of each expert", "MoE layer", "Expert", "Assignments / the layer's mean",
              result.detail.expert_load};
  for (std::vector<double>& layer : map.ratios) {
    const double even = mean(layer);
    for (double& load : layer) load = even > 0 ? load / even : 1;
  }
  page.chart(map);

  const auto shares = [](const Summary& rate) {
    return std::vector{100 * rate.mean, 100 * rate.p95, 100 * rate.max};
  };
  page.chart(Bars{"Activation rate",
                  {"Parameters used, %", false, 0, 100},
                  {"mean", "P95", "max"},
                  {{"by a token", shares(result.activation_rate)},
                   {"by a step", shares(result.step_activation_rate)}},
                  false});
  if (result.replicas.empty() || result.replicas[0].rank_load.size() < 2) return;
  Bars ranks{.title = "Load of each expert-parallel rank",
             .axis = {"Assignments / the mean"},
             .series = {{"load", result.replicas[0].rank_load}},
             .marks = {{"even", 1}},
             .label_title = "Rank",
             .note = result.replicas.size() > 1 ? "In the first replica." : ""};
  for (std::size_t rank = 0; rank < ranks.series[0].values.size(); ++rank)
    ranks.labels.push_back(std::to_string(rank));
  page.chart(ranks);
}

void add_hardware(Page& page, const Result& result) {
  page.section("GPUs, links and memory");
  Bars use{.title = "Use of each replica",
           .axis = {"Share in use, %", false, 0, 100},
           .series = {{"GPU time", {}}, {"NVLink", {}}, {"network", {}}, {"KV memory, peak", {}}},
           .stacked = false,
           .note = "Links are averaged over the run."};
  constexpr std::size_t kMostReplicas = 8;
  const std::size_t step =
      std::max<std::size_t>(1, ceil_div(result.replicas.size(), kMostReplicas));
  if (step > 1) use.note += fmt::format(" One replica in {} is shown.", step);
  for (std::size_t i = 0; i < result.replicas.size(); i += step) {
    const ReplicaResult& replica = result.replicas[i];
    use.labels.push_back(fmt::format(
        "{}GPU {}{}", replica.pool == "prefill" ? "prefill, " : "", replica.first_gpu,
        replica.gpus > 1 ? fmt::format("-{}", replica.first_gpu + replica.gpus - 1) : ""));
    auto series = use.series.begin();
    for (const double share :
         {replica.busy_share, replica.nvlink_share, replica.network_share, replica.kv_peak_share}) {
      series++->values.push_back(100 * share);
    }
  }
  page.chart(use);

  const MemoryResult& memory = result.memory;
  page.chart(Bars{"Memory of the fullest GPU",
                  {"Memory, GB"},
                  {"at its peak"},
                  {{"weights", {memory.weights_gb}},
                   {"activations", {memory.activations_gb}},
                   {"buffers", {memory.buffers_gb}},
                   {"KV in use", {memory.kv_peak_gb}},
                   {"KV free", {memory.kv_capacity_gb - memory.kv_peak_gb}}},
                  true,
                  {{figure(memory.gpu_gb) + " GB", memory.gpu_gb}}});
  if (!result.links.empty()) {
    page.section("The busiest links");
    page.table(detail::link_table(result));
  }
  if (result.kv_tiers.empty()) return;
  page.section("Tiers of KV");
  page.table(detail::kv_tier_table(result));
}

void add_run_cost(Page& page, const Result& result) {
  const Cost& cost = result.cost;
  const CostSettings& settings = result.scenario.cost;
  page.section("Cost");
  page.key_figures({{"Total cost", dollars(cost.tco_usd),
                     fmt::format("over {} years", figure(settings.life_years))},
                    {"Capital", dollars(cost.capex_usd),
                     settings.rent_usd_per_gpu_hour || settings.mix ? detail::payment_text(settings)
                                                                    : "for the GPUs in use"},
                    {"Power", figure(cost.power_kw) + " kW", "before cooling"}});
  const CostItems& usd = cost.items_usd;
  Bars items{"Cost by item", {"US dollars over the service life"}, {}, {{"US dollars", {}}}};
  for (const auto& [name, amount] : {std::pair{"servers", usd.servers},
                                     {"NICs", usd.nics},
                                     {"switches", usd.switches},
                                     {"cables", usd.cables},
                                     {"storage", usd.storage},
                                     {"KV storage", usd.kv_storage},
                                     {"electricity", usd.electricity},
                                     {"colocation", usd.colocation},
                                     {"operations", usd.operations},
                                     {"rent", usd.rent}}) {
    if (amount == 0) continue;
    items.labels.emplace_back(name);
    items.series[0].values.push_back(amount);
  }
  page.chart(items);
}

}  // namespace

std::string run_page(const Result& result) {
  Page page(result.scenario.name,
            fmt::format("{}; {} requests over {}", deployment_text(result.scenario),
                        count_text(result.requests.arrived), time_text(1e3 * result.duration_s)));
  add_run_verdict(page, result);
  page.warnings(result.warnings);
  add_interval_table(page, result);
  add_latencies(page, result);
  add_course(page, result);
  add_experts(page, result);
  add_hardware(page, result);
  add_run_cost(page, result);
  page.folded("The scenario, with every default filled in", to_json_text(result.scenario));
  return page.html();
}

}  // namespace moesim
