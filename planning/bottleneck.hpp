// Names the limit and the resource that stop a deployment from carrying more load.
#pragma once

#include "planning/trials.hpp"

namespace moesim {

// What stops a deployment from carrying more.
struct Bottleneck {
  std::string limit;     // the key of the SLO that gives way first, or "overloaded"
  std::string resource;  // "kv_memory", "batch_limit", "prefill_pool", "expert_capacity", "memory",
                         // "nvlink", "fabric", "pcie" or a part of a step
  std::string evidence;
};

// From a trial at or just beyond the highest load.
Bottleneck find_bottleneck(const Trial& trial);

namespace detail {
// Whether the main pool ran out of KV memory or of places in its batches.
bool decode_pool_is_full(const Result& result);
}  // namespace detail

void describe(Fields& fields, Bottleneck& bottleneck);

}  // namespace moesim
