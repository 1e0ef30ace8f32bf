// Reads the shape and the quantisation of a model from its Hugging Face config.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "models/model.hpp"

namespace moesim {

// One object of a Hugging Face config. Unlike Fields it passes over unknown keys. Null is absent.
class HubConfig {
 public:
  HubConfig(const Json& object, Place place);

  bool has(std::string_view key) const { return find(key) != nullptr; }
  HubConfig child(std::string_view key) const;
  std::vector<HubConfig> children() const;

  // A list with the same number for every layer counts as that number.
  int size(std::string_view key) const;
  int size(std::string_view key, int fallback) const { return has(key) ? size(key) : fallback; }
  bool flag(std::string_view key, bool fallback = false) const;
  std::string text(std::string_view key) const;
  std::vector<int> sizes(std::string_view key) const;
  std::vector<std::string> texts(std::string_view key) const;

  [[noreturn]] void fail(std::string_view key, std::string_view problem) const;
  // For what is valid in the family but has no rule here.
  [[noreturn]] void refuse(std::string_view key, std::string_view what) const;

 private:
  const Json* find(std::string_view key) const;
  std::vector<const Json*> values(std::string_view key) const;

  const Json* object_;
  Place place_;
};

// The shape of a language model, by the rules of the family that its config names.
Model read_shape(const HubConfig& config);

// How a checkpoint with these quantisation settings stores `model`, whose precision is that of
// whatever they leave out.
Precision read_quantisation(const HubConfig& settings, const Model& model);

}  // namespace moesim
