#pragma once

#include "core/catalog.hpp"

namespace moesim {

// What a serving engine adds to its large kernels.
struct EngineCosts {};

void describe(Fields& fields, EngineCosts& costs);

Catalog engine_costs_catalog();

}  // namespace moesim
