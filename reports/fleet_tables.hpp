// A run's classes, tiers of KV, links and scaling, as tables and sentences for terminal and page.
#pragma once

#include "reports/html/page.hpp"
#include "sim/result.hpp"

namespace moesim::detail {

// Each has no rows if the result has nothing of its kind.
Table class_table(const Result& result);
Table kv_tier_table(const Result& result);
Table link_table(const Result& result);

// Such as "collectives of replica 0 (71%), KV loads of replica 1 (29%)".
std::string link_users_text(const LinkResult& link);
std::string goodput_text(const Goodput& goodput);
// Empty if every request was served at its first attempt, or failed in the server.
std::string clients_text(const RequestCounts& requests);
std::string scaling_text(const AutoscalingResult& scaling);
// Such as "owned", or "2 nodes owned and the rest by the hour".
std::string payment_text(const CostSettings& settings);

}  // namespace moesim::detail
