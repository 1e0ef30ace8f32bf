// No attention: a layer that is only an FFN, as where two of Nemotron-H's FFN blocks are adjacent.
#include "models/attention/kind.hpp"

namespace moesim::detail {

const AttentionKind kNoAttention{"none", [](const Model&) { return std::string_view{}; },
                                 [](const Model&, int) { return AttentionLayer{}; }};

}  // namespace moesim::detail
