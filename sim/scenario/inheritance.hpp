// What a scenario must not inherit when a later file, --set or --vary changes it.
#pragma once

#include <string>
#include <vector>

#include "core/json.hpp"

namespace moesim::detail {

// Keys that a change names, as --set writes them: "deployment.engine".
using ChangedKeys = std::vector<std::string>;

ChangedKeys keys_changed_by(const Json& changes);

// `written` is a scenario with every default written out, and `document` is it after the changes.
// Removes from `document` each value that depends on a changed key and that equals what `written`
// would have had without it, so that it is worked out again.
void forget_derived_values(Json& document, const Json& written, const ChangedKeys& changed,
                           const Place& place);

// Lists under "carried_over" the values that were given for the GPU or the engine of `before`, if
// `after` has another. They are the user's own, so they are kept, and a run warns of them.
void note_carried_over(const Json& before, Json& after, const ChangedKeys& changed,
                       const Place& place);

// Makes a node the "base" of what is about to change its GPUs or price, so that the catalog can
// tell the old from the new.
void prepare_nodes(Json& document, const ChangedKeys& changed, bool new_file);

// Makes a whole model or GPU in `changes` replace the earlier one, and not merge with it.
void isolate_whole_parts(Json& changes);

}  // namespace moesim::detail
