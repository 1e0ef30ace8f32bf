#include "reports/engine_fit_report.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "reports/validation_report.hpp"

namespace moesim {

std::string engine_fit_text(const EngineFit& fit, const Path& out) {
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
