#include "core/error.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <numeric>

namespace moesim {
namespace {

// Levenshtein distance, ignoring case.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  const auto lower = [](unsigned char c) { return std::tolower(c); };
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t replace = diagonal + (lower(letter) == lower(b[j - 1]) ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replace, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

InputError::InputError(std::string_view place, std::string_view problem)
    : std::runtime_error(fmt::format("{}: {}", place, problem)) {}

void invariant_broken(const char* what) {
  throw std::logic_error(fmt::format("internal error: {}. Please report it with the input", what));
}

std::string suggest(std::string_view given, std::span<const std::string_view> known) {
  if (known.empty()) return "remove it";
  // A name that only lacks its unit ("rate" for "rate_per_s") counts as one slip away.
  const auto distance = [&](std::string_view name) {
    const bool stem = given.size() > 2 && (name.starts_with(given) || given.starts_with(name));
    return stem ? std::size_t{1} : edit_distance(given, name);
  };
  const std::string_view nearest = *std::min_element(
      known.begin(), known.end(), [&](auto a, auto b) { return distance(a) < distance(b); });
  if (distance(nearest) <= std::max<std::size_t>(2, given.size() / 3)) {
    return fmt::format("did you mean \"{}\"?", nearest);
  }
  return fmt::format("the nearest is \"{}\", of: {}", nearest, fmt::join(known, ", "));
}

}  // namespace moesim
