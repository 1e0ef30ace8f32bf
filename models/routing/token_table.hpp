// Reads a token trace that is a table, with a row for each token in each layer.
#pragma once

#include "models/routing/recordings.hpp"

namespace moesim::detail {

// Whether it has the columns Layer ID and Activated Expert IDs.
bool is_token_table(const Path& file);

// Each Batch Number is a request, and a layer lists its tokens in order.
TokenTrace read_token_table(const Path& file);

}  // namespace moesim::detail
