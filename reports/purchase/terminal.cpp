#include "reports/purchase/terminal.hpp"

#include <fmt/format.h>

#include "planning/search/space.hpp"
#include "reports/launch_report.hpp"
#include "reports/purchase/advice.hpp"
#include "reports/purchase/sizing_advice.hpp"
#include "reports/purchase/tables.hpp"
#include "reports/purchase/text_layout.hpp"

namespace moesim {
namespace {

using detail::bullets;
using detail::table_text;
using detail::wrapped;

std::string advice_text(const Advice& advice, const Demand& demand, const Slo& slo) {
  return wrapped("", advice.verdict) + bullets(advice.reasons) + "\n" +
         wrapped("For: ", task_text(demand, slo));
}

std::string money_text(std::span<const Assessment> plans, const Assessment* chosen) {
  std::string text;
  if (chosen != nullptr && chosen->at_demand) {
    text += table_text("Cash flow of " + chosen->name,
                       detail::cash_flow_table(*chosen->at_demand,
                                               planning_of(chosen->scenario).discount_rate > 0));
  }
  return text + table_text("What each kind of token costs", detail::token_cost_table(plans)) +
         table_text("Capital and power", capital_table(plans)) +
         table_text("TCO by item", cost_item_table(plans));
}

std::string load_tables(std::span<const Assessment> plans, const Demand& demand) {
  std::string text;
  if (demand.stated())
    text += table_text("At the demand (latencies at its peak)", demand_table(plans, demand));
  text += table_text("At the highest load within the SLO", highest_load_table(plans, demand));
  if (const std::string note = interval_note(plans); !note.empty()) text += wrapped("  ", note);
  return text;
}

std::string details_text(const Advice& advice) {
  return advice.details.empty() ? "" : "\nFor engineers\n" + bullets(advice.details);
}

std::string plan_notes(const Assessment& plan) {
  const std::string heading = fmt::format("\n{}\n", plan_heading(plan));
  if (!plan.runs()) return heading + "  " + plan.problem + "\n";
  std::string text = heading +
                     wrapped(plan.layout_searched ? "  Best layout  " : "  Layout       ",
                             full_layout_text(plan.scenario)) +
                     wrapped("  Bottleneck   ", bottleneck_text(plan.bottleneck));
  if (!plan.launch.possible) text += wrapped("  Won't start  ", plan.launch.reasons[0]);
  if (plan.at_demand && plan.at_demand->grown)
    text += wrapped("  Grown        ", full_layout_text(plan.at_demand->grown->scenario));
  if (plan.break_even)
    text +=
        wrapped("  Break-even   ", fmt::format("{}", fmt::join(break_even_sentences(plan), " ")));
  return text;
}

}  // namespace

std::string comparison_text(const Comparison& comparison) {
  const Advice advice = advise(comparison);
  const std::optional<std::size_t> favourite = comparison.decision.favourite;
  std::string text = advice_text(advice, comparison.demand, comparison.plans[0].scenario.slo);
  if (const auto flips = flip_sentences(comparison); !flips.empty())
    text += "\nWhat would change the choice\n" + bullets(flips);
  text += money_text(comparison.plans, favourite ? &comparison.plans[*favourite] : nullptr) +
          details_text(advice) + load_tables(comparison.plans, comparison.demand);
  for (const Assessment& plan : comparison.plans) text += plan_notes(plan);
  return text;
}

std::string cheapest_text(const Cheapest& cheapest) {
  const Advice advice = advise(cheapest);
  std::string text = advice_text(advice, cheapest.demand, cheapest.slo);
  if (cheapest.elastic) text += table_text("How much to own", detail::mix_table(*cheapest.elastic));
  if (cheapest.by_host_memory.size() > 1)
    text += table_text("Host memory for KV", detail::host_memory_table(cheapest));
  if (const Table table = detail::alternatives_table(cheapest); table.rows.size() > 1)
    text += table_text("The alternatives", table);
  if (cheapest.best) {
    text += money_text({&*cheapest.best, 1}, &*cheapest.best) +
            wrapped("  ", fmt::format("{}", fmt::join(break_even_sentences(*cheapest.best), " ")));
  }
  text += details_text(advice);
  if (cheapest.best) text += load_tables({&*cheapest.best, 1}, cheapest.demand);
  if (!cheapest.launches.empty()) text += "\n" + detail::launch_text(cheapest.launches);
  return text + "\n" + wrapped("", search_sentence(cheapest));
}

}  // namespace moesim
