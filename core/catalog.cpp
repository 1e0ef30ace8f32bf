#include "core/catalog.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "core/error.hpp"

namespace moesim {

std::vector<std::string_view> Catalog::names() const {
  std::vector<std::string_view> found;
  for (const EmbeddedFile& entry : entries_) found.push_back(entry.name);
  return found;
}

const EmbeddedFile* Catalog::find(std::string_view name) const {
  for (const EmbeddedFile& entry : entries_) {
    if (entry.name == name) return &entry;
  }
  return nullptr;
}

void Catalog::read(std::string_view name, const Fields::Body& body) const {
  Json value = name;
  Place place{{}, std::string(kind_)};
  expand(value, place, 0);
  read_fields(value, place, body);
}

Json Catalog::fetch(const std::string& name, Place& place) const {
  if (const EmbeddedFile* entry = find(name)) return parse_json(entry->text, name);
  const Path file = place.resolve(name);
  std::error_code ignored;
  if (name.empty() || !std::filesystem::exists(file, ignored)) {
    place.fail(fmt::format("\"{}\" is neither a built-in {} nor a file ({}); {}", name, kind_,
                           file.string(), suggest(name, names())));
  }
  place = Place{file};
  return import_(file);
}

void Catalog::expand(Json& value, Place& place, int depth) const {
  constexpr int kMaxBases = 16;
  if (depth > kMaxBases) place.fail("its bases form a loop; remove one \"base\"");
  if (value.is_string()) value = fetch(value.get<std::string>(), place);
  if (!value.is_object() || !value.contains("base")) return;
  Json whole = value["base"];
  Place base_place = place.child("base");
  expand(whole, base_place, depth + 1);
  value.erase("base");
  if (revise_ != nullptr) revise_(whole, value, place);
  overlay(whole, value);
  value = std::move(whole);
}

void overlay(Json& base, const Json& changes) {
  if (!changes.is_object() || changes.contains("base")) {
    base = changes;
    return;
  }
  if (base.is_string()) base = Json{{"base", base}};
  if (!base.is_object()) base = Json::object();
  for (const auto& change : changes.items()) {
    if (change.value().is_null() && !base.contains("base")) {
      base.erase(change.key());
    } else {
      overlay(base[change.key()], change.value());
    }
  }
}

}  // namespace moesim
