#include "planning/import/flag_meanings.hpp"

#include <algorithm>
#include <array>
#include <boost/algorithm/string/predicate.hpp>

#include "sim/scenario/engine_release.hpp"

namespace moesim::detail {
namespace {

struct FlagPattern {
  std::string feature;
  Flags flags;
};

bool is_placeholder(const Flag& flag) { return flag.value.starts_with('@'); }
bool is_fixed(const Flag& flag) {
  return !is_placeholder(flag) && flag.value.find('$') == std::string::npos;
}

// A <placeholder> becomes a word that neither a shell nor YAML takes for anything else.
Flags parse_template(std::string text, bool of_flags) {
  for (std::size_t at = text.find('<'); at != std::string::npos; at = text.find('<')) {
    text.replace(text.find('>', at), 1, "");
    text.replace(at, 1, "placeholder_");
  }
  Flags flags;
  for (const ShellCommand& command : read_shell_script(text).commands) {
    Words words = command.words;
    for (std::string& word : words) word.insert(0, of_flags ? "" : "--");
    words.erase(words.begin(), std::ranges::find_if(words, [](const std::string& word) {
                  return word.starts_with("--");
                }));
    std::ranges::move(flags_of_words(words), std::back_inserter(flags));
  }
  for (Flag& flag : flags) {
    if (flag.value.starts_with("placeholder_"))
      flag.value.replace(0, flag.value.find('_') + 1, "@");
  }
  return flags;
}

std::vector<FlagPattern> patterns_of(const EngineRelease& release) {
  std::vector<FlagPattern> patterns;
  for (const Templates* templates :
       {&release.flags, &release.environment, &release.config, &release.also_read}) {
    const bool of_flags = templates == &release.flags || templates == &release.also_read;
    for (const auto& [feature, text] : *templates) {
      if (text.starts_with("mpirun")) continue;  // its flags are not the engine's
      Flags flags = in_usual_spelling(parse_template(text, of_flags), release.engine);
      // A variable that only gives a size does not switch its feature on.
      const bool switches =
          templates != &release.environment || std::ranges::any_of(flags, is_fixed);
      if (!flags.empty()) patterns.push_back({switches ? feature : "always", std::move(flags)});
    }
  }
  return patterns;
}

// For each release, oldest first.
const std::vector<std::vector<FlagPattern>>& patterns_of(Engine engine) {
  static const auto all = [] {
    std::map<Engine, std::vector<std::vector<FlagPattern>>> made;
    for (const Choice<Engine>& each : kEngines) {
      for (const EngineRelease& release : engine_releases(each.value))
        made[each.value].push_back(patterns_of(release));
    }
    return made;
  }();
  return all.at(engine);
}

// The flag that says whether a feature is on: the first with a fixed value, or else the first.
const Flag& telling_flag(const FlagPattern& pattern) {
  const auto fixed = std::ranges::find_if(pattern.flags, is_fixed);
  return fixed == pattern.flags.end() ? pattern.flags.front() : *fixed;
}

bool agrees(const Flag& wanted, const Flag* given) {
  return given != nullptr && (!is_fixed(wanted) || boost::iequals(wanted.value, given->value));
}

int agreement(const FlagPattern& pattern, const Flags& flags) {
  int score = 0;
  for (const Flag& wanted : pattern.flags) {
    const Flag* given = find_flag(flags, wanted.name);
    if (given != nullptr && is_fixed(wanted)) score += agrees(wanted, given) ? 1 : -1;
  }
  return score;
}

// Features with one telling flag differ in another, as DeepEP's modes do. Returns the flags read.
std::set<std::string> read_by(const std::vector<FlagPattern>& patterns, const Flags& flags,
                              FlagMeanings& into) {
  std::set<std::string> read;
  for (const FlagPattern& pattern : patterns) {
    const Flag& telling = telling_flag(pattern);
    const auto better = [&](const FlagPattern& other) {
      const Flag& rival = telling_flag(other);
      return rival.name == telling.name && rival.value == telling.value &&
             agreement(other, flags) > agreement(pattern, flags);
    };
    const bool on =
        agrees(telling, find_flag(flags, telling.name)) && std::ranges::none_of(patterns, better);
    if (on) {
      into.features.insert(pattern.feature);
      into.switches.emplace(pattern.feature, *find_flag(flags, telling.name));
    }
    for (const Flag& wanted : pattern.flags) {
      const Flag* given = find_flag(flags, wanted.name);
      if (given == nullptr) continue;
      if (is_placeholder(wanted) && given->value != "null")
        into.values[wanted.value.substr(1)] = *given;
      const bool switched = given->value == "true" || given->value == "false";
      if (!is_fixed(wanted) || (on && agrees(wanted, given)) || (switched && &wanted == &telling))
        read.insert(wanted.name);
    }
  }
  return read;
}

// Python's argparse takes any start of a flag that is no other's, as in --mem-frac.
Flags unabbreviated(Flags flags, Engine engine) {
  constexpr std::size_t kShortest = 6;
  std::set<std::string> known;
  for (const std::vector<FlagPattern>& patterns : patterns_of(engine)) {
    for (const FlagPattern& pattern : patterns) {
      for (const Flag& flag : pattern.flags) known.insert(flag.name);
    }
  }
  for (Flag& flag : flags) {
    if (engine == Engine::kTrtllm || flag.name.size() < kShortest) continue;
    const auto completes = [&](const std::string& name) { return name.starts_with(flag.name); };
    const auto whole = std::ranges::find_if(known, completes);
    if (std::ranges::count_if(known, completes) == 1 && whole->find('.') == std::string::npos)
      flag.name = *whole;
  }
  return flags;
}

}  // namespace

FlagMeanings meanings_of(const Flags& given, Engine engine) {
  const Flags flags = unabbreviated(in_usual_spelling(given, engine), engine);
  FlagMeanings meanings;
  std::set<std::string> read;
  std::vector<std::size_t> counts;
  for (const std::vector<FlagPattern>& patterns : patterns_of(engine)) {
    const std::set<std::string> own = read_by(patterns, flags, meanings);
    read.insert(own.begin(), own.end());
    // A switch that is off says nothing of the release.
    counts.push_back(std::ranges::count_if(
        own, [&](const std::string& name) { return find_flag(flags, name)->value != "false"; }));
  }
  const auto most = std::max_element(counts.rbegin(), counts.rend());
  if (most != counts.rbegin())
    meanings.last_release = engine_releases(engine)[counts.rend() - most - 1].version;
  for (const Flag& flag : flags) {
    if (!read.contains(flag.name) && find_flag(flags, flag.name) == &flag)
      meanings.unread.push_back(flag);
  }
  return meanings;
}

Engine likeliest_engine(const Flags& flags) {
  return std::ranges::min(kEngines, {},
                          [&](const Choice<Engine>& each) {
                            return meanings_of(flags, each.value).unread.size();
                          })
      .value;
}

bool may_affect_speed(const Flag& flag) {
  // Words in the names of flags for addresses, logs, loading and the API.
  static constexpr auto kHarmless = std::to_array<std::string_view>(
      {"host",        "port",     "addr",   "address",    "log",     "logs",          "logging",
       "metrics",     "stats",    "parser", "template",   "key",     "ssl",           "trust",
       "revision",    "download", "load",   "loader",     "seed",    "watchdog",      "tool",
       "cors",        "allowed",  "allow",  "origins",    "uvicorn", "warmup",        "sleep",
       "name",        "dir",      "path",   "generation", "rank",    "oversubscribe", "connector",
       "transceiver", "m",        "n",      "backend"});
  if (flag.name.ends_with("-backend") || flag.name.starts_with("load-balance")) return true;
  if (flag.name == "tokenizer" || flag.name == "tokenizer-mode" || flag.name.ends_with("-timeout"))
    return false;
  const std::string words = "-" + flag.name.substr(0, flag.name.find('.')) + "-";
  return std::ranges::none_of(kHarmless, [&](std::string_view word) {
    return words.find("-" + std::string(word) + "-") != std::string::npos;
  });
}

}  // namespace moesim::detail
