// The patterns by which quantisation settings pick a checkpoint's modules.
#pragma once

#include <cstddef>
#include <optional>
#include <regex>
#include <string>
#include <unordered_map>
#include <vector>

#include "models/huggingface/config.hpp"

namespace moesim::detail {

// A pattern is "re:" and a regular expression that matches the start of a module's name, or else a
// name or glob that matches whole parts of it, between dots. Lists can have a pattern for every
// expert of every layer, so most are ruled out without being tried.
class ModulePatterns {
 public:
  // Errors name `key` of `settings`.
  void add(const std::string& pattern, const HubConfig& settings, std::string_view key);
  // The earliest pattern that matches, counting from 0.
  std::optional<std::size_t> first_match(const std::string& module) const;

 private:
  struct Wild {
    std::size_t number = 0;
    std::vector<std::string> literals;  // that any match contains
    std::string glob;
    std::optional<std::regex> expression;
  };

  std::size_t size_ = 0;
  std::unordered_map<std::string, std::size_t> names_;
  std::vector<Wild> wild_;
  std::optional<HubConfig> expressions_in_;
  std::string expressions_key_;
  mutable std::size_t tries_ = 0;  // of regular expressions
};

}  // namespace moesim::detail
