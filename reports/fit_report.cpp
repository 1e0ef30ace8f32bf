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

namespace {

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
  text += error_table("Error on held-out shapes", result.families);
  text += error_table("By entry", result.entries);
  text += "  * An entry with under 4 shapes has sizes held out instead.\n";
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
