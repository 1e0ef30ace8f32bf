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

Path scenario_file_of(const MeasuredRun& run, std::set<std::string>& taken) {
  std::string name = file_name_for(run.id);
  while (!taken.insert(name).second) name += fmt::format("-{}", taken.size());
  return Path("scenarios") / (name + ".json");
}

}  // namespace

void describe_errors(Fields& fields, std::vector<ErrorSummary>& metrics) {
  for (ErrorSummary& metric : metrics) {
    fields.group(
        {metric.name, "A share that falls on a failed row is left out"}, [&](Fields& inner) {
          inner.integer({"rows", "That measured it"}, metric.rows);
          for (const auto& [key, value] :
               {std::pair{Key{"median", "Absolute relative error"}, &metric.median},
                std::pair{Key{"p90", "Absolute relative error"}, &metric.p90},
                std::pair{Key{"bias", "Median of predicted / measured - 1"}, &metric.bias}}) {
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
  std::string text = fmt::format("{} runs in {} series, {}; {} could not be simulated.\n",
                                 validation.rows.size(), validation.series.size(),
                                 validation.held_out ? "each series predicted by a fit without it"
                                                     : "with the profiles as they are",
                                 validation.failed);
  text += fmt::format("\n{:<24}{:>6}{:>9}{:>9}{:>9}\n", "Absolute error", "rows", "median", "p90",
                      "bias");
  for (const ErrorSummary& metric : validation.metrics) {
    text += fmt::format("  {:<22}{:>6}{:>9}{:>9}{:>9}\n", metric.name, metric.rows,
                        error_text(metric.median), error_text(metric.p90),
                        error_text(metric.bias, true));
  }
  text += series_table(validation.series);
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
      summary.flag({"leave_one_series_out", "Whether engine costs were refitted"},
                   validation.held_out);
      summary.integer({"rows", "In the table"}, rows);
      summary.integer({"failed", "Rows that could not run; each counts as a miss"},
                      validation.failed);
      describe_errors(summary, validation.metrics);
    });
    fields.items({"series", "The worst first"}, validation.series.size(),
                 [&](Fields& item, std::size_t i) {
                   item.text({"name", "From the table"}, validation.series[i].name);
                   item.integer({"rows", "In the series"}, validation.series[i].rows);
                   describe_errors(item, validation.series[i].metrics);
                 });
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
