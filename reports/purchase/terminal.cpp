#include "reports/purchase/terminal.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>
#include <utility>

#include "reports/launch_report.hpp"
#include "reports/purchase/advice.hpp"
#include "reports/purchase/tables.hpp"

namespace moesim {
namespace {

constexpr std::size_t kLineWidth = 100;

// Later lines are indented as far as `lead` is long.
std::string wrapped(std::string_view lead, const std::string& words) {
  std::string text;
  std::string line(lead);
  std::istringstream stream(words);
  for (std::string word; stream >> word;) {
    if (line.size() > lead.size() && line.size() + word.size() >= kLineWidth) {
      text += std::exchange(line, std::string(lead.size(), ' ')) + "\n";
    }
    line += (line.size() > lead.size() ? " " : "") + word;
  }
  return text + line + "\n";
}

std::string bullets(const std::vector<std::string>& items) {
  std::string text;
  for (const std::string& item : items) text += wrapped("  - ", item);
  return text;
}

// The first column, a layout and the last cell of a short row are set to the left.
std::string table_text(std::string_view title, Table table) {
  if (table.rows.empty()) return {};
  table.rows.emplace(table.rows.begin(), table.header.begin(), table.header.end());
  const auto runs_on = [&](const std::vector<Cell>& row, std::size_t column) {
    return column + 1 == row.size() &&
           (row.size() < table.header.size() || table.header.back() == "Layout");
  };
  std::vector<std::size_t> widths(table.header.size());
  for (const std::vector<Cell>& row : table.rows) {
    for (std::size_t i = 0; i < row.size() && !runs_on(row, i); ++i)
      widths[i] = std::max(widths[i], row[i].text.size());
  }
  std::string text = fmt::format("\n{}\n", title);
  for (const std::vector<Cell>& row : table.rows) {
    std::string line = fmt::format("  {:<{}}", row[0].text, widths[0]);
    for (std::size_t i = 1; i < row.size() && !runs_on(row, i); ++i)
      line += fmt::format("  {:>{}}", row[i].text, widths[i]);
    text += runs_on(row, row.size() - 1) ? wrapped(line + "  ", row.back().text) : line + "\n";
  }
  return text;
}

std::string advice_text(const Advice& advice, const Demand& demand, const Slo& slo) {
  return wrapped("", advice.verdict) + bullets(advice.reasons) + "\n" +
         wrapped("For: ", task_text(demand, slo));
}

std::string plan_tables(std::span<const Assessment> plans, const Demand& demand) {
  std::string text;
  if (demand.stated())
    text += table_text("At the demand (latencies at its peak)", demand_table(plans, demand));
  text += table_text("At the highest load within the SLO", highest_load_table(plans, demand));
  if (const std::string note = interval_note(plans); !note.empty()) text += wrapped("  ", note);
  return text + table_text("Capital and power", capital_table(plans)) +
         table_text("TCO by item", cost_item_table(plans));
}

std::string plan_notes(const Assessment& plan) {
  const std::string heading = fmt::format("\n{}\n", plan_heading(plan));
  if (!plan.runs()) return heading + "  " + plan.problem + "\n";
  std::string text = heading +
                     wrapped(plan.layout_searched ? "  Best layout  " : "  Layout       ",
                             full_layout_text(plan.scenario)) +
                     wrapped("  Bottleneck   ", bottleneck_text(plan.bottleneck));
  if (plan.break_even)
    text +=
        wrapped("  Break-even   ", fmt::format("{}", fmt::join(break_even_sentences(plan), " ")));
  return text;
}

}  // namespace

std::string comparison_text(const Comparison& comparison) {
  std::string text =
      advice_text(advise(comparison), comparison.demand, comparison.plans[0].scenario.slo);
  if (const auto flips = flip_sentences(comparison); !flips.empty())
    text += "\nWhat would change the choice\n" + bullets(flips);
  text += plan_tables(comparison.plans, comparison.demand);
  for (const Assessment& plan : comparison.plans) text += plan_notes(plan);
  return text;
}

std::string cheapest_text(const Cheapest& cheapest) {
  std::string text = advice_text(advise(cheapest), cheapest.demand, cheapest.slo);
  if (cheapest.best) {
    Table by_node = contender_table(cheapest.by_node);
    for (const std::string& node : cheapest.nodes_without)
      by_node.rows.push_back({node, "nothing met the SLO"});
    if (by_node.rows.size() > 1) text += table_text("The cheapest of each node type", by_node);
    if (!cheapest.frontier.empty()) {
      text += table_text("The frontier: what more speed for one user costs",
                         contender_table(cheapest.frontier));
    }
    text += plan_tables({&*cheapest.best, 1}, cheapest.demand);
    text += wrapped("  ", fmt::format("{}", fmt::join(break_even_sentences(*cheapest.best), " ")));
  }
  if (!cheapest.launches.empty()) text += "\n" + detail::launch_text(cheapest.launches);
  return text + "\n" + wrapped("", search_sentence(cheapest));
}

}  // namespace moesim
