#pragma once

#include <vector>

#include "calibration/validation/measured_run.hpp"

namespace moesim {

// What vLLM's or SGLang's benchmark, guidellm, aiperf or inference-perf wrote: one run, or several.
// `scenario` is the deployment that was measured. The file's load replaces its own, and so do the
// file's lengths unless the scenario has a trace or classes.
std::vector<MeasuredRun> read_bench_results(const Path& file, const Path& scenario,
                                            const std::vector<std::string>& settings = {});

// A scrape of Prometheus metrics counts as one.
bool is_bench_result(const Path& file);

namespace detail {

// As read_bench_results(), for what happened between the scrapes.
std::vector<MeasuredRun> read_scraped_runs(const std::vector<Path>& scrapes, const Path& scenario,
                                           const std::vector<std::string>& settings);

// Sets a scenario's workload to that of a result, or of the scrapes of one of `replicas` servers.
void take_measured_load(const std::vector<Path>& files, int replicas, Json& workload,
                        Warnings& warnings);

}  // namespace detail

}  // namespace moesim
