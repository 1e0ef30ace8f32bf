#pragma once

#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace moesim {

// Something that the user can put right: the message names the place and the fix. Exit status 2.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  InputError(std::string_view place, std::string_view problem);
};

// What the user should doubt about an answer, in whole sentences.
using Warnings = std::vector<std::string>;

[[noreturn]] void invariant_broken(const char* what);

// An invariant of moesim itself. It stays on in release builds.
inline void ensure(bool holds, const char* what) {
  if (!holds) invariant_broken(what);
}

// 'did you mean "x"?' if one of `known` is near `given`, and otherwise the list of them.
std::string suggest(std::string_view given, std::span<const std::string_view> known);

}  // namespace moesim
