// Fills in the parts of a result that come from the replicas' state at the end of a run.
#pragma once

#include "sim/execution/request_router.hpp"
#include "sim/result.hpp"

namespace moesim {

// Adds what the replicas and their experts can tell: use, memory, loads, counters and cost. The
// recorder has reported already.
void report_fleet(const World& world, RequestRouter& request_router, const Siting& siting,
                  Result& result);

// Of the reported replicas, were they that busy on average and gave that throughput.
Cost cost_at(const World& world, const Siting& siting, const Result& result, double busy_share,
             const Throughput& throughput);
// The same, with only that share of the GPUs that are rented by the hour held.
Cost cost_at(const World& world, const Siting& siting, const Result& result, double busy_share,
             const Throughput& throughput, double hourly_share);

}  // namespace moesim
