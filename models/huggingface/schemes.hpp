// What quantisation settings say, whichever tool wrote them.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "models/huggingface/module_patterns.hpp"

namespace moesim::detail {

struct QuantisationScheme {
  // Gives nothing for a module that is left as it was. It is called only for modules that count, so
  // a router may have a format for which there is no rule.
  using Format = std::function<std::optional<WeightFormat>()>;

  // A module takes the format of its first pattern; failing that `experts`, if it is a routed
  // expert; and failing that `rest`. Either may be empty.
  ModulePatterns patterns;
  std::vector<Format> formats;
  Format experts;
  Format rest;

  bool head = false;       // whether that also goes for the output head
  bool embedding = false;  // and for the embedding
  bool mlx = false;        // which renames the experts
  std::optional<Dtype> kv;
  std::string_view targets_key;  // where patterns alone say what is quantised

  void add(const std::string& pattern, Format format, const HubConfig& settings,
           std::string_view key) {
    patterns.add(pattern, settings, key);
    formats.push_back(std::move(format));
  }
};

// Settings that are not understood are refused. The scheme refers to their JSON.
QuantisationScheme read_scheme(const HubConfig& settings);

}  // namespace moesim::detail
