// Summary figures of routing, for fitting the router to a recording.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "models/routing/router.hpp"

namespace moesim {

// The figures by which recorded and simulated routing are compared. Each is a mean over layers.
enum class RoutingMeasure { kLoadCv, kIndependent, kOverlap, kConsecutive };

inline constexpr std::array<Choice<RoutingMeasure>, 4> kRoutingMeasures{{
    {"load_cv", "Load CV", RoutingMeasure::kLoadCv},
    {"independent", "Experts of N unrelated tokens", RoutingMeasure::kIndependent},
    {"overlap", "Share in common with the token N before", RoutingMeasure::kOverlap},
    {"consecutive", "Experts of N consecutive tokens", RoutingMeasure::kConsecutive},
}};

struct RoutingFigure {
  RoutingMeasure measure = RoutingMeasure::kLoadCv;
  int tokens = 0;  // the N of its title
  double value = 0;
};

// What loads alone tell: the CV, and the experts that unrelated tokens touch. No row is all zeros.
std::vector<RoutingFigure> load_figures(const ExpertLoad& load, int top_k);

// Those of its loads, and of neighbouring tokens as far as its requests are long enough.
std::vector<RoutingFigure> trace_figures(const TokenTrace& trace, int experts);

// Routes requests of these lengths, numbered from 0, in every layer.
TokenTrace route_requests(const Router& router, std::uint32_t table, std::span<const int> lengths);

}  // namespace moesim
