#include "workloads/length.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace moesim {
namespace {

using Kind = Length::Kind;

constexpr Range kLengthRange{0, kMostTokens};

void describe_mean(Fields& fields, Length& length) {
  fields.number(required("mean", "The mean"), length.parameters[0], kLengthRange);
}

void describe_normal(Fields& fields, Length& length) {
  describe_mean(fields, length);
  fields.number(required("std", "The standard deviation"), length.parameters[1], kLengthRange);
}

// mean = median * exp(sigma^2 / 2)
void describe_lognormal(Fields& fields, Length& length) {
  double& median = length.parameters[0];
  double& sigma = length.parameters[1];
  fields.number(required("sigma", "The standard deviation of the logarithm"), sigma, {0, 10});
  std::optional<double> mean;
  fields.number({"mean", "In place of the median"}, mean, kLengthRange);
  fields.check(mean.has_value() != fields.present("median", true), "median",
               "or mean must be given; write one of them");
  if (mean && fields.reading()) median = *mean / std::exp(sigma * sigma / 2);
  fields.number({"median", "Default: from the mean"}, median, kLengthRange);
}

void describe_choice(Fields& fields, Length& length) {
  fields.numbers({"choice", "One of these values"}, length.parameters, kLengthRange);
  if (fields.reading()) length.weights.assign(length.parameters.size(), 1);
  fields.numbers({"weights", "For each choice; equal by default"}, length.weights);
  fields.check(length.weights.size() == length.parameters.size(), "weights",
               "must have one number for each choice");
  fields.check(std::reduce(length.weights.begin(), length.weights.end()) > 0, "choice",
               "must have a value whose weight is over 0");
}

double draw_unclamped(const Length& length, Rng& rng) {
  const std::vector<double>& p = length.parameters;
  switch (length.kind) {
    case Kind::kUniform:
      return p[0] + (p[1] - p[0]) * rng.uniform();
    case Kind::kLognormal:
      return p[0] * std::exp(p[1] * rng.normal());
    case Kind::kNormal:
      return p[0] + p[1] * rng.normal();
    case Kind::kExponential:
      return p[0] * rng.exponential();
    case Kind::kChoice:
      return p[pick_weighted(length.weights, rng)];
    default:
      return p[0];
  }
}

double within_limits(const Length& length, double value) {
  return std::clamp(value, length.min.value_or(0), length.max.value_or(kMostTokens));
}

}  // namespace

std::size_t pick_weighted(const std::vector<double>& weights, Rng& rng) {
  double left = rng.uniform() * std::accumulate(weights.begin(), weights.end(), 0.0);
  std::size_t index = 0;
  while (index + 1 < weights.size() && left >= weights[index]) left -= weights[index++];
  return index;
}

double Length::draw(Rng& rng) const { return within_limits(*this, draw_unclamped(*this, rng)); }

int Length::draw_count(Rng& rng) const {
  const auto whole_uniform = [&] {
    const double low = std::round(parameters[0]);
    return low + std::floor((std::round(parameters[1]) - low + 1) * rng.uniform());
  };
  const double value = kind == Kind::kUniform ? within_limits(*this, whole_uniform()) : draw(rng);
  return std::max(1, static_cast<int>(std::lround(value)));
}

void describe(Fields& fields, Length& length) {
  if (fields.reading()) length = {};
  int forms = 0;
  const auto form = [&](std::string_view name, Kind kind, std::size_t parameters) {
    if (!fields.present(name, length.kind == kind)) return false;
    length.kind = kind;
    if (kind != Kind::kChoice) length.parameters.resize(parameters);
    ++forms;
    return true;
  };
  const auto group = [&](Key key, Kind kind, void (*body)(Fields&, Length&)) {
    if (form(key.name, kind, 2)) fields.group(key, [&](Fields& inner) { body(inner, length); });
  };
  if (form("fixed", Kind::kFixed, 1)) {
    fields.number({"fixed", "Always this; a bare number means the same"}, length.parameters[0],
                  kLengthRange);
  }
  if (form("uniform", Kind::kUniform, 2)) {
    fields.numbers({"uniform", "[low, high], both included"}, length.parameters, kLengthRange);
    fields.check(length.parameters.size() == 2 && length.parameters[0] <= length.parameters[1],
                 "uniform", "must be [low, high], with low at most high");
  }
  group({"lognormal", "Skewed, as real lengths are"}, Kind::kLognormal, describe_lognormal);
  group({"normal", "A bell curve"}, Kind::kNormal, describe_normal);
  group({"exponential", "Memoryless"}, Kind::kExponential, describe_mean);
  if (form("choice", Kind::kChoice, 0)) describe_choice(fields, length);
  fields.number({"min", "Lower draws are raised to this"}, length.min, kLengthRange);
  fields.number({"max", "Higher draws are cut to this"}, length.max, kLengthRange);
  fields.check(length.min.value_or(0) <= length.max.value_or(kMostTokens), "min",
               "must be at most max");
  if (fields.reading() && forms != 1) {
    fields.place().fail(
        "must be a number, or have just one of uniform, lognormal, normal, "
        "exponential and choice, as in {\"uniform\": [100, 400]}");
  }
}

}  // namespace moesim
