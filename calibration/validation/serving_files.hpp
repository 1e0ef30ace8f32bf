#pragma once

#include "calibration/validation/engine_fit.hpp"

namespace moesim {

// Whether the first file is a table of serving runs, or a benchmark's result.
bool holds_serving_runs(const std::vector<Path>& files);

// A benchmark's result needs the `scenario` that it measured; a table has its own.
std::vector<MeasuredRun> read_serving_runs(const std::vector<Path>& files, const Path& scenario,
                                           const std::vector<std::string>& settings = {});

// Fits the runs of one engine, by default the commonest, and writes their profile (or that of
// `gpu`) with what they add to the evidence. One run is enough.
EngineFit correct_profile(std::vector<MeasuredRun> runs, std::string_view engine,
                          std::string_view gpu, const Path& out, Warnings& warnings,
                          const Progress& progress = {});

// One file for each release.
void save_engine_costs(const EngineFit& fit, const Path& folder);

}  // namespace moesim
