#include "reports/run_report.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "reports/fleet_tables.hpp"
#include "reports/interval_report.hpp"
#include "reports/purchase/text_layout.hpp"
#include "reports/wording.hpp"

namespace moesim {
namespace {

std::string summary_line(std::string_view label, std::string_view text) {
  return fmt::format("{:<12}{}\n", label, text);
}

std::string latency_table(const Result& result) {
  const auto row = [](std::string_view name, const Summary& ms) {
    return fmt::format("  {:<22}{:>10}{:>10}{:>10}{:>10}{:>10}\n", name, figure(ms.mean),
                       figure(ms.p50), figure(ms.p95), figure(ms.p99), figure(ms.max));
  };
  const Latencies& latency = result.latency_ms;
  std::string text = fmt::format("{:<24}{:>10}{:>10}{:>10}{:>10}{:>10}\n", "Latency, ms", "mean",
                                 "P50", "P95", "P99", "max");
  if (result.throughput.images_per_s) return text + row("an image", latency.e2e);
  text += row("first token (TTFT)", latency.ttft) + row("per token (TPOT)", latency.tpot) +
          row("whole reply (E2E)", latency.e2e);
  for (const GroupResult& tier : result.tiers)
    text += row(fmt::format("  of the {} tier", tier.name), tier.e2e_ms);
  return text;
}

std::string time_shares(const Result& result) {
  std::vector<std::pair<double, std::string>> parts{{result.latency_ms.queue.mean, "queue"}};
  for (const StepPart& part : kStepParts) {
    std::string name(part.name);
    std::replace(name.begin(), name.end(), '_', ' ');
    parts.emplace_back(in_ms(result.request_time.*part.time), name);
  }
  constexpr double kRoundingShare = 1e-3;
  if (in_ms(result.between_steps) > kRoundingShare * result.latency_ms.e2e.mean)
    parts.emplace_back(in_ms(result.between_steps), "between steps");
  std::stable_sort(parts.begin(), parts.end(),
                   [](const auto& a, const auto& b) { return a.first > b.first; });
  const double total = result.latency_ms.e2e.mean;
  std::string text;
  int shown = 0;
  for (const auto& [ms, name] : parts) {
    if (ms <= 0) break;
    if (shown > 0) text += shown == 4 ? ",\n            " : ", ";
    text += fmt::format("{} {:.0f}%", name, 100 * ms / total);
    ++shown;
  }
  return text;
}

std::string expert_lines(const Result& result) {
  const RoutingResult& routing = result.routing;
  if (result.scenario.model.experts.count == 0) return {};
  return summary_line(
             "Activation",
             fmt::format("{} of the parameters are active for {} (P95 {}); a step reads {}",
                         percent(result.activation_rate.mean),
                         result.throughput.images_per_s ? "an image" : "a token",
                         percent(result.activation_rate.p95),
                         percent(result.step_activation_rate.mean))) +
         summary_line(
             "Routing",
             fmt::format(
                 "{} dropped, {} re-routed; expert load CV {:.2f}; busiest GPU {:.2f} x the mean",
                 percent(routing.drop_rate),
                 percent(static_cast<double>(routing.rerouted) /
                         std::max<double>(1, routing.assignments)),
                 routing.load_cv, routing.gpu_imbalance));
}

std::string cost_text(const Result& result) {
  const SteadyState& steady = result.lasting();
  // A fleet that follows a daily cycle does not cost what it would at the peak.
  const bool lasts = steady.reached && !(result.autoscaling && result.long_run);
  const Cost& cost = lasts ? steady.cost : result.cost;
  const CostSettings& settings = result.scenario.cost;
  std::string when = lasts ? " in steady state" : "";
  if (lasts && steady.cycle_usd_per_million_output_tokens)
    when = fmt::format(" at the peak, {} over the cycle",
                       dollars(*steady.cycle_usd_per_million_output_tokens));
  return fmt::format(
      "{} per million {}{}; {} an hour, {}\n            TCO {} over {} years{}",
      dollars(cost.usd_per_million_output_tokens),
      result.throughput.images_per_s ? "images" : "output tokens", when, dollars(cost.usd_per_hour),
      detail::payment_text(settings), dollars(cost.tco_usd), figure(settings.life_years),
      cost.capex_usd > 0 ? ", of which the purchase is " + dollars(cost.capex_usd) : "");
}

std::string rates_text(const Throughput& throughput) {
  if (throughput.images_per_s) return figure(*throughput.images_per_s) + " images/s";
  return fmt::format("{} requests/s, {} output tokens/s", figure(throughput.requests_per_s),
                     figure(throughput.output_tokens_per_s));
}

std::string throughput_lines(const Result& result) {
  std::string text = summary_line(
      "Throughput", fmt::format("{}, over {}; GPUs {:.0f}% busy", rates_text(result.throughput),
                                time_text(1e3 * result.duration_s), 100 * result.busy_share));
  if (const SteadyState& steady = result.lasting(); steady.reached)
    text += summary_line("Steady", rates_text(steady.throughput)) +
            summary_line("", steady_text(result));
  if (result.goodput) text += summary_line("Goodput", detail::goodput_text(*result.goodput));
  if (const std::string clients = detail::clients_text(result.requests); !clients.empty())
    text += summary_line("Clients", clients);
  if (result.autoscaling)
    text += summary_line("Scaling", detail::scaling_text(*result.autoscaling));
  const std::vector<RequestClass> classes = result.scenario.workload.all_classes();
  const auto repeats = [](const RequestClass& each) {
    return each.conversation || each.system_prompt_tokens > 0;
  };
  if (result.prefix_hit_rate > 0 || std::ranges::any_of(classes, repeats)) {
    text += summary_line("Prefix hits",
                         fmt::format("{} of the prompt tokens{}", percent(result.prefix_hit_rate),
                                     result.lasting().reached
                                         ? fmt::format(", {} in steady state",
                                                       percent(result.lasting().prefix_hit_rate))
                                         : ""));
  }
  return text;
}

std::string interval_lines(const Result& result) {
  const std::vector<detail::HeadlineInterval> lines = detail::headline_intervals(result);
  std::size_t width = 22;
  for (const detail::HeadlineInterval& line : lines) width = std::max(width, line.label.size());
  std::string text;
  for (const detail::HeadlineInterval& line : lines) {
    if (text.empty())
      text = fmt::format("\n{:<{}}{:>10}   {}\n", "On a real system", width + 2, "simulated",
                         "80% interval");
    text += fmt::format("  {:<{}}{:>10}   {}\n", line.label, width, line.value, line.range);
  }
  for (const std::string& sentence : detail::evidence_sentences(result))
    text += "  " + sentence + "\n";
  return text;
}

std::string diagnosis_lines(const Result& result) {
  std::string text = result.diagnosis.empty() ? "" : "\n";
  for (const Finding& finding : result.diagnosis) {
    text += fmt::format("! {}\n", finding_text(finding));
    if (result.remedies.empty() && !finding.remedy.empty())
      text += fmt::format("  Not simulated: {}.\n", finding.remedy);
  }
  if (!result.remedies.empty()) text += "\nChanges that helped when simulated, best first:\n";
  for (const Remedy& remedy : result.remedies) text += fmt::format("  {}\n", remedy.effect);
  return text;
}

}  // namespace

std::string run_text(const Result& result) {
  const MemoryResult& memory = result.memory;
  std::string text = fmt::format("{}\n{}: {}\n\n", verdict_text(result), result.scenario.name,
                                 deployment_text(result.scenario));
  text += latency_table(result) + "\n" + throughput_lines(result);
  text += summary_line("Time spent", time_shares(result));
  text += expert_lines(result);
  text += summary_line(
      "Memory",
      fmt::format("{:.1f} of {:.1f} GB on the fullest GPU: weights {:.1f}, KV {:.1f} of {:.1f}{}",
                  memory.peak_gb_per_gpu, memory.gpu_gb, memory.weights_gb, memory.kv_peak_gb,
                  memory.kv_capacity_gb,
                  memory.kv_capacity_tokens > 0
                      ? fmt::format(" ({} tokens)", figure(1.0 * memory.kv_capacity_tokens))
                      : ""));
  if (!result.links.empty()) {
    const LinkResult& link = result.links.front();
    text += detail::wrapped(
        "Top link    ", fmt::format("{}: {} in use, by {}", link.name, percent(link.utilisation),
                                    detail::link_users_text(link)));
  }
  text += summary_line("Cost", cost_text(result));
  std::vector<std::string> met;
  for (const SloCheck& check : result.slo.checks) {
    if (check.met) met.push_back(check_text(check));
  }
  if (!met.empty()) text += summary_line("Within SLO", fmt::format("{}", fmt::join(met, "; ")));
  if (!result.classes.empty()) text += detail::table_text("By class", detail::class_table(result));
  if (!result.kv_tiers.empty())
    text += detail::table_text("Tiers of KV", detail::kv_tier_table(result));
  return text + interval_lines(result) + diagnosis_lines(result);
}

}  // namespace moesim
