// The results of load generators, each put into the form that `vllm bench serve` saves.
#pragma once

#include <vector>

#include "core/json.hpp"

namespace moesim::detail {

// Whether a line marks a file of one of the tools.
bool marks_bench_result(std::string_view line);

// One for each run in the file. It may be vLLM's or SGLang's JSON, the block that they print,
// guidellm's report, aiperf's export, or a stage of inference-perf.
std::vector<Json> read_bench_runs(const Path& file);

}  // namespace moesim::detail
