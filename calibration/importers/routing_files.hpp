#pragma once

#include <optional>
#include <vector>

#include "models/routing/recordings.hpp"

namespace moesim {

// Either files of counts, without their dense layers, or traces joined into one.
struct RoutingRecordings {
  std::vector<ExpertLoad> counts;
  std::optional<TokenTrace> trace;
};

// Whether any of the files is counts or a token trace, by its content.
bool holds_routing(const std::vector<Path>& files);

// The files must be of one kind and one model.
RoutingRecordings read_routing_files(const std::vector<Path>& files, Warnings& warnings);

}  // namespace moesim
