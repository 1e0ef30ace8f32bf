// Finds the catalog's model behind a name on the Hugging Face hub.
#pragma once

#include <optional>
#include <string>

#include "models/dtype.hpp"

namespace moesim::detail {

struct HubModel {
  std::string name;            // in the catalog
  std::optional<Dtype> dtype;  // that the hub's name states
};

// `name` is such as "Qwen/Qwen3-235B-A22B-FP8", or a path with one in it. Absent unless every word
// beyond the catalog's name is known to leave the shape as it is.
std::optional<HubModel> find_hub_model(std::string_view name);

}  // namespace moesim::detail
