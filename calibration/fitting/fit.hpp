#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "calibration/importers/measurements.hpp"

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

struct FitResult {
  Profile profile;
  std::optional<Gpu> device;  // a device outside the catalog, which the profile's shares refer to
  std::vector<HeldOutError> families;
  std::vector<HeldOutError> entries;
  std::vector<PublishedComparison> published;
  std::map<std::string, int> unused_rows;
  Warnings warnings;
};

FitResult fit_profile(const Measurements& measurements, const FitRequest& request,
                      Warnings warnings = {});

// Writes the profile and, beside it at device_path, any device outside the catalog.
void save_fit(const FitResult& result, const Path& out);
Path device_path(const Path& profile);

std::vector<PublishedComparison> compare_with_published(const std::vector<KernelSample>& samples,
                                                        std::string_view gpu);

}  // namespace moesim
