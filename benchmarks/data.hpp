#pragma once

#include <cstdlib>

#include "core/files.hpp"

namespace moesim {

// A file of the public data set, which is in $MOESIM_DATA or else in ../shared/data.
inline Path benchmark_data(std::string_view relative) {
  const char* folder = std::getenv("MOESIM_DATA");
  return (folder != nullptr ? Path(folder) : Path(MOESIM_SOURCE_DIR) / "../shared/data") / relative;
}

}  // namespace moesim
