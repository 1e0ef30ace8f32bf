// Sorts the servers of a user's files into the pools of one deployment.
#pragma once

#include "planning/import/pool_settings.hpp"

namespace moesim::detail {

// The main pool, and then any prefill pool. `engine` is for configs that do not name theirs.
std::vector<ImportedPool> pools_among(const Servers& servers, std::optional<Engine> engine,
                                      Warnings& warnings);

// The flags that may affect its speed and are not simulated, as the user would write them.
std::vector<std::string> unsimulated_flags(const ImportedPool& pool, const Model& model);

}  // namespace moesim::detail
