#include "reports/fit_report.hpp"

#include <fmt/core.h>

namespace moesim {

void describe(Fields& fields, HeldOutError& error) {
  fields.text({"name", "Of the entry or the family"}, error.name);
  fields.integer({"points", "Each was held out once"}, error.points);
  fields.number({"median_error", "As a fraction of the measured time"}, error.median);
  fields.number({"p90_error", "As a fraction of the measured time"}, error.p90);
  fields.flag({"whole_shapes", "False where sizes were held out instead"}, error.whole_shapes);
}

void describe(Fields& fields, PublishedComparison& comparison) {
  fields.text({"shape", "The layer, its dtype and its routing"}, comparison.shape);
  fields.integer({"points", "Sizes that were also published"}, comparison.points);
  fields.number({"median_ratio", "Own time / best published time"}, comparison.median_ratio);
  fields.number({"worst_ratio", "The same, at worst"}, comparison.worst_ratio);
  fields.integer({"worst_tokens", "Where it is worst"}, comparison.worst_tokens);
}

void describe(Fields& fields, NodeFigure& figure) {
  fields.text({"name", "What was measured"}, figure.name);
  fields.number({"measured", "On the slowest GPU"}, figure.measured);
  fields.number({"healthy", "What a healthy node gives"}, figure.healthy);
  fields.text({"scale_name", "The scale that it bears on"}, figure.scale_name);
  fields.number({"scale", "1 while a healthy node may differ so much"}, figure.scale);
}

void describe(Fields& fields, NodeHealth& node) {
  fields.object({"scales", "This node / a healthy one"}, node.scales);
  fields.list({"figures", "What the scales rest on"}, node.figures);
  fields.texts({"faults", "Signs of a sick node"}, node.faults);
}

void describe(Fields& fields, FigureChange& change) {
  fields.text({"name", "Of the figure"}, change.name);
  fields.number({"before", "Without this fit"}, change.before);
  fields.number({"after", "With it"}, change.after);
}

void describe(Fields& fields, ScenarioEffect& effect) {
  fields.text({"scenario", "Its name"}, effect.scenario);
  fields.list({"figures", "Simulated"}, effect.figures);
}

std::string detail::effect_text(const ScenarioEffect& effect) {
  std::string text = fmt::format("\nSimulated effect on {}\n{:<42}{:>10}{:>10}\n", effect.scenario,
                                 "", "before", "after");
  for (const auto& [name, before, after] : effect.figures) {
    text += fmt::format("  {:<40}{:>10.1f}{:>10.1f}{:>+8.1f}%\n", name, before, after,
                        before > 0 ? 100 * (after / before - 1) : 0);
  }
  return text;
}

namespace {

std::string node_table(const NodeHealth& node) {
  std::string text = fmt::format("\n{:<46}{:>10}{:>10}\n", "Your node against a healthy one",
                                 "measured", "healthy");
  for (const NodeFigure& figure : node.figures) {
    text += fmt::format("  {:<44}{:>10.4g}{:>10.4g}  {}\n", figure.name, figure.measured,
                        figure.healthy, figure.scale == 1 ? "as usual" : "differs");
  }
  if (node.scales == NodeScales{})
    return text + "The node is as a healthy one, so nothing is scaled.\n";
  text += "\nWhat changed\n";
  for (const auto& [key, member, range] : kNodeScales) {
    if (node.scales.*member != 1)
      text += fmt::format("  {:<44} x {:.2f}\n", key.help, node.scales.*member);
  }
  return text;
}

std::string error_table(std::string_view heading, const std::vector<HeldOutError>& errors) {
  std::string text = fmt::format("\n{:<42}{:>7}{:>8}{:>8}\n", heading, "points", "median", "p90");
  for (const HeldOutError& error : errors) {
    text += fmt::format("  {:<40}{:>7}{:>7.1f}%{:>7.1f}%{}\n", error.name, error.points,
                        100 * error.median, 100 * error.p90, error.whole_shapes ? "" : " *");
  }
  return text;
}

std::string published_table(const std::vector<PublishedComparison>& comparisons) {
  if (comparisons.empty()) return {};
  std::string text =
      fmt::format("\nYour time / the best published time (target {})\n", kPublishedTarget);
  for (const PublishedComparison& row : comparisons) {
    text += row.points == 0
                ? fmt::format("  {}: none published\n", row.shape)
                : fmt::format("  {}: median {:.2f}, worst {:.2f} at {} tokens{}\n", row.shape,
                              row.median_ratio, row.worst_ratio, row.worst_tokens,
                              row.worst_ratio > kPublishedTarget ? "  MISSED" : "");
  }
  return text;
}

}  // namespace

std::string fit_text(const FitResult& result, const Path& out) {
  std::string text = fmt::format("Wrote {}, a profile for {} with {}.\n", out.string(),
                                 result.profile.gpu, result.profile.engine);
  if (result.device) {
    text += fmt::format("Wrote {}; give it as the node's \"gpu\".\n", device_path(out).string());
  }
  if (result.node) text += node_table(*result.node);
  if (result.effect) text += detail::effect_text(*result.effect);
  if (!result.entries.empty()) {
    text += error_table("Error on held-out shapes", result.families);
    text += error_table("By entry", result.entries);
    text += "  * An entry with under 4 shapes has sizes held out instead.\n";
  }
  text += published_table(result.published);
  if (!result.unused_rows.empty()) text += "\nRows not fitted\n";
  for (const auto& [reason, rows] : result.unused_rows) {
    text += fmt::format("{:>8}  {}\n", rows, reason);
  }
  return text;
}

std::string fit_json(FitResult result, Path out) {
  Path device = result.device ? device_path(out) : Path{};
  return fields_text([&](Fields& fields) {
    fields.path({"profile", "The file written"}, out);
    fields.path({"device", "Written for a device outside the catalog"}, device);
    fields.text({"gpu", "That was fitted"}, result.profile.gpu);
    fields.text({"engine", "That was fitted"}, result.profile.engine);
    fields.object({"node", "The node against a healthy one"}, result.node);
    fields.object({"effect", "Of the profile on a scenario"}, result.effect);
    fields.list({"families", "Held-out error"}, result.families);
    fields.list({"entries", "Held-out error"}, result.entries);
    fields.list({"published", "Own layers against published ones"}, result.published);
    fields.group({"unused_rows", "By reason"}, [&](Fields& reasons) {
      for (auto& [reason, rows] : result.unused_rows) reasons.integer({reason, "Rows"}, rows);
    });
    fields.texts({"warnings", "What to doubt"}, result.warnings);
  });
}

}  // namespace moesim
