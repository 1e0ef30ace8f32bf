// Reads the shape and the quantisation of a model from its Hugging Face config.
#pragma once

#include <initializer_list>
#include <optional>
#include <set>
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
  // The objects of a list, or the one object; none if the key is absent.
  std::vector<HubConfig> objects(std::string_view key) const;
  std::vector<std::string> keys() const;
  // The first of these spellings that it has, or else the first.
  std::string_view spelling(std::initializer_list<std::string_view> keys) const;

  bool is_object(std::string_view key) const;
  bool is_number(std::string_view key, int number) const;
  // Whether the value is anything but null, false, 0 or empty.
  bool says_something(std::string_view key) const;

  // A list with the same number for every layer counts as that number.
  int size(std::string_view key) const;
  int size(std::string_view key, int fallback) const { return has(key) ? size(key) : fallback; }
  bool flag(std::string_view key, bool fallback = false) const;
  std::string text(std::string_view key) const;
  std::vector<int> sizes(std::string_view key) const;
  std::vector<std::string> texts(std::string_view key) const;

  // A copy that, with its children, adds each value that it is asked for to `read`.
  HubConfig noting(std::set<const Json*>& read) const;

  [[noreturn]] void fail(std::string_view key, std::string_view problem) const;
  // For what is valid in the family but has no rule here.
  [[noreturn]] void refuse(std::string_view key, std::string_view what) const;

 private:
  const Json* find(std::string_view key) const;
  std::vector<const Json*> values(std::string_view key) const;

  const Json* object_;
  Place place_;
  std::set<const Json*>* read_ = nullptr;
};

// The shape of a language model, by the rules of the family that its config names.
Model read_shape(const HubConfig& config);

// How a checkpoint with these quantisation settings stores `model`, which is valid, and whose
// precision is that of whatever they leave out.
Precision read_quantisation(const HubConfig& settings, const Model& model);

}  // namespace moesim
