// What the advice of compare and plan has in common: costs, risks and limits in plain words, for a
// reader who knows neither the scenario's keys nor the engine's.
#pragma once

#include "reports/purchase/advice.hpp"

namespace moesim::detail {

std::string in_quotes(std::string_view name);
// Such as "4 x hgx-h200", or "2 x hgx-h200 + 3 x hgx-b200".
std::string nodes_text(const Scenario& scenario);
std::string peak_text(const Demand& demand);
// Such as "200 requests/s (180 to 230)".
std::string carried_text(const Demand& demand, const Assessment& plan);
// Such as "the wait for the first token (95% of requests) is 612 ms, where the limit is 500 ms".
std::string plain_missed_text(const std::vector<SloCheck>& checks);

// Such as "12% more", "the same" or "2.4 times as much".
std::string gap_text(double usd, double than_usd);
// Such as "at least 90%".
std::string chance_text(double at_least);
// Whether it differs from the TCO, by discounting, resale or growth.
bool counts_years(const PlanningSettings& planning);
// Such as "$4.2M over 5 years", in today's money if a rate is given.
std::string total_text(const CashFlow& flow, const Scenario& scenario);

// "It costs ...", and what growth adds.
std::vector<std::string> cost_sentences(const Assessment& plan);
// If the way beats the hardware that is advised: the verdict that says so.
std::string other_way_verdict(const CheapestWay& way, const std::string& rented,
                              const Assessment& hardware);
// What the other ways would cost, where they are dearer.
std::vector<std::string> dearer_way_sentences(const Assessment& plan);
std::string measurement_sentence(const Assessment& plan);

}  // namespace moesim::detail
