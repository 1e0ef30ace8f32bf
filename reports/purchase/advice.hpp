#pragma once

#include "planning/cheapest.hpp"
#include "planning/compare.hpp"
#include "reports/html/page.hpp"

namespace moesim {

// What to buy and why, in sentences that need no manual.
struct Advice {
  std::string verdict;
  Tone tone = Tone::kPlain;
  std::vector<std::string> reasons = {};
  std::vector<std::string> details = {};  // for engineers, after the first screen
};

Advice advise(const Comparison& comparison);
Advice advise(const Cheapest& cheapest);

// Such as "4 x hgx-h200 on ib-ndr".
std::string hardware_text(const Scenario& scenario);
// With the batch limit, the exchange, the KV dtype and the placement.
std::string full_layout_text(const Scenario& scenario);
std::string bottleneck_text(const Bottleneck& bottleneck);
std::string missed_text(const std::vector<SloCheck>& checks);
// The demand and the SLO, in plain words.
std::string task_text(const Demand& demand, const Slo& slo);

// These may be empty.
std::vector<std::string> flip_sentences(const Comparison& comparison);
std::vector<std::string> break_even_sentences(const Assessment& plan);

std::string search_sentence(const Cheapest& cheapest);
std::string plan_heading(const Assessment& plan);
std::string launch_heading(const Launch& launch);

}  // namespace moesim
