#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "core/files.hpp"
#include "sim/observer.hpp"
#include "sim/scenario/scenario.hpp"

namespace moesim {

struct TimeWindow {
  Duration from{};
  Duration to{};
};

// From "FROM,TO", in seconds.
TimeWindow parse_window(std::string_view text);

// A file for ui.perfetto.dev, in the Trace Event format: a track for each GPU and each link. It
// holds the steps and transfers that start in the window, or without one the first few steps.
class Timeline {
 public:
  Timeline(const Path& file, const Scenario& scenario, std::optional<TimeWindow> window);

  bool watches(Duration time) const;
  void add_step(const StepRecord& step);
  void add_flow(const Topology& topology, const Transfer& transfer, Duration start, Duration end);
  Warnings commit();

 private:
  struct Track {
    int group = 0;
    int id = 0;
  };
  enum class Resource { kGpu, kNvlink, kNetwork };
  struct Stage;

  void add_gpu(const Stage& stage, int position);
  Track gpu_track(const StepRecord& step, GpuId gpu, Resource resource);
  Track track(int group, std::string_view group_name, int order, const std::string& name);
  void slice(Track where, std::string_view name, Seconds start, Seconds end,
             std::string_view details = {});
  void event(std::string_view json);

  OutputFile file_;
  std::optional<TimeWindow> window_;
  int layers_;
  int moe_layers_;
  std::map<std::string, Track> tracks_;
  std::set<int> groups_;
  std::map<LinkId, std::vector<Duration>> flow_rows_;  // when each of a link's rows is next free
  std::int64_t events_ = 0;
  int steps_ = 0;
  Duration last_start_{};
};

}  // namespace moesim
