#include "planning/import/flags.hpp"

#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <cctype>

#include "core/lines.hpp"
#include "sim/scenario/engine_release.hpp"

namespace moesim::detail {
namespace {

constexpr std::size_t kMostFlags = 10'000;  // YAML's aliases can multiply a small file without end
constexpr std::size_t kLongestName = 400;

void add_plain(std::string_view given, std::string value, Flags& flags) {
  std::string name = boost::to_lower_copy(
      std::string(given.substr(std::min(given.size(), given.find_first_not_of('-')))));
  std::ranges::replace(name, '_', '-');
  const std::string lower = boost::to_lower_copy(value);
  if (lower == "true" || lower == "false") value = lower;
  if (value == "None") value = "null";
  if (name.starts_with("no-") && value == "true") {
    name.erase(0, 3);
    value = "false";
  }
  flags.push_back({std::move(name), std::move(value)});
}

// The items of a list of maps or of lists are numbered.
void add_node(const std::string& name, const YAML::Node& node, Flags& flags) {
  if (flags.size() > kMostFlags || name.size() > kLongestName) return;
  const std::string prefix = name.empty() ? "" : name + ".";
  if (node.IsMap()) {
    for (const auto& each : node) add_node(prefix + each.first.Scalar(), each.second, flags);
  } else if (node.IsSequence()) {
    Words items;
    for (std::size_t i = 0; i < node.size(); ++i) {
      if (node[i].IsScalar())
        items.push_back(node[i].Scalar());
      else
        add_node(prefix + std::to_string(i), node[i], flags);
    }
    if (!items.empty()) add_plain(name, fmt::format("{}", fmt::join(items, ",")), flags);
  } else if (node.IsScalar()) {
    add_flag(name, node.Scalar(), flags);
  } else {
    add_plain(name, "null", flags);
  }
}

bool names_a_flag(std::string_view word) {
  const std::size_t letter = word.find_first_not_of('-');
  return letter > 0 && letter != std::string_view::npos &&
         std::isalpha(static_cast<unsigned char>(word[letter])) != 0;
}

}  // namespace

const Flag* find_flag(const Flags& flags, std::string_view name) {
  const auto found = std::ranges::find(flags.rbegin(), flags.rend(), name, &Flag::name);
  return found == flags.rend() ? nullptr : &*found;
}

void add_flag(std::string_view name, std::string_view value, Flags& flags) {
  if (value.starts_with('{') || value.starts_with('[')) {
    try {
      return add_node(std::string(name), YAML::Load(std::string(value)), flags);
    } catch (const YAML::Exception&) {
      return add_plain(name, std::string(value), flags);  // such as a chat template
    }
  }
  add_plain(name, std::string(value), flags);
}

// A word that could not be expanded is a value only where a flag still needs one.
Flags flags_of_words(const Words& words) {
  Flags flags;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    if (!names_a_flag(word)) {
      if (i == 0) add_plain("model", word, flags);
      continue;
    }
    if (const std::size_t sign = word.find('='); sign != std::string::npos) {
      add_flag(word.substr(0, sign), word.substr(sign + 1), flags);
      continue;
    }
    const bool is_switch = word.starts_with("--enable") || word.starts_with("--disable") ||
                           word.starts_with("--no-") || word.starts_with("--enforce");
    Words values;
    while (i + 1 < words.size() && !names_a_flag(words[i + 1])) {
      const std::string& value = words[++i];
      if (!value.starts_with('$') || (values.empty() && !is_switch)) values.push_back(value);
    }
    add_flag(word, values.empty() ? "true" : fmt::format("{}", fmt::join(values, ",")), flags);
  }
  return flags;
}

Flags flags_of_yaml(const std::string& text, const std::string& origin) {
  Flags flags;
  try {
    const YAML::Node document = YAML::Load(text);
    if (document.IsMap()) add_node("", document, flags);
  } catch (const YAML::Exception& error) {
    throw InputError(fmt::format("{}: line {}", origin, error.mark.line + 1),
                     fmt::format("is not YAML: {}; mend it", error.msg));
  }
  return flags;
}

Flags in_usual_spelling(Flags flags, Engine engine) {
  const Templates& aliases = engine_release(engine, "").aliases;
  for (auto& [name, value] : flags) {
    for (const auto& [alias, usual] : aliases) {
      if (name == alias || name.starts_with(alias + ".")) name.replace(0, alias.size(), usual);
    }
    const auto found = std::ranges::find(aliases, name + "=" + boost::to_lower_copy(value),
                                         &Templates::value_type::first);
    if (found != aliases.end()) value = found->second.substr(found->second.find('=') + 1);
  }
  return flags;
}

}  // namespace moesim::detail
