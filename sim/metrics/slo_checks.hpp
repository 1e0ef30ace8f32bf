#pragma once

#include "sim/result.hpp"

namespace moesim {

// With any limit set, unserved requests fail the SLO unless "rejected_share" allows them.
SloResult check_slo(const Slo& slo, const Result& result);

// Value / limit, or the inverse for a floor: above 1 the check is missed.
double slo_pressure(const SloCheck& check);
// Null if there are no checks.
const SloCheck* tightest_check(const SloResult& slo);

}  // namespace moesim
