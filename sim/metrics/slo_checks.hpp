// Sets a run's figures against the scenario's limits.
#pragma once

#include "sim/result.hpp"

namespace moesim {

// With any limit set, unserved requests fail the SLO unless "rejected_share" allows them.
//
// A run with no length is judged in its steady window. One with a length is judged whole, but a
// limit that the same load misses once it has settled is missed.
SloResult check_slo(const Slo& slo, const Result& result);

// Whether the run is judged in its steady window alone, and the latencies that it is judged by.
bool judged_in_window(const Result& result);
const Latencies& judged_latencies(const Result& result);

// The limits on latency, drops and rejections, with the window's values.
std::vector<SloCheck> service_checks(const Slo& slo, const SteadyState& steady);

// Value / limit, or the inverse for a floor: above 1 the check is missed.
double slo_pressure(const SloCheck& check);
// Null if there are no checks.
const SloCheck* tightest_check(const SloResult& slo);

}  // namespace moesim
