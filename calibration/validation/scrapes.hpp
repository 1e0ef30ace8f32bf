// The Prometheus metrics of vLLM and SGLang. What their counters gain between two scrapes is a run.
#pragma once

#include <vector>

#include "core/error.hpp"
#include "core/json.hpp"

namespace moesim::detail {

bool is_scrape(const Path& file);

// One between each scrape and the next, in the form that `vllm bench serve` saves. Each also has
// "workload", a scenario's keys for the lengths; and "cached_share". The load is that of `replicas`
// servers like those that were scraped.
std::vector<Json> runs_between(const std::vector<Path>& files, int replicas, Warnings& warnings);

}  // namespace moesim::detail
