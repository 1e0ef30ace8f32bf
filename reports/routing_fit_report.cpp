#include "reports/routing_fit_report.hpp"

#include <fmt/core.h>

#include <utility>

namespace moesim {

void describe(Fields& fields, FigureMatch& match) {
  fields.choice({"measure", "What is compared"}, match.recorded.measure, kRoutingMeasures);
  fields.integer({"tokens", "The lag, or the size of the batch"}, match.recorded.tokens);
  fields.number({"recorded", "In the recording"}, match.recorded.value);
  fields.number({"synthetic", "Routed with the fitted settings"}, match.synthetic);
}

std::string routing_fit_text(const RoutingFit& fit, const Path& out) {
  const RoutingSettings& routing = fit.routing;
  std::string text =
      fmt::format("Wrote {}; give it as a scenario's \"routing\".\n  load_cv {}, {} load_curves",
                  out.string(), routing.load_cv.value_or(0), routing.load_curves.size());
  if (routing.domain_correlation != 0) {
    text += fmt::format(", domain_correlation {}", routing.domain_correlation);
  }
  if (fit.from_trace) {
    text += fmt::format(", reuse {}, stickiness {}", routing.locality.reuse,
                        routing.locality.stickiness);
  }
  if (const auto tokens = routing.locality.favourite_tokens) {
    text += fmt::format(", favourite_tokens {}", *tokens);
  }
  text +=
      fmt::format("\n\n{:<42}{:>4}{:>10}{:>11}{:>8}\n", "", "N", "recorded", "synthetic", "error");
  for (const Choice<RoutingMeasure>& measure : kRoutingMeasures) {
    std::string_view title = measure.help;
    for (const FigureMatch& match : fit.figures) {
      if (match.recorded.measure != measure.value) continue;
      const int tokens = match.recorded.tokens;
      text += fmt::format("{:<42}{:>4}{:>10.3f}{:>11.3f}{:>+7.1f}%\n", std::exchange(title, ""),
                          tokens > 0 ? std::to_string(tokens) : "", match.recorded.value,
                          match.synthetic, 100 * match.error());
    }
  }
  return text;
}

std::string routing_fit_json(RoutingFit fit, Path out) {
  return fields_text([&](Fields& fields) {
    fields.path({"file", "The file written"}, out);
    fields.object({"routing", "What it holds"}, fit.routing);
    fields.list({"figures", "The recording against the synthetic router"}, fit.figures);
    fields.texts({"warnings", "What to doubt"}, fit.warnings);
  });
}

}  // namespace moesim
