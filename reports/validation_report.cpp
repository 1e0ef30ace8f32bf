#include "reports/validation_report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "reports/html/validation_page.hpp"
#include "reports/parity_plot.hpp"

namespace moesim {
namespace {

void describe_figures(Fields& fields, Key key, Figures figures) {
  fields.group(key, [&](Fields& inner) {
    for (std::size_t i = 0; i < kMetrics.size(); ++i) {
      inner.number({kMetrics[i].column, ""}, figures[i], kAnyNumber);
    }
  });
}

void describe_row(Fields& fields, ValidatedRun& row) {
  fields.text({"id", "The row's"}, row.run.id);
  fields.text({"series", "The row's"}, row.run.series);
  describe_figures(fields, {"measured", "By column"}, row.run.measured);
  if (!row.prediction.error.empty()) {
    return fields.text({"error", "Why it could not run"}, row.prediction.error);
  }
  Figures errors;
  for (std::size_t i = 0; i < kMetrics.size(); ++i) errors[i] = row.error(i);
  describe_figures(fields, {"predicted", "By column"}, row.prediction.figures);
  fields.group({"interval", "80%, as [low, high], by column"}, [&](Fields& inner) {
    for (std::size_t i = 0; i < kMetrics.size(); ++i) {
      std::vector<double> ends{row.prediction.intervals[i].low, row.prediction.intervals[i].high};
      if (row.prediction.figures[i]) inner.numbers({kMetrics[i].column, ""}, ends);
    }
  });
  describe_figures(fields, {"relative_error", "predicted / measured - 1"}, errors);
  fields.group({"step_time_ms", "Of the average step"}, [&](Fields& inner) {
    for (const StepPart& part : kStepParts) {
      double ms = in_ms(row.prediction.step_time.*part.time);
      inner.number({part.name, part.help}, ms);
    }
  });
  fields.texts({"warnings", "What to doubt"}, row.prediction.warnings);
}

std::string series_table(const std::vector<SeriesSummary>& all) {
  std::string text = fmt::format("\n{:<58}{:>5}{:>8}{:>11}{:>8}\n", "Median signed error by series",
                                 "rows", "TPOT", "throughput", "TTFT");
  for (const SeriesSummary& series : all) {
    const auto bias = [&](std::string_view name) {
      const auto found = std::ranges::find(series.metrics, name, &ErrorSummary::name);
      return found == series.metrics.end() ? "" : error_text(found->bias, true);
    };
    text += fmt::format("  {:<56}{:>5}{:>8}{:>11}{:>8}\n", series.name, series.rows,
                        bias("tpot_mean_ms"), bias("throughput"), bias("ttft_mean_ms"));
  }
  return text;
}

std::string group_table(const std::vector<SeriesSummary>& all) {
  std::string text = fmt::format("\n{:<24}{:>6}{:>17}{:>17}{:>17}\n", "Median / p90 by group",
                                 "rows", "TPOT", "throughput", "TTFT");
  for (const SeriesSummary& group : all) {
    const auto errors = [&](std::string_view name) {
      const auto found = std::ranges::find(group.metrics, name, &ErrorSummary::name);
      return found == group.metrics.end()
                 ? ""
                 : error_text(found->median) + " / " + error_text(found->p90);
    };
    text += fmt::format("  {:<22}{:>6}{:>17}{:>17}{:>17}\n", group.name, group.rows,
                        errors("tpot_mean_ms"), errors("throughput"), errors("ttft_mean_ms"));
  }
  return text;
}

void describe_summaries(Fields& fields, Key key, std::vector<SeriesSummary>& all) {
  fields.items(key, all.size(), [&](Fields& item, std::size_t i) {
    item.text({"name", "Of these rows"}, all[i].name);
    item.integer({"rows", "How many they are"}, all[i].rows);
    describe_errors(item, all[i].metrics);
  });
}

Path scenario_file_of(const MeasuredRun& run, std::set<std::string>& taken) {
  std::string name = file_name_for(run.id);
  while (!taken.insert(name).second) name += fmt::format("-{}", taken.size());
  return Path("scenarios") / (name + ".json");
}

}  // namespace

void describe_errors(Fields& fields, std::vector<ErrorSummary>& metrics) {
  for (ErrorSummary& metric : metrics) {
    fields.group({metric.name, "A share that falls on a failed row is left out"},
                 [&](Fields& inner) {
                   inner.integer({"rows", "That measured it"}, metric.rows);
                   for (const auto& [key, value] :
                        {std::pair{Key{"median", "Absolute relative error"}, &metric.median},
                         std::pair{Key{"p90", "Absolute relative error"}, &metric.p90},
                         std::pair{Key{"bias", "Median of predicted / measured - 1"}, &metric.bias},
                         std::pair{Key{"covered", "The share inside their 80% intervals"},
                                   &metric.covered}}) {
                     if (std::isfinite(*value)) inner.number(key, *value, kAnyNumber);
                   }
                 });
  }
}

std::string error_text(double error, bool with_sign) {
  if (!std::isfinite(error)) return "failed";
  return with_sign ? fmt::format("{:+.1f}%", 100 * error) : fmt::format("{:.1f}%", 100 * error);
}

std::string validation_text(const Validation& validation) {
  std::string text = fmt::format(
      "{} runs in {} series, {}; {} could not be simulated.\n", validation.rows.size(),
      validation.series.size(),
      validation.held_out ? fmt::format("with whole {} held out of the fit", validation.held_out_by)
                          : "with the profiles as they are",
      validation.failed);
  text += fmt::format("\n{:<24}{:>6}{:>9}{:>9}{:>9}{:>13}\n", "Absolute error", "rows", "median",
                      "p90", "bias", "in interval");
  for (const ErrorSummary& metric : validation.metrics) {
    text += fmt::format("  {:<22}{:>6}{:>9}{:>9}{:>9}{:>12.0f}%\n", metric.name, metric.rows,
                        error_text(metric.median), error_text(metric.p90),
                        error_text(metric.bias, true), 100 * metric.covered);
  }
  if (validation.pairs > 0) {
    text += fmt::format(
        "\nOf {} pairs on the same work whose TPOT differs by over 15%, the faster is named in "
        "{:.1f}%.\n",
        validation.pairs, 100.0 * validation.pairs_in_order / validation.pairs);
  }
  text += group_table(validation.groups) + series_table(validation.series);
  for (const ValidatedRun& row : validation.rows) {
    if (row.prediction.error.empty()) continue;
    text += fmt::format("\n{} failed: {}\n", row.run.id, row.prediction.error);
  }
  return text;
}

std::string validation_json(Validation validation) {
  return fields_text([&](Fields& fields) {
    int version = kFormatVersion;
    fields.integer({"format_version", "Of this document"}, version);
    fields.group({"summary", "Over all rows"}, [&](Fields& summary) {
      int rows = static_cast<int>(validation.rows.size());
      bool by_series = validation.held_out_by == "series";
      summary.flag({"leave_one_series_out", "Whether series were held out"}, by_series);
      summary.text({"held_out", "What was held out of the fit, if anything"},
                   validation.held_out_by);
      summary.integer({"pairs", "Of deployments on the same work whose TPOT differs by over 15%"},
                      validation.pairs);
      summary.integer({"pairs_in_order", "Those whose faster one is named"},
                      validation.pairs_in_order);
      summary.integer({"rows", "In the table"}, rows);
      summary.integer({"failed", "Rows that could not run; each counts as a miss"},
                      validation.failed);
      describe_errors(summary, validation.metrics);
    });
    describe_summaries(fields, {"groups", "By GPU, engine and kind of run"}, validation.groups);
    describe_summaries(fields, {"series", "The worst first"}, validation.series);
    fields.items({"rows", "In the table's order"}, validation.rows.size(),
                 [&](Fields& item, std::size_t i) { describe_row(item, validation.rows[i]); });
    fields.texts({"warnings", "What the table gives and no run repeats"}, validation.warnings);
  });
}

void save_validation(const Validation& validation, const Path& folder) {
  write_file(folder / "validation.json", validation_json(validation));
  write_file(folder / "plot.svg", parity_plot(validation));
  write_file(folder / "report.html", validation_page(validation));
  std::set<std::string> taken;
  for (const ValidatedRun& row : validation.rows) {
    if (!row.run.scenario) continue;
    write_file(folder / scenario_file_of(row.run, taken), to_json_text(*row.run.scenario));
  }
}

std::vector<Path> validation_files(const std::vector<MeasuredRun>& runs) {
  std::vector<Path> files{"validation.json", "plot.svg", "report.html"};
  std::set<std::string> taken;
  for (const MeasuredRun& run : runs) {
    if (run.scenario) files.push_back(scenario_file_of(run, taken));
  }
  return files;
}

}  // namespace moesim
