#pragma once

#include <vector>

#include "calibration/validation/measured_run.hpp"

namespace moesim {

// A table with one benchmark run in each row; docs/accuracy.md lists the columns. `settings`
// ("key.path=value") change every row's scenario. A bad row is kept, with its error.
std::vector<MeasuredRun> read_serving_table(const Path& file,
                                            const std::vector<std::string>& settings = {});

bool is_serving_table(const Path& file);

}  // namespace moesim
