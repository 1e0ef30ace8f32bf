#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "core/embedded.hpp"
#include "core/fields.hpp"

namespace moesim {

// Built-in JSON objects of one kind. Wherever one's name goes, so may a file's path, a whole
// object, or {"base": name or path, ...changes}.
class Catalog {
 public:
  // Reads a user's file, where that takes more than read_json.
  using Import = Json (*)(const Path&);
  // Prepares a base for its changes, where some of its keys do not hold once others have changed.
  using Revise = void (*)(Json& base, const Json& changes, const Place&);

  Catalog(std::string_view kind, std::span<const EmbeddedFile> entries, Import import = read_json,
          Revise revise = nullptr)
      : kind_(kind), entries_(entries), import_(import), revise_(revise) {}

  std::vector<std::string_view> names() const;
  bool contains(std::string_view name) const { return find(name) != nullptr; }

  // For Fields::object.
  Expand expander() const { return *this; }
  void operator()(Json& value, Place& place) const { expand(value, place, 0); }

  // `name` is a catalog name, or a path from the working folder.
  template <class T>
  T load(std::string_view name) const {
    T value{};
    read(name, [&](Fields& fields) { describe(fields, value); });
    return value;
  }

 private:
  const EmbeddedFile* find(std::string_view name) const;
  void read(std::string_view name, const Fields::Body& body) const;
  void expand(Json& value, Place& place, int depth) const;
  Json fetch(const std::string& name, Place& place) const;

  std::string_view kind_;
  std::span<const EmbeddedFile> entries_;
  Import import_;
  Revise revise_;
};

// Lays `changes` over `base`, object by object. A change inside what `base` only names becomes
// {"base": name, ...change}, and null removes a key.
void overlay(Json& base, const Json& changes);

}  // namespace moesim
