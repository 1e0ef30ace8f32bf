#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/schema.hpp"

namespace moesim {
namespace {

// From "#/properties/cluster/properties/node" to "cluster.node".
std::string key_path(std::string_view pointer) {
  std::string path;
  bool named = false;
  for (const Path& part : Path(pointer)) {
    if (named) path += (path.empty() ? "" : ".") + part.string();
    if (!named && part == "items") path += "[]";
    named = !named && part == "properties";
  }
  return path;
}

std::string range_words(const Json& schema) {
  constexpr double kUnbounded = 1e9;
  const double least = schema["minimum"];
  const double most = schema["maximum"];
  if (most < kUnbounded) return fmt::format(", {} to {}", least, most);
  if (least < 0) return "";
  return least == kPositive.min ? " over 0" : fmt::format(", from {}", least);
}

std::string value_words(const Json& schema) {
  if (schema.contains("allOf"))
    return fmt::format("as `{}`", key_path(schema["allOf"][0]["$ref"].get<std::string>()));
  const Json& type = schema["type"][0];
  if (schema.contains("enumDescriptions")) return "one of these";
  if (schema.contains("shortFor"))
    return fmt::format("object, or its `{}` alone", schema["shortFor"].get<std::string>());
  if (type == "object") return schema.contains("examples") ? "name, file or object" : "object";
  if (type == "array")
    return fmt::format("list of {}s", schema["items"]["type"][0].get<std::string>());
  if (type == "boolean") return "true or false";
  if (type == "string") return schema.value("title", "text");
  return type.get<std::string>() + range_words(schema);
}

std::string meaning_words(const Json& schema) {
  std::string text = schema["description"];
  if (schema.contains("enumDescriptions")) {
    const Json& names = schema.contains("enum") ? schema["enum"] : schema["anyOf"][0]["enum"];
    for (std::size_t i = 0; i < schema["enumDescriptions"].size(); ++i) {
      const std::string help = schema["enumDescriptions"][i];
      text +=
          fmt::format("<br>`{}`{}{}", names[i].get<std::string>(), help.empty() ? "" : ": ", help);
    }
  }
  std::string cell;
  for (const char letter : text) cell += letter == '|' ? "\\|" : std::string(1, letter);
  return cell;
}

const Json& members_of(const Json& schema) {
  return schema.contains("items") ? schema["items"] : schema;
}

// With `deep`, also the keys of the objects inside.
std::string key_rows(const Json& object, const std::string& prefix, bool with_values, bool deep) {
  std::string text;
  const Json needs = object.value("needs", Json::array());
  for (const auto& entry : object["properties"].items()) {
    const Json& schema = entry.value();
    if (entry.key() == "base" && deep) continue;
    const std::string name = prefix + entry.key();
    if (with_values) {
      const bool needed = std::count(needs.begin(), needs.end(), entry.key()) > 0;
      const std::string fallback = needed ? "required"
                                   : schema.contains("default")
                                       ? "`" + schema["default"].dump() + "`"
                                       : "";
      text += fmt::format("| `{}` | {} | {} | {} |\n", name, value_words(schema), fallback,
                          meaning_words(schema));
    } else {
      text += fmt::format("| `{}` | {}{} |\n", name, meaning_words(schema),
                          schema.contains("allOf") ? ". Keys " + value_words(schema) : "");
    }
    if (deep && members_of(schema).contains("properties")) {
      text += key_rows(members_of(schema), name + (schema.contains("items") ? "[]." : "."),
                       with_values, true);
    }
  }
  return text;
}

}  // namespace

std::string reference_tables(const Json& schema, bool with_values) {
  const std::string header = with_values
                                 ? "| Key | Value | Default | Meaning |\n|---|---|---|---|\n"
                                 : "| Key | Meaning |\n|---|---|\n";
  std::string text = "## Top level\n\n" + header + key_rows(schema, "", with_values, false);
  for (const auto& entry : schema["properties"].items()) {
    const Json& object = members_of(entry.value());
    if (object.contains("properties"))
      text += fmt::format("\n## {}\n\n{}{}", entry.key(), header,
                          key_rows(object, "", with_values, true));
  }
  return text;
}

}  // namespace moesim
