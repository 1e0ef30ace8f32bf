// Fills in the limits of a pool as its engine release would, when left alone.
#pragma once

#include "sim/scenario/scenario.hpp"

namespace moesim::detail {

// The pool's tp, dp, ep and pp are set. What else it gives is kept.
void fill_engine_defaults(const Scenario& scenario, Pool& pool);
void fill_graph_limits(const Scenario& scenario, Pool& pool);

// As someone who knows the engine would set them, where the engine's own are wasteful: graphs that
// cover the batch, no more memory held back than is needed, and a prefill pool's budget not divided
// among its ranks. `given` is the pool before its defaults were filled in.
void tune_defaults(const Scenario& scenario, const Pool& given, Pool& pool);

int default_block_tokens(const Scenario& scenario);
// The built-in profile of the node's GPU, with the costs of the engine's release.
Profile release_profile(const Deployment& deployment, const Node& node);

// The pool's own profile, or else the release's with what the main pool's has learnt of the same
// nodes and of the user's runs. One that holds only such runs moves to the pool's GPU and engine.
Profile profile_in_use(const Scenario& scenario, const Pool& pool);

}  // namespace moesim::detail
