// A frontier as text, as a table for a spreadsheet, and as a page.
#pragma once

#include "planning/frontier.hpp"

namespace moesim {

std::string frontier_text(const Frontier& frontier);
std::string frontier_csv(const Frontier& frontier);
std::string frontier_page(const Frontier& frontier);

// report.html, frontier.csv and frontier.json; and in points/, each point's scenario and launch
// commands, as C-P.json and C-P.txt for point P of curve C. Those of an earlier frontier are
// removed.
void save_frontier(const Frontier& frontier, const Path& folder);

namespace detail {
// Those three, and what is in points/ under such names already.
std::vector<Path> frontier_files(const Path& folder);
}  // namespace detail

}  // namespace moesim
