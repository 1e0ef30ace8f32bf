#include "planning/money.hpp"

#include <gmock/gmock.h>

#include "planning/decision.hpp"
#include "sim/scenario/scenario.hpp"

namespace moesim {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

// One node that costs $10 an hour idle ($87,600 over a year) and $14 busy (8 GPUs x 0.5 kW x $1).
Scenario round_scenario(const std::vector<std::string>& settings = {}) {
  return resolve(parse_scenario(R"({"model": "olmoe-1b-7b", "workload": {"rate_per_s": 10},
    "cluster": {"node": {"base": "hgx-h100", "price": 87600, "host_w": 0,
                         "gpu": {"base": "h100", "idle_w": 0, "busy_w": 500, "max_w": 750}}},
    "cost": {"life_years": 1, "pue": 1, "electricity_usd_per_kwh": 1, "weight_copies": 0,
             "colocation_usd_per_kw_month": 0, "operations_share_per_year": 0}})",
                                settings));
}

Assessment plan_carrying(std::string name, Bracket load,
                         const std::vector<std::string>& settings = {}) {
  const Scenario scenario = round_scenario(settings);
  return {.name = std::move(name),
          .scenario = scenario,
          .purchase = purchase_of(scenario),
          .meets_slo = true,
          .max_load = load};
}

const std::string kDouble = "cluster.node.price=175200";  // $24 an hour
constexpr Demand kTen{.mean = 10, .peak = 10};

TEST(Money, BreakEvenIsFixedCostOverWhatEachBusyHourSaves) {
  const Purchase purchase = purchase_of(round_scenario());
  // Renting takes 8 x $3 = $24 a busy hour, and the API 3.6 x (10 x $0.5 + 5 x $2) = $54.
  const PlanningSettings prices{.rent_usd_per_gpu_hour = 3,
                                .api_usd_per_million_input_tokens = 0.5,
                                .api_usd_per_million_output_tokens = 2};
  const BreakEven even = break_even(purchase, prices, {10'000, 5'000});
  EXPECT_NEAR(even.owned_usd_per_gpu_hour, 14.0 / 8, 1e-9);
  EXPECT_NEAR(even.owning_beats_renting.value_or(0), 10.0 / (24 - 4), 1e-9);
  EXPECT_NEAR(even.owning_beats_api.value_or(0), 10.0 / (54 - 4), 1e-9);
  EXPECT_NEAR(even.renting_beats_api.value_or(0), 24.0 / 54, 1e-9);

  // A rent below the electricity alone is never beaten, and what has no price is not guessed.
  const BreakEven cheap = break_even(purchase, {.rent_usd_per_gpu_hour = 0.25}, {});
  EXPECT_GT(cheap.owning_beats_renting, 1);
  EXPECT_FALSE(cheap.owning_beats_api);
}

TEST(Money, WholeNodesArePaidForAndPowerIsLimitedOnItsRating) {
  const Purchase purchase = purchase_of(round_scenario({"deployment.tp=1"}));
  EXPECT_EQ(purchase.cost().capex_usd, 87'600);
  const auto broken = broken_limits({.max_capex_usd = 87'600, .max_power_kw = 5}, purchase.cost());
  ASSERT_EQ(broken.size(), 1);
  EXPECT_EQ(broken[0].key, "max_power_kw");
  EXPECT_EQ(broken[0].value, 8 * 0.75);

  EXPECT_EQ(purchase.fabric_gb_per_s(), 0);
  EXPECT_EQ(
      purchase_of(round_scenario({"cluster.nodes=2", "cluster.fabric=ib-hdr"})).fabric_gb_per_s(),
      16 * 25);
}

TEST(Money, ReleasedNodesArePaidForOnlyInTheHoursThatNeedThem) {
  std::vector<std::string> settings{"cluster.nodes=2", "deployment.tp=8", "deployment.replicas=2",
                                    "cost.rent_usd_per_gpu_hour=2"};
  const Demand cycle{.mean = 10, .peak = 20};
  EXPECT_EQ(copies_paid_for(round_scenario(settings), cycle, 20), 1);
  settings.emplace_back("planning.release_idle_nodes=true");
  // Each node carries the mean, which the load is above for half of the day.
  EXPECT_EQ(copies_paid_for(round_scenario(settings), cycle, 20), 0.75);
}

TEST(Deciding, TheCheapestThatCarriesThePeakWinsNotTheFastest) {
  const Decision decision = decide(
      {plan_carrying("fast", {100, 90, 110}, {kDouble}), plan_carrying("cheap", {20, 15, 25})},
      kTen);
  EXPECT_EQ(decision.winner(), 1);

  const auto flip = [&](std::string_view input, std::string_view plan) {
    const auto found = std::ranges::find_if(
        decision.flips, [&](const Flip& each) { return each.input == input && each.plan == plan; });
    EXPECT_EQ(found == decision.flips.end() ? "" : found->winner, "fast") << input;
    return found == decision.flips.end() ? 0 : found->factor;
  };
  EXPECT_NEAR(flip("price", "cheap"), 2, 0.07);   // 10 f + 4 = 24
  EXPECT_NEAR(flip("price", "fast"), 0.5, 0.02);  // 20 f + 4 = 14
  EXPECT_NEAR(flip("traffic", ""), 2, 0.05);      // 10 f = 20
  EXPECT_EQ(decision.flips.size(), 3);
}

TEST(Deciding, ElectricityLifeAndSkewCanTurnIt) {
  // $14 an hour owned, against $16 rented.
  const std::vector plans{plan_carrying("own", {20, 15, 25}),
                          plan_carrying("rent", {20, 15, 25}, {"cost.rent_usd_per_gpu_hour=2"})};
  const Decision decision = decide(plans, kTen, {{2, {5, 20}}});
  EXPECT_EQ(decision.winner(), 0);
  std::map<std::string, double> factors;
  for (const Flip& flip : decision.flips) factors[flip.input] = flip.factor;
  EXPECT_NEAR(factors["electricity"], 1.5, 0.08);         // 10 + 4 f = 16
  EXPECT_NEAR(factors["service_life"], 10.0 / 12, 0.03);  // 10 / f + 4 = 16
  EXPECT_EQ(factors["routing_skew"], 2);
}

TEST(Deciding, ADifferenceInsideTheIntervalsIsTooCloseToCall) {
  const Assessment dear = plan_carrying("dear", {30, 25, 35}, {kDouble});
  const Decision unsure = decide({plan_carrying("cheap", {11, 9, 13}), dear}, kTen);
  EXPECT_EQ(unsure.favourite, 0);
  EXPECT_THAT(unsure.rivals, ElementsAre(1));
  EXPECT_FALSE(unsure.winner());
  EXPECT_FALSE(decide({plan_carrying("cheap", {9, 8, 11}), dear}, kTen).winner());

  // At the same price, the loads decide if they are apart.
  EXPECT_FALSE(
      decide({plan_carrying("a", {20, 15, 25}), plan_carrying("b", {24, 18, 30})}, kTen).winner());
  EXPECT_EQ(
      decide({plan_carrying("a", {20, 15, 25}), plan_carrying("b", {40, 30, 50})}, kTen).winner(),
      1);
  // The same hardware shares its error, so a lower price is a sure gain.
  EXPECT_EQ(
      decide({plan_carrying("a", {11, 9, 13}), plan_carrying("b", {11, 9, 13}, {kDouble})}, kTen)
          .winner(),
      0);
}

TEST(Deciding, CopiesCountOnlyIfNoPlanCarriesThePeak) {
  const Assessment small = plan_carrying("small", {6, 5.5, 6.5});
  EXPECT_EQ(
      decide({small, plan_carrying("large", {30, 25, 35}, {"cluster.node.price=876000"})}, kTen)
          .winner(),
      1);
  EXPECT_EQ(decide({small, plan_carrying("tiny", {3, 2.6, 3.2})}, kTen).winner(), 0);
  // With no demand: $14 for 6, against $24 for 30.
  EXPECT_EQ(decide({small, plan_carrying("large", {30, 25, 35}, {kDouble})}, {}).winner(), 1);
}

TEST(Deciding, ABudgetRulesOutAPlan) {
  const std::string budget = "planning.max_capex_usd=100000";
  const Assessment dear = plan_carrying("dear", {30, 25, 35}, {kDouble, budget});
  const Decision decision = decide(
      {dear, plan_carrying("rent", {30, 25, 35}, {"cost.rent_usd_per_gpu_hour=9", budget})}, kTen);
  EXPECT_EQ(decision.winner(), 1);
  EXPECT_THAT(decision.rivals, IsEmpty());
  EXPECT_FALSE(decide({dear}, kTen).favourite);
  EXPECT_EQ(decide({dear}, kTen).nearest, 0);
}

}  // namespace
}  // namespace moesim
