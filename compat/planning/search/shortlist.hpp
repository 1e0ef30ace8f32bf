// Deprecated: Entrant is now CandidateRecord, and Shortlist is CandidateQueue.
#pragma once

#include "planning/search/candidate_queue.hpp"

namespace moesim {

using Entrant [[deprecated("use find_cheapest() or best_layout()")]] = detail::CandidateRecord;
using Shortlist [[deprecated("use find_cheapest() or best_layout()")]] = detail::CandidateQueue;

}  // namespace moesim
