#include "models/huggingface/config.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

namespace moesim {

HubConfig::HubConfig(const Json& object, Place place) : object_(&object), place_(std::move(place)) {
  if (!object.is_object()) place_.fail("must be an object in {braces}");
}

const Json* HubConfig::find(std::string_view key) const {
  const auto found = object_->find(std::string(key));
  if (found == object_->end() || found->is_null()) return nullptr;
  if (read_ != nullptr) read_->insert(&*found);
  return &*found;
}

std::vector<const Json*> HubConfig::values(std::string_view key) const {
  const Json* given = find(key);
  if (given == nullptr) return {};
  if (!given->is_array()) return {given};
  std::vector<const Json*> items;
  for (const Json& item : *given) {
    if (!item.is_array()) items.push_back(&item);
    for (std::size_t i = 0; item.is_array() && i < item.size(); ++i) items.push_back(&item[i]);
  }
  return items;
}

HubConfig HubConfig::child(std::string_view key) const {
  if (!has(key)) fail(key, "is missing; use the model's whole config.json");
  HubConfig inner(*find(key), place_.child(key));
  inner.read_ = read_;
  return inner;
}

HubConfig HubConfig::noting(std::set<const Json*>& read) const {
  HubConfig copy = *this;
  copy.read_ = &read;
  return copy;
}

std::vector<HubConfig> HubConfig::objects(std::string_view key) const {
  std::vector<HubConfig> found;
  for (const Json* value : values(key)) found.emplace_back(*value, place_.child(key));
  return found;
}

std::vector<std::string> HubConfig::keys() const {
  std::vector<std::string> found;
  for (const auto& entry : object_->items()) found.push_back(entry.key());
  return found;
}

std::string_view HubConfig::spelling(std::initializer_list<std::string_view> keys) const {
  const auto* found = std::ranges::find_if(keys, [&](std::string_view key) { return has(key); });
  return found == keys.end() ? *keys.begin() : *found;
}

bool HubConfig::is_object(std::string_view key) const { return has(key) && find(key)->is_object(); }

bool HubConfig::is_number(std::string_view key, int number) const {
  return has(key) && *find(key) == number;
}

bool HubConfig::says_something(std::string_view key) const {
  const Json* given = find(key);
  if (given != nullptr && given->is_string()) return !text(key).empty();
  return given != nullptr && !given->empty() && *given != false && *given != 0;
}

std::vector<HubConfig> HubConfig::children() const {
  std::vector<HubConfig> found;
  for (const auto& entry : object_->items()) found.push_back(child(entry.key()));
  return found;
}

std::vector<int> HubConfig::sizes(std::string_view key) const {
  std::vector<int> numbers;
  for (const Json* value : values(key)) {
    const double number = value->is_number() ? value->get<double>() : -1;
    if (number < 0 || number > 1e9 || number != std::floor(number)) {
      fail(key, "must be a whole number from 0 to 1000000000, without quotes");
    }
    numbers.push_back(static_cast<int>(number));
  }
  return numbers;
}

int HubConfig::size(std::string_view key) const {
  const std::vector<int> numbers = sizes(key);
  if (numbers.empty()) fail(key, "is missing; use the model's whole config.json");
  if (std::ranges::count(numbers, numbers[0]) != std::ssize(numbers)) {
    refuse(key, "a value that changes from layer to layer");
  }
  return numbers[0];
}

bool HubConfig::flag(std::string_view key, bool fallback) const {
  const Json* given = find(key);
  if (given == nullptr) return fallback;
  if (!given->is_boolean()) fail(key, "must be true or false");
  return *given;
}

std::vector<std::string> HubConfig::texts(std::string_view key) const {
  std::vector<std::string> found;
  for (const Json* value : values(key)) {
    if (!value->is_string()) fail(key, "must be text in quotes");
    found.push_back(*value);
  }
  return found;
}

std::string HubConfig::text(std::string_view key) const {
  const std::vector<std::string> found = texts(key);
  return found.empty() ? "" : found[0];
}

void HubConfig::fail(std::string_view key, std::string_view problem) const {
  place_.child(key).fail(problem);
}

void HubConfig::refuse(std::string_view key, std::string_view what) const {
  fail(key, fmt::format("moesim has no rule for {}. Describe the model in moesim's own format "
                        "(docs/models.md); `moesim inspect mixtral-8x7b --json` prints one to "
                        "start from, under \"model\"",
                        what));
}

}  // namespace moesim
