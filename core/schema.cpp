#include "core/schema.hpp"

#include <fmt/core.h>

#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "core/catalog.hpp"

namespace moesim {
namespace {

// Where each object was first seen, by its keys and their meanings.
using FirstPlaces = std::map<std::string, std::string>;

Json schema_number(double value) {
  return value == std::floor(value) && std::abs(value) < 0x1p53
             ? Json(static_cast<std::int64_t>(value))
             : Json(value);
}

Json bounded(std::string_view type, Range range) {
  return {{"type", {type}},
          {"minimum", schema_number(range.min)},
          {"maximum", schema_number(range.max)}};
}

// What `expand` makes of a value, or null if it looked for a file.
Json expanded(const Expand& expand, Json value) {
  Place place;
  try {
    expand(value, place);
  } catch (const InputError&) {
    return {};
  }
  return value;
}

// An item of one of its lists may be written as the item's first member alone, which may be an
// object with keys of its own.
void allow_short_items(Json& schema, const Expand& expand) {
  for (const auto& entry : schema["properties"].items()) {
    if (!entry.value().contains("items")) continue;
    Json bare;
    bare[entry.key()].push_back("?");
    const Json whole = expanded(expand, bare);
    if (!whole.contains(entry.key()) || !whole[entry.key()][0].is_object()) continue;
    Json& item = entry.value()["items"];
    item["type"].push_back("string");
    item.erase("additionalProperties");
  }
}

// Finds out, by trying them, which short forms an object has.
void allow_short_forms(Json& schema, const Expand& expand) {
  const Json name = "?";
  const Json base{{"base", name}};
  const Json whole = expanded(expand, name);
  if (whole.is_object()) {
    const std::string& key = whole.begin().key();
    Json meant = schema["properties"][key];
    schema["shortFor"] = key;
    schema["type"].push_back(meant["type"][0]);
    for (const char* word : {"minimum", "maximum"}) {
      if (meant.contains(word)) schema[word] = meant[word];
    }
    if (meant.contains("default")) schema["default"] = meant["default"];
    if (!meant.contains("enum")) meant.erase("default");  // it differs from place to place
    if (meant.contains("enum")) schema["examples"] = meant["enum"];
    if (const Json file{{key, "?.json"}}; expanded(expand, file) != file) {
      meant["anyOf"] = {{{"enum", meant["enum"]}}, {{"pattern", "[./]"}}};
      meant.erase("enum");
    }
    schema["properties"][key] = meant;
  } else {
    schema["type"].push_back("string");
  }
  if (const auto* catalog = expand.target<Catalog>()) schema["examples"] = catalog->names();
  if (expanded(expand, base) == base) return;
  schema["properties"]["base"] = {{"description", "A name or a file, which the other keys change"},
                                  {"type", {"string", "object"}}};
}

class Lister final : public Fields {
 public:
  static Json object_schema(const Body& body, const std::string& pointer, FirstPlaces& first,
                            bool with_defaults) {
    Lister lister(pointer, first, with_defaults);
    body(lister);
    Json schema{{"type", {"object"}}, {"additionalProperties", false}};
    if (!lister.required_.empty()) schema["needs"] = lister.required_;
    schema["properties"] = std::move(lister.properties_);
    return schema;
  }

  void number(Key key, double& value, Range range) override {
    add(key, bounded("number", range), schema_number(value));
  }
  void integer(Key key, std::int64_t& value, Range range) override {
    add(key, bounded("integer", range), value);
  }
  void flag(Key key, bool& value) override { add(key, {{"type", {"boolean"}}}, value); }
  void text(Key key, std::string& value) override {
    add(key, {{"type", {"string"}}}, value.empty() ? Json() : Json(value));
  }
  void path(Key key, Path& /*value*/) override {
    add(key, {{"type", {"string"}}, {"title", "file"}});
  }
  void numbers(Key key, std::vector<double>& /*values*/, Range range) override {
    add(key, {{"type", {"array"}}, {"items", bounded("number", range)}});
  }
  void texts(Key key, std::vector<std::string>& /*values*/) override {
    add(key, {{"type", {"array"}}, {"items", {{"type", {"string"}}}}});
  }

  void integer_or(Key key, int& value, Range range, std::string_view word, int meaning) override {
    Json schema = bounded("integer", range);
    schema["type"].push_back("string");
    schema["pattern"] = fmt::format("^{}$", word);
    add(key, schema, value == meaning ? Json(word) : Json(value));
  }

  void choose(Key key, std::size_t& index, std::span<const Label> labels) override {
    Json schema{{"type", {"string"}}};
    for (const Label& label : labels) {
      schema["enum"].push_back(label.name);
      schema["enumDescriptions"].push_back(label.help);
    }
    add(key, schema, labels[index].name);
  }

  void group(Key key, const Body& body, const Expand& expand) override {
    const std::string pointer = pointer_to(key);
    Json schema = object_schema(body, pointer, *first_, with_defaults_);
    if (expand) {
      allow_short_forms(schema, expand);
      allow_short_items(schema, expand);
    }
    const Json fallback = schema.value("default", Json());
    schema.erase("default");
    const auto [place, fresh] = first_->try_emplace(outline(schema["properties"]), pointer);
    add(key, fresh ? schema : Json{{"allOf", {{{"$ref", place->second}}}}}, fallback);
  }

  // What an item lacks may come from outside the list, so no defaults are given.
  std::size_t items(Key key, std::size_t held, const ItemBody& body) override {
    const auto first_item = [&](Fields& fields) { body(fields, 0); };
    add(key, {{"type", {"array"}},
              {"items", object_schema(first_item, pointer_to(key) + "/items", *first_, false)}});
    return held;
  }

  bool present(std::string_view name, bool held) override {
    held_.insert_or_assign(std::string(name), held);
    return true;
  }
  bool listing() const override { return true; }

 private:
  Lister(std::string pointer, FirstPlaces& first, bool with_defaults)
      : pointer_(std::move(pointer)), first_(&first), with_defaults_(with_defaults) {}

  static std::string outline(const Json& properties) {
    std::string text;
    for (const auto& entry : properties.items())
      text += entry.key() + entry.value().value("description", "");
    return text;
  }

  std::string pointer_to(Key key) const {
    return fmt::format("{}/properties/{}", pointer_, key.name);
  }

  // A default that depends on other keys is put in words, in the key's help.
  void add(Key key, const Json& rules, const Json& fallback = {}) {
    const std::string name(key.name);
    Json& schema = properties_[name] = {{"description", key.help}};
    const bool plain = with_defaults_ && !key.required && (!held_.contains(name) || held_[name]) &&
                       key.help.find("efault") == key.help.npos;
    const bool allowed = !fallback.is_number() || fallback >= rules.value("minimum", fallback);
    if (plain && allowed && !fallback.is_null()) schema["default"] = fallback;
    schema.update(rules);
    if (key.required) required_.push_back(name);
  }

  std::string pointer_;
  FirstPlaces* first_;
  bool with_defaults_;
  Json properties_ = Json::object();
  std::vector<std::string> required_;
  std::map<std::string, bool> held_;
};

// Null removes a key, or leaves its default.
void allow_null(Json& schema) {
  if (schema.contains("items")) allow_null(schema["items"]);
  if (!schema.contains("properties")) return;
  for (Json& property : schema["properties"]) {
    if (property.contains("type")) property["type"].push_back("null");
    if (property.contains("enum")) property["enum"].push_back(nullptr);
    allow_null(property);
  }
}

}  // namespace

Json fields_schema(const Fields::Body& body) {
  FirstPlaces first;
  Json schema{{"$schema", "http://json-schema.org/draft-07/schema#"}};
  schema.update(Lister::object_schema(body, "#", first, true));
  allow_null(schema);
  return schema;
}

}  // namespace moesim
