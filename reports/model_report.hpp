#pragma once

#include <string>

#include "models/model.hpp"

namespace moesim {

// A model's shape and sizes, as `moesim inspect` prints them.
std::string model_text(const Model& model);
std::string model_json(Model model);

}  // namespace moesim
