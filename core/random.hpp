#pragma once

#include <cstdint>
#include <limits>
#include <string_view>

namespace moesim {

// The SplitMix64 finaliser (Steele, Lea and Flood, 2014).
constexpr std::uint64_t mix64(std::uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9U;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebU;
  return x ^ (x >> 31);
}

constexpr std::uint64_t kGoldenGamma = 0x9e3779b97f4a7c15U;

constexpr std::uint64_t hash_pair(std::uint64_t a, std::uint64_t b) {
  return mix64(mix64(a + kGoldenGamma) + b);
}

// A SplitMix64 stream: eight bytes, so that each request or token can afford one of its own.
// Shaped distributions come from Boost.Random, which unlike <random> is the same on every platform.
class Rng {
 public:
  using result_type = std::uint64_t;

  constexpr explicit Rng(std::uint64_t state) : state_(state) {}

  static constexpr result_type min() { return 0; }
  static constexpr result_type max() { return std::numeric_limits<result_type>::max(); }
  constexpr result_type operator()() { return mix64(state_ += kGoldenGamma); }

  // In (0, 1): never 0, so its logarithm is finite.
  constexpr double uniform() { return (static_cast<double>((*this)() >> 12) + 0.5) * 0x1p-52; }
  constexpr bool chance(double probability) { return uniform() < probability; }
  constexpr std::uint32_t below(std::uint32_t count) { return (((*this)() >> 32) * count) >> 32; }
  double normal();
  double exponential();

 private:
  std::uint64_t state_;
};

// Streams are named, so a change to routing leaves the arrivals as they were.
class Seed {
 public:
  constexpr explicit Seed(std::uint64_t value) : value_(value) {}

  constexpr Rng stream(std::string_view name, std::uint64_t index = 0) const {
    std::uint64_t state = hash_pair(value_, index);
    for (const char letter : name) state = hash_pair(state, static_cast<unsigned char>(letter));
    return Rng{state};
  }

 private:
  std::uint64_t value_;
};

}  // namespace moesim
