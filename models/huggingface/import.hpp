// Lets a Hugging Face config stand wherever a model's description can.
#pragma once

#include "core/json.hpp"

namespace moesim {

// A model in moesim's own format, from a file in that format, a Hugging Face config or its folder.
Json import_model(const Path& path);

}  // namespace moesim
