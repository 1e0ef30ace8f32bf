#include "models/routing/recordings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/json.hpp"

namespace moesim {
namespace {

bool is_filled_list(const Json& value) { return value.is_array() && !value.empty(); }

void add_step_counts(const Json& step, const Place& place, ExpertLoad& load) {
  if (!is_filled_list(step) || !is_filled_list(step[0])) {
    place.fail("must be a list of layers, each a list with a count for each expert");
  }
  if (load.empty()) load.resize(step.size());
  if (step.size() != load.size()) place.fail(fmt::format("must list {} layers", load.size()));
  const std::size_t experts = load[0].empty() ? step[0].size() : load[0].size();
  for (std::size_t layer = 0; layer < load.size(); ++layer) {
    if (!step[layer].is_array() || step[layer].size() != experts) {
      place.item(layer).fail(fmt::format("must list {} counts, as the first layer does", experts));
    }
    load[layer].resize(experts);
    for (std::size_t expert = 0; expert < experts; ++expert) {
      const Json& count = step[layer][expert];
      if (!count.is_number() || count < 0 || count > 1e18) {
        place.item(layer).item(expert).fail("must be a number from 0 to 1e18");
      }
      load[layer][expert] += count.get<double>();
    }
  }
}

}  // namespace

ExpertLoad read_counts(const Path& file) {
  const Place place{file, "logical_count"};
  if (file.extension() == ".pt") {
    throw InputError(file.string(), "is a PyTorch file; convert it with scripts/convert_counts.py");
  }
  const Json document = read_json(file);
  if (!document.contains("logical_count")) {
    place.fail("is missing; write {\"logical_count\": [[count of each expert] for each layer]}");
  }
  const Json& counts = document["logical_count"];
  ExpertLoad load;
  if (is_filled_list(counts) && is_filled_list(counts[0]) && counts[0][0].is_array()) {
    for (std::size_t i = 0; i < counts.size(); ++i) add_step_counts(counts[i], place.item(i), load);
  } else {
    add_step_counts(counts, place, load);
  }
  if (std::ranges::all_of(load, [](const auto& layer) { return std::ranges::max(layer) == 0; })) {
    place.fail("holds only zeros; record while the engine serves requests");
  }
  return load;
}

int experts_seen(const TokenTrace& trace) { return std::ranges::max(trace.experts) + 1; }

ExpertLoad count_choices(const TokenTrace& trace, int experts) {
  ensure(experts_seen(trace) <= experts, "a trace names an expert that the model lacks");
  ExpertLoad load(trace.layers, std::vector<double>(experts));
  for (std::size_t token = 0; token < trace.tokens(); ++token) {
    for (int layer = 0; layer < trace.layers; ++layer) {
      for (const std::uint16_t expert : trace.chosen(token, layer)) ++load[layer][expert];
    }
  }
  return load;
}

}  // namespace moesim
