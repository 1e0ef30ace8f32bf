#pragma once

#include <chrono>
#include <compare>
#include <cstdint>

namespace moesim {

// Simulated time is whole nanoseconds; an instant is the Duration since the run began.
using Duration = std::chrono::nanoseconds;

// What an operator or a transfer costs, before a step's sum is rounded to the clock.
using Seconds = std::chrono::duration<double>;

constexpr Seconds microseconds(double value) { return Seconds{value * 1e-6}; }
constexpr Seconds milliseconds(double value) { return Seconds{value * 1e-3}; }
constexpr double in_us(Seconds time) { return time.count() * 1e6; }
constexpr double in_ms(Seconds time) { return time.count() * 1e3; }
constexpr double in_seconds(Seconds time) { return time.count(); }

// Rounds up, so that work never takes no time.
constexpr Duration to_clock(Seconds time) {
  constexpr double kJustUnderOne = 0.999;  // keeps 0.1 s at 100,000,000 ns despite binary rounding
  return Duration{static_cast<std::int64_t>(time.count() * 1e9 + kJustUnderOne)};
}

template <class Tag>
struct Quantity {
  double value = 0;

  constexpr Quantity() = default;
  constexpr explicit Quantity(double amount) : value(amount) {}

  constexpr Quantity& operator+=(Quantity other) { return *this = *this + other; }
  constexpr Quantity& operator-=(Quantity other) { return *this = *this - other; }
  friend constexpr Quantity operator+(Quantity a, Quantity b) {
    return Quantity{a.value + b.value};
  }
  friend constexpr Quantity operator-(Quantity a, Quantity b) {
    return Quantity{a.value - b.value};
  }
  friend constexpr Quantity operator*(Quantity a, double b) { return Quantity{a.value * b}; }
  friend constexpr Quantity operator*(double a, Quantity b) { return b * a; }
  friend constexpr Quantity operator/(Quantity a, double b) { return Quantity{a.value / b}; }
  friend constexpr double operator/(Quantity a, Quantity b) { return a.value / b.value; }
  friend constexpr bool operator==(Quantity a, Quantity b) { return a.value == b.value; }
  friend constexpr std::partial_ordering operator<=>(Quantity a, Quantity b) {
    return a.value <=> b.value;
  }
};

template <class Tag>
struct PerSecond;

using Bytes = Quantity<struct BytesTag>;
using Flops = Quantity<struct FlopsTag>;
using Bandwidth = Quantity<PerSecond<BytesTag>>;
using FlopRate = Quantity<PerSecond<FlopsTag>>;

template <class Tag>
constexpr Seconds operator/(Quantity<Tag> amount, Quantity<PerSecond<Tag>> rate) {
  return Seconds{amount.value / rate.value};
}

template <class Tag>
constexpr Quantity<Tag> operator*(Quantity<PerSecond<Tag>> rate, Seconds time) {
  return Quantity<Tag>{rate.value * time.count()};
}

constexpr Bytes gigabytes(double value) { return Bytes{value * 1e9}; }
constexpr Bytes mebibytes(double value) { return Bytes{value * 1024 * 1024}; }
constexpr Bandwidth gb_per_s(double value) { return Bandwidth{value * 1e9}; }
constexpr FlopRate tflops(double value) { return FlopRate{value * 1e12}; }
constexpr double in_gb(Bytes size) { return size.value / 1e9; }

template <class Integer>
constexpr Integer ceil_div(Integer amount, Integer unit) {
  return (amount + unit - 1) / unit;
}

}  // namespace moesim
