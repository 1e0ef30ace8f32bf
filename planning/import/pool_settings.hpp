// Turns what a server's flags mean into the keys of a scenario.
#pragma once

#include <nlohmann/json.hpp>

#include "core/json.hpp"
#include "models/model.hpp"
#include "planning/import/flag_meanings.hpp"
#include "planning/import/server.hpp"
#include "sim/scenario/deployment.hpp"

namespace moesim::detail {

// The like servers of one pool.
struct ImportedPool {
  Server server;
  FlagMeanings meanings;
  Phase phase = Phase::kBoth;

  bool has(std::string_view feature) const { return meanings.features.contains(feature); }
  // Empty if no flag gives it.
  std::string text(std::string_view placeholder) const;
  // The largest, if the flag gives a list. Throws InputError if it gives no number.
  std::optional<double> number(std::string_view placeholder) const;
};

// The keys that a prefill pool has of its own.
Json pool_keys(const ImportedPool& pool, const Model& model);
// The flags that were understood, but that pool_keys has no place for.
Flags flags_without_keys(const ImportedPool& pool, const Model& model);
// The keys that the pools share, as they are for this one.
Json deployment_keys(const ImportedPool& pool, const Model& model);
// Null unless the flags size a tier of KV in host memory.
Json offload_keys(const ImportedPool& pool, const Pool& layout, const Node& node);
// Null if the experts lie in order.
Json placement_keys(const ImportedPool& pool, const Model& model);

}  // namespace moesim::detail
