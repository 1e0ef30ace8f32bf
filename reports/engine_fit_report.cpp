#include "reports/engine_fit_report.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "reports/validation_report.hpp"

namespace moesim {

namespace {

// With nothing to hold out, each figure is shown beside its interval before and after.
std::string one_run_text(const EngineFit& fit, const Path& out) {
  std::string text = fmt::format(
      "Wrote {}, fitted to 1 run. Set deployment.profile to it.\n\n{:<24}{:>10}{:>32}{:>32}\n",
      out.string(), "", "measured", "before (80% interval)", "after");
  const auto ran = std::ranges::find_if(
      fit.fitted.rows, [](const ValidatedRun& row) { return row.prediction.error.empty(); });
  if (ran == fit.fitted.rows.end()) return text;
  for (std::size_t i = 0; i < kMetrics.size(); ++i) {
    const std::optional<double>& measured = ran->run.measured[i];
    if (!measured) continue;
    const auto figure = [&](const Prediction& of) {
      return fmt::format("{:.5g} ({:.4g} to {:.4g})", of.figures[i].value_or(0),
                         of.intervals[i].low, of.intervals[i].high);
    };
    text += fmt::format("  {:<22}{:>10.5g}{:>32}{:>32}\n", kMetrics[i].column, *measured,
                        figure(fit.before.rows[ran - fit.fitted.rows.begin()].prediction),
                        figure(ran->prediction));
  }
  return text + "The fit has seen this run. A second, at another load, would test it.\n";
}

}  // namespace

std::string engine_fit_text(const EngineFit& fit, const Path& out) {
  if (fit.held_out.rows.empty()) return one_run_text(fit, out);
  std::string text = fmt::format("Wrote {}, fitted to {} runs.\n\n{:<24}{:>9}{:>9}{:>10}{:>14}\n",
                                 out.string(), fit.fitted.rows.size(), "Median absolute error",
                                 "before", "fitted", "held out", "held out p90");
  for (std::size_t i = 0; i < fit.before.metrics.size(); ++i) {
    text += fmt::format(
        "  {:<22}{:>9}{:>9}{:>10}{:>14}\n", fit.before.metrics[i].name,
        error_text(fit.before.metrics[i].median), error_text(fit.fitted.metrics[i].median),
        error_text(fit.held_out.metrics[i].median), error_text(fit.held_out.metrics[i].p90));
  }
  if (fit.held_out.held_out_by == "families") return text + "Whole families were held out.\n";
  return text +
         (fit.held_out.series.size() > 1
              ? "Each series was held out in turn.\n"
              : "Each run was held out in turn; other models and layouts were not tested.\n");
}

std::string engine_fit_json(EngineFit fit, Path out, Warnings warnings) {
  return fields_text([&](Fields& fields) {
    int runs = static_cast<int>(fit.fitted.rows.size());
    fields.path({"profile", "What was written"}, out);
    fields.integer({"runs", "That were fitted"}, runs);
    for (const auto& [key, validation] :
         {std::pair{Key{"before", "Errors without this fit"}, &fit.before},
          std::pair{Key{"fitted", "Errors on the runs that it saw"}, &fit.fitted},
          std::pair{Key{"held_out", "Errors on runs that it did not see"}, &fit.held_out}}) {
      fields.group(key, [metrics = &validation->metrics](Fields& inner) {
        describe_errors(inner, *metrics);
      });
    }
    fields.texts({"warnings", "What to doubt"}, warnings);
  });
}

}  // namespace moesim
