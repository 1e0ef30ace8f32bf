// `moesim sweep`: runs every point of a grid that a folder lacks, and collects the results.
#pragma once

#include "core/parallel.hpp"
#include "planning/sweep/grid.hpp"
#include "planning/sweep/point_store.hpp"

namespace moesim {

struct SweepResult {
  std::vector<VariedKeys> varied;
  std::vector<SweepPoint> points;
  int reused = 0;  // found in the folder

  int count(PointState state) const;
};

struct SweepWatcher {
  Progress progress = [](double /*share*/) {};
  std::function<bool()> stopped = [] { return false; };
  std::function<void(const std::string&)> tell = [](const std::string& /*news*/) {};
};

// A grid, and what a folder holds of it.
class GridSweep {
 public:
  // Failures of earlier runs are forgotten, so that they are tried again. Throws InputError if no
  // point is a valid scenario.
  GridSweep(SweepGrid grid, const Path& folder);

  const SweepGrid& grid() const { return grid_; }
  const Path& folder() const { return store_.folder(); }
  // The same for the same points in the same folder.
  std::string identity() const;
  // The points still to run; one of each, where several are the same scenario.
  std::vector<std::size_t> unfinished() const;

  // On all cores.
  void run_here(const SweepWatcher& watcher);
  SweepResult collect();

 private:
  SweepGrid grid_;
  PointStore store_;
  SweepResult result_;
};

}  // namespace moesim
