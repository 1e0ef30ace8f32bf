#pragma once

#include "calibration/evidence/benchmark_advice.hpp"

namespace moesim::detail {

// The text is a shell script. It ends with the fit of the results, into `out`.
std::string benchmarks_text(const std::vector<Benchmark>& benchmarks, const Path& scenario,
                            const Path& out);
std::string benchmarks_json(std::vector<Benchmark> benchmarks, const Path& scenario,
                            const Path& out);

}  // namespace moesim::detail
