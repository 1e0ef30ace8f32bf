#pragma once

#include <vector>

#include "calibration/validation/measured_run.hpp"

namespace moesim {

// What vLLM's or SGLang's benchmark, guidellm, aiperf or inference-perf wrote: one run, or several.
// `scenario` is the deployment that was measured. The file's load replaces its own, and so do the
// file's lengths unless the scenario has a trace or classes.
std::vector<MeasuredRun> read_bench_results(const Path& file, const Path& scenario,
                                            const std::vector<std::string>& settings = {});

bool is_bench_result(const Path& file);

}  // namespace moesim
