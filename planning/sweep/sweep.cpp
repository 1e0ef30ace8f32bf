#include "planning/sweep/sweep.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace moesim {

int SweepResult::count(PointState state) const {
  return static_cast<int>(std::ranges::count(points, state, &SweepPoint::state));
}

GridSweep::GridSweep(SweepGrid grid, const Path& folder)
    : grid_(std::move(grid)),
      store_(std::filesystem::weakly_canonical(std::filesystem::absolute(folder))),
      result_{grid_.varied, std::vector<SweepPoint>(grid_.size())} {
  for_each_index(grid_.size(), [&](std::size_t index) {
    SweepPoint& point = result_.points[index];
    point.values = grid_.values_at(index);
    try {
      point.fingerprint = store_.fingerprint(grid_.scenario_at(index));
    } catch (const InputError& error) {
      point.state = PointState::kFailed;
      point.error = error.what();
    }
  });
  if (result_.count(PointState::kMissing) == 0) throw InputError(result_.points[0].error);
  create_folder(store_.folder() / "points");
  for_each_index(grid_.size(), [&](std::size_t index) {
    SweepPoint& point = result_.points[index];
    if (point.state == PointState::kFailed) return;
    store_.forget_failure(point);
    store_.read(point);
  });
  result_.reused = result_.count(PointState::kDone);
}

std::string GridSweep::identity() const {
  std::string all = folder().string();
  for (const SweepPoint& point : result_.points) all += point.fingerprint;
  return fmt::format("{:016x}", std::hash<std::string>{}(all));
}

std::vector<std::size_t> GridSweep::unfinished() const {
  std::vector<std::size_t> indices;
  std::set<std::string_view> seen;
  for (std::size_t i = 0; i < result_.points.size(); ++i) {
    const SweepPoint& point = result_.points[i];
    if (point.state == PointState::kMissing && !store_.has_ended(point) &&
        seen.insert(point.fingerprint).second)
      indices.push_back(i);
  }
  return indices;
}

void GridSweep::run_here(const SweepWatcher& watcher) {
  const std::vector<std::size_t> indices = unfinished();
  for_each_index(
      indices.size(),
      [&](std::size_t i) {
        if (!watcher.stopped()) store_.run(grid_.scenario_at(indices[i]), watcher.stopped);
      },
      watcher.progress);
}

SweepResult GridSweep::collect() {
  for_each_index(result_.points.size(), [&](std::size_t index) {
    if (SweepPoint& point = result_.points[index]; point.state == PointState::kMissing)
      store_.read(point);
  });
  return result_;
}

}  // namespace moesim
