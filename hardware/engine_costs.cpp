#include "hardware/engine_costs.hpp"

namespace moesim {

std::span<const EmbeddedFile> builtin_engine_costs();

void describe(Fields& /*fields*/, EngineCosts& /*costs*/) {}

Catalog engine_costs_catalog() { return {"engine cost", builtin_engine_costs()}; }

}  // namespace moesim
