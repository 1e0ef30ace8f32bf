#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "calibration/importers/measurements.hpp"
#include "sim/scenario/scenario.hpp"

namespace moesim {

// Empty texts are worked out from the measurements.
struct FitRequest {
  std::string name;
  std::string gpu;
  std::string twin;  // a GPU whose kernel rows count as this one's
  std::string engine;
  std::string backend;  // only rows whose backend starts with this
  std::string base;     // a profile that gives whatever was not measured
  std::string node;
  std::string fabric;
  bool own_kernels = false;  // those of moesim-calibrate replace a built-in profile's
  std::optional<Scenario> scenario =
      {};  // resolved; it gives the hardware and engine that are not named
};

// The error on held-out measurements, of one profile entry or of a whole family.
struct HeldOutError {
  std::string name;
  int points = 0;
  double median = 0;
  double p90 = 0;
  bool whole_shapes = true;
  std::vector<double> errors;  // of each point
};

// One of the user's MoE layers against the fastest published row of each of its sizes.
struct PublishedComparison {
  std::string shape;
  int points = 0;
  double median_ratio = 0;  // the user's time / the published time
  double worst_ratio = 0;
  int worst_tokens = 0;
};

constexpr double kPublishedTarget = 1.25;

// One measurement of a node beside a healthy node's.
struct NodeFigure {
  std::string name;
  double measured = 0;
  double healthy = 0;
  std::string scale_name;  // in kNodeScales
  double scale = 1;        // 1 while a healthy node may differ so much
};

struct NodeHealth {
  NodeScales scales;
  std::vector<NodeFigure> figures;
  Warnings faults;
};

// A figure of a scenario's result, under the built-in profile and under the new one.
struct FigureChange {
  std::string name;
  double before = 0;
  double after = 0;
};

struct ScenarioEffect {
  std::string scenario;
  std::vector<FigureChange> figures;
};

struct FitResult {
  Profile profile;
  std::optional<Gpu> device;  // a device outside the catalog, which the profile's shares refer to
  std::vector<HeldOutError> families;
  std::vector<HeldOutError> entries;
  std::vector<PublishedComparison> published;
  std::map<std::string, int> unused_rows;
  Warnings warnings;
  std::optional<NodeHealth> node = {};  // if a node of a GPU with a built-in profile was measured
  std::optional<ScenarioEffect> effect = {};
};

FitResult fit_profile(const Measurements& measurements, const FitRequest& request,
                      Warnings warnings = {});

// Writes the profile and, beside it at device_path, any device outside the catalog.
void save_fit(const FitResult& result, const Path& out);
Path device_path(const Path& profile);

std::vector<PublishedComparison> compare_with_published(const std::vector<KernelSample>& samples,
                                                        std::string_view gpu);

}  // namespace moesim
