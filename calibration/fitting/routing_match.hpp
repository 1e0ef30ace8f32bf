#pragma once

#include <vector>

#include "models/routing/figures.hpp"

namespace moesim {

// What the synthetic router should reproduce.
struct RoutingTarget {
  Experts experts;
  int layers = 0;
  std::vector<int> request_tokens;     // of a trace; empty for counts
  std::vector<RoutingFigure> figures;  // the load CV first
};

struct FigureMatch {
  RoutingFigure recorded;
  double synthetic = 0;

  double error() const { return recorded.value > 0 ? synthetic / recorded.value - 1 : synthetic; }
};

// Routes requests as long as the recorded ones, since a short recording has skew by chance alone.
std::vector<FigureMatch> compare_routing(const RoutingTarget& target,
                                         const RoutingSettings& routing, Seed seed);

// Moves skew and, for a trace, locality from `start` until the figures agree as nearly as they can.
RoutingSettings match_routing(const RoutingTarget& target, RoutingSettings start);

double worst_error(const std::vector<FigureMatch>& matches);

}  // namespace moesim
