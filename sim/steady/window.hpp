// Finds the steady window in a run's slices, and works out the figures inside it.
#pragma once

#include "sim/metrics/slices.hpp"
#include "sim/result.hpp"
#include "sim/steady/timescales.hpp"

namespace moesim::detail {

// The last slices of a run so far.
struct Window {
  std::span<const Slice> slices;
  double from_s = 0;
  double width_s = 0;
  double memory_s = 0;  // of the slowest process
  bool closed_loop = false;

  double length_s() const { return width_s * static_cast<double>(slices.size()); }
};

Window later_half(const Slices& slices, bool closed_loop);

struct WarmUp {
  Window rest;  // the later half, if the run is not yet long enough
  bool long_enough = false;
  std::string_view slowest;
  double needed_s = 0;
  double relief_s = 0;  // until then, the system may yet get better
};

// Discards what MSER does, and at least what the slowest process needs.
WarmUp find_warm_up(const Slices& slices, std::span<const Timescale> timescales, bool closed_loop);

// By how many the requests in the system grew over the window, on a fitted line.
double backlog_growth(const Window& window);

// All but the verdicts, the offered load and the cost.
SteadyState figures_in(const Window& window, int gpus);

struct Saturation {
  double requests_per_s = 0;
  double length_s = 0;  // of the stretch that this was measured on
};

// What was served while a queue stood, without the first third of that time.
Saturation measure_saturation(const Slices& slices);

}  // namespace moesim::detail
