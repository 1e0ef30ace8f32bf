// The grid of scenarios that a sweep's --vary options describe.
#pragma once

#include <string>
#include <vector>

#include "sim/scenario/scenario.hpp"

namespace moesim {

// One dimension of a grid: keys that take each value in turn, together.
struct VariedKeys {
  std::string name;  // the keys, joined by commas
  std::vector<std::string> values;

  std::vector<std::string> keys() const;
};

// Every combination of some changes to a scenario. The last key changes fastest.
struct SweepGrid {
  Path source;           // the scenario's file, which its paths start from
  std::string document;  // what it held when the sweep began, as JSON
  std::vector<VariedKeys> varied;

  std::size_t size() const;
  // One for each of `varied`.
  std::vector<std::string> values_at(std::size_t point) const;
  // Resolved. Throws InputError if this combination cannot run.
  Scenario scenario_at(std::size_t point) const;
};

void describe(Fields& fields, SweepGrid& grid);

// Each of `variations` is "key.path=a,b,c". A comma inside brackets, braces or quotes is part of
// its value.
SweepGrid make_grid(const Path& scenario, const std::vector<std::string>& settings,
                    const std::vector<std::string>& variations);

}  // namespace moesim
