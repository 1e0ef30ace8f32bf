#include "core/statistics.hpp"

#include <cmath>

#include "core/random.hpp"
#include "core/units.hpp"
#include "tests/support/files.hpp"

namespace moesim {
namespace {

TEST(Statistics, MatchTheirDefinitions) {
  const std::vector<double> values{9, 2, 4, 4, 4, 5, 5, 7};  // mean 5, standard deviation 2
  EXPECT_DOUBLE_EQ(coefficient_of_variation(values), 0.4);
  EXPECT_DOUBLE_EQ(quantile(values, 0.5), 4.5);
  EXPECT_DOUBLE_EQ(quantile(values, 0.9), 7 + 0.3 * (9 - 7));  // at position 6.3
  EXPECT_EQ(quantile({}, 0.5), 0);
}

TEST(Statistics, QuantilesAreExactForFewValuesAndCloseForMany) {
  Distribution distribution;
  for (int value = 101; value >= 1; --value) distribution.add(value);
  EXPECT_EQ(distribution.summary().p95, 96);
  for (int value = 102; value <= 100'000; ++value) distribution.add(value);
  const Summary summary = distribution.summary();
  EXPECT_NEAR(summary.p95, 95'000, 95);
  EXPECT_DOUBLE_EQ(summary.mean, 50'000.5);
  EXPECT_EQ(summary.max, 100'000);
}

TEST(Statistics, AHistogramWeighsItsValuesAndKeepsZeros) {
  Histogram histogram;
  histogram.add(8, 4);
  histogram.add(0, 6);
  EXPECT_EQ(histogram.quantile(0.5), 0);
  EXPECT_EQ(histogram.quantile(0.7), 8);
  EXPECT_DOUBLE_EQ(histogram.mean(), 3.2);
}

TEST(RandomStreams, DependOnSeedNameAndIndexAlone) {
  const auto first = Seed{1}.stream("arrivals")();
  EXPECT_EQ(Seed{1}.stream("arrivals")(), first);
  EXPECT_NE(Seed{2}.stream("arrivals")(), first);
  EXPECT_NE(Seed{1}.stream("lengths")(), first);
  EXPECT_NE(Seed{1}.stream("arrivals", 1)(), first);
  EXPECT_EQ(Rng{0}(), 0xe220a8397b1dcdafU);  // SplitMix64's reference output
}

TEST(RandomStreams, HaveTheMomentsOfTheirDistributions) {
  constexpr int kDraws = 100'000;
  Rng rng{3};
  const auto expect_mean = [&](const auto& draw, double centre, double variance) {
    double sum = 0;
    for (int i = 0; i < kDraws; ++i) sum += draw();
    EXPECT_NEAR(sum / kDraws, centre, 4 * std::sqrt(variance / kDraws));
  };
  expect_mean([&] { return rng.uniform(); }, 0.5, 1.0 / 12);
  expect_mean([&] { return rng.below(6); }, 2.5, 35.0 / 12);
  expect_mean([&] { return rng.exponential(); }, 1, 1);
  expect_mean([&] { return rng.normal(); }, 0, 1);
  expect_mean([&] { return std::pow(rng.normal(), 2); }, 1, 2);
}

TEST(Units, TheClockRoundsWorkUp) {
  EXPECT_EQ(to_clock(gigabytes(1) / gb_per_s(10)).count(), 100'000'000);
  EXPECT_EQ(to_clock(microseconds(0.0001)).count(), 1);
}

}  // namespace
}  // namespace moesim
