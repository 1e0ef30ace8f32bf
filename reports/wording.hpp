#pragma once

#include <string>

#include "sim/result.hpp"

namespace moesim {

// How figures are put to people, the same in a terminal and on a page.

// Three significant digits, or a whole number with commas.
std::string figure(double value);
std::string percent(double share);
std::string dollars(double usd);  // such as $0.42, $31,400 or $2.41M
std::string time_text(double ms);

// Such as "tp 8, ep 8 x 2 replicas, vllm, fp8".
std::string deployment_text(const Scenario& scenario);
// Such as "ttft_p95_ms 612 > 500".
std::string check_text(const SloCheck& check);
// The verdict, and how far it can be trusted, on one line.
std::string verdict_text(const Result& result);
// Such as "the daily peak of 108 requests/s"; empty for a closed loop.
std::string offered_text(const SteadyState& steady);
// The steady window and its tail latencies; empty if the load never settled.
std::string steady_text(const Result& result);
std::string finding_text(const Finding& finding);

}  // namespace moesim
