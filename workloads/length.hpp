#pragma once

#include <optional>
#include <vector>

#include "core/fields.hpp"
#include "core/random.hpp"

namespace moesim {

// Keeps a prompt and its reply together within an int.
constexpr int kMostTokens = 1'000'000'000;

// A random number of tokens, turns or seconds.
struct Length {
  enum class Kind { kFixed, kUniform, kLognormal, kNormal, kExponential, kChoice };

  Kind kind = Kind::kFixed;
  // The value; low and high; median and sigma; mean and deviation; the mean; or the choices.
  std::vector<double> parameters{1};
  std::vector<double> weights;  // one for each choice
  std::optional<double> min;
  std::optional<double> max;

  static Length fixed(double value) { return {Kind::kFixed, {value}}; }
  static Length uniform(double low, double high) { return {Kind::kUniform, {low, high}}; }

  double draw(Rng& rng) const;
  // At least 1. A uniform length gives each whole number of its range the same chance.
  int draw_count(Rng& rng) const;
};

void describe(Fields& fields, Length& length);

// An index, with a chance in proportion to its weight.
std::size_t pick_weighted(const std::vector<double>& weights, Rng& rng);

}  // namespace moesim
