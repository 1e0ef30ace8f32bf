#include "models/huggingface/module_patterns.hpp"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <cctype>

namespace moesim::detail {
namespace {

// A backtracking matcher takes years over a pattern such as (.*)*(.*)*x.
#ifdef __GLIBCXX__
constexpr auto kWithoutBacktracking = std::regex::ECMAScript | std::regex_constants::__polynomial;
#else
constexpr auto kWithoutBacktracking = std::regex::ECMAScript;
#endif

constexpr std::size_t kLongestExpression = 1000;
constexpr std::size_t kMostTries = 200000;  // some seconds of matching

// The runs of word characters before a pattern's first group or class, unless it has alternatives
// outside them.
std::vector<std::string> required_literals(std::string_view pattern, bool expression) {
  const std::size_t plain = std::min(pattern.find_first_of("([{"), pattern.size());
  int depth = 0;
  for (const char letter : pattern) {
    depth += (letter == '(') - (letter == ')');
    if (letter == '|' && depth <= 0) return {};
  }
  std::vector<std::string> runs(1);
  for (std::size_t i = 0; i < plain; ++i) {
    const bool optional = expression && pattern.find_first_of("*?{", i + 1) == i + 1;
    if ((std::isalnum(static_cast<unsigned char>(pattern[i])) != 0 || pattern[i] == '_') &&
        !optional) {
      runs.back() += pattern[i];
      continue;
    }
    if (pattern[i] == '\\') ++i;
    if (!runs.back().empty()) runs.emplace_back();
  }
  return runs;
}

}  // namespace

void ModulePatterns::add(const std::string& pattern, const HubConfig& settings,
                         std::string_view key) {
  const std::size_t number = size_++;
  if (!pattern.starts_with("re:")) {
    const std::string name =
        pattern.ends_with('.') ? pattern.substr(0, pattern.size() - 1) : pattern;
    if (name.find_first_of("*?[") == std::string::npos) {
      names_.try_emplace(name, number);
    } else {
      wild_.push_back({number, required_literals(name, false), "*." + name + ".*"});
    }
    return;
  }
  const std::string text = pattern.substr(3);
  try {
    if (text.size() > kLongestExpression) throw std::regex_error(std::regex_constants::error_space);
    wild_.push_back(
        {number, required_literals(text, true), "", std::regex(text, kWithoutBacktracking)});
  } catch (const std::regex_error&) {
    settings.refuse(key, fmt::format("the pattern \"{:.80}\"", pattern));
  }
  expressions_in_ = settings;
  expressions_key_ = key;
}

std::optional<std::size_t> ModulePatterns::first_match(const std::string& module) const {
  const std::string dotted = "." + module + ".";
  std::size_t first = size_;
  for (std::size_t from = 0; from + 1 < dotted.size(); from = dotted.find('.', from + 1)) {
    for (auto to = dotted.find('.', from + 1); to != dotted.npos; to = dotted.find('.', to + 1)) {
      const auto found = names_.find(dotted.substr(from + 1, to - from - 1));
      if (found != names_.end()) first = std::min(first, found->second);
    }
  }
  const auto occurs = [&](const std::string& text) { return module.find(text) != module.npos; };
  for (const Wild& wild : wild_) {
    if (wild.number > first) break;
    if (!std::ranges::all_of(wild.literals, occurs)) continue;
    if (wild.expression && ++tries_ > kMostTries && expressions_in_) {
      expressions_in_->fail(expressions_key_, "has too many regular expressions; list plain names");
    }
    if (wild.expression
            ? std::regex_search(module, *wild.expression, std::regex_constants::match_continuous)
            : fnmatch(wild.glob.c_str(), dotted.c_str(), 0) == 0) {
      return wild.number;
    }
  }
  return first < size_ ? std::optional(first) : std::nullopt;
}

}  // namespace moesim::detail
