// Reads an engine's flags by the templates that write them, in sim/catalog/.
#pragma once

#include <set>

#include "planning/import/flags.hpp"

namespace moesim::detail {

struct FlagMeanings {
  std::map<std::string, Flag, std::less<>> values;    // by placeholder, such as "tp"
  std::set<std::string, std::less<>> features;        // of engine_features.cpp
  std::map<std::string, Flag, std::less<>> switches;  // by feature, the flag that turned it on
  Flags unread;
  std::string last_release;  // that has all of these flags, if the newest does not
};

// Those of any release count.
FlagMeanings meanings_of(const Flags& given, Engine engine);

// The one that knows most of the flags.
Engine likeliest_engine(const Flags& flags);

// Whether a flag that is not simulated may change the speed, as far as its name tells.
bool may_affect_speed(const Flag& flag);

}  // namespace moesim::detail
