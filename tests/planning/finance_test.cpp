// Growth, cash flows and the costs of tokens, against arithmetic.
#include <gmock/gmock.h>

#include "planning/compare.hpp"
#include "sim/simulate.hpp"

namespace moesim {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;

std::vector<double> of_each_year(const CashFlow& flow,
                                 const std::function<double(const CashYear&)>& figure) {
  std::vector<double> figures(flow.years.size());
  std::ranges::transform(flow.years, figures.begin(), figure);
  return figures;
}

TEST(CashFlows, WithNoRateOrResaleTheyAddUpToTheTco) {
  const CashFlow flow =
      detail::cash_flow({{{.capex_usd = 1000, .tco_usd = 1500}, 1}}, {.life_years = 2.5}, {});
  EXPECT_THAT(of_each_year(flow, &CashYear::net_usd), ElementsAre(1200, 200, 100));
  EXPECT_EQ(flow.present_usd, 1500);
  EXPECT_NEAR(flow.level_usd_per_hour, 1500 / (2.5 * 8760), 1e-12);
}

TEST(CashFlows, CapitalComesFirstRunningMidYearAndResaleLast) {
  // At 21% a year, half a year is a factor of 1.1.
  const PlanningSettings planning{.discount_rate = 0.21, .residual_value_share = 0.2};
  const CashFlow flow = detail::cash_flow(
      {{{.capex_usd = 1000, .tco_usd = 1220}, 1}, {{.capex_usd = 2000, .tco_usd = 2440}, 2}},
      {.life_years = 2}, planning);
  // The second node is sold half way down from its price to its residual value.
  EXPECT_NEAR(flow.years[1].resale_usd, 200 + 600, 1e-9);
  EXPECT_NEAR(flow.present_usd, 1000 + 110 / 1.1 + 1000 / 1.21 + 220 / 1.331 - 800 / 1.4641, 1e-9);
  EXPECT_NEAR(flow.total_usd, 2000 + 330 - 800, 1e-9);
}

TEST(CashFlows, AnApiBillsForEachKindOfTokenAndGrowsWithDemand) {
  PlanningSettings prices{.api_usd_per_million_input_tokens = 1,
                          .api_usd_per_million_output_tokens = 4,
                          .demand_growth_per_year = 0.5};
  const TokenRates rates{10'000, 1'000, 8'000};
  EXPECT_NEAR(api_usd_per_hour(prices, rates).value_or(0), 3.6 * (10 + 4), 1e-9);
  prices.api_usd_per_million_cached_tokens = 0.25;
  EXPECT_NEAR(api_usd_per_hour(prices, rates).value_or(0), 3.6 * (2 + 2 + 4), 1e-9);
  EXPECT_THAT(
      of_each_year(detail::cash_flow_of_usage(1, {.life_years = 3}, prices), &CashYear::net_usd),
      ElementsAre(DoubleNear(8760, 1e-6), DoubleNear(13140, 1e-6), DoubleNear(19710, 1e-6)));
}

// Three nodes, each a server of one request at a time. At random it gets a third of the requests.
Scenario three_nodes(const std::vector<std::string>& settings = {}) {
  return parse_scenario(R"({"model": "llama-3.1-8b", "name": "three",
    "cluster": {"node": {"base": "hgx-h100", "gpus": 1, "price": 30000}, "nodes": 3},
    "deployment": {"tp": 1, "replicas": 3, "max_batch_requests": 1, "load_balancer": "random"},
    "workload": {"rate_per_s": 1, "input_tokens": 64, "output_tokens": 16}, "planning": {"seeds": 2},
    "slo": {"e2e_mean_ms": 200}})",
                        settings);
}

// With a demand of that many times what one of its nodes carries.
Scenario asked_for(double nodes, const std::vector<std::string>& settings = {}) {
  static const double each = compare_plans({three_nodes()}).plans[0].max_load.value / 3;
  Scenario scenario = three_nodes(settings);
  scenario.workload.rate_per_s = nodes * each;
  return scenario;
}

DemandCost priced_for(const Scenario& scenario) {
  return compare_plans({scenario}).plans[0].at_demand.value_or(DemandCost{});
}

TEST(Growing, ThreeNodesThatNeedFiveArePricedAtFive) {
  const DemandCost priced = priced_for(asked_for(4.5));
  EXPECT_EQ(priced.copies, 2);
  EXPECT_EQ(priced.cost.items_usd.servers, 5 * 30'000);
  const Scenario grown = priced.grown.value_or(Grown{}).scenario;
  EXPECT_EQ(grown.deployment.pool.replicas, 5);
  EXPECT_TRUE(simulate(parse_scenario(to_json_text(grown))).slo.met);
  EXPECT_NEAR(priced.utilisation, 0.9, 0.02);
}

TEST(Growing, DecidesBetweenPlansThatAreBothTooSmall) {
  // In whole copies, 6 x $30,000 would lose to 5 x $33,000.
  const Scenario one = asked_for(
      4.5, {"name=one", "cluster.nodes=1", "deployment.replicas=1", "cluster.node.price=33000"});
  EXPECT_EQ(compare_plans({one, asked_for(4.5)}).decision.favourite, 1);
}

TEST(Growing, AddsASpareIfAFailureMustBeSurvived) {
  const std::string survive = "planning.survive_node_failure=true";
  EXPECT_EQ(priced_for(asked_for(2.5, {survive})).cost.items_usd.servers, 4 * 30'000);
  EXPECT_FALSE(priced_for(asked_for(1.5, {survive})).grown);
}

TEST(Growing, FollowsTheDemandYearByYear) {
  const std::string doubling = "planning.demand_growth_per_year=1";
  const CashFlow flow = priced_for(asked_for(1.15, {doubling, "cost.life_years=4"})).cash_flow;
  EXPECT_THAT(of_each_year(flow, &CashYear::nodes),
              ElementsAre(3, 3, 5, 10));  // for 1.15, 2.3, 4.6 and 9.2
  EXPECT_EQ(flow.years[1].capital_usd, 0);
  // Owned nodes stay when demand falls, and rented ones go.
  const std::string halving = "planning.demand_growth_per_year=-0.5";
  EXPECT_EQ(priced_for(asked_for(4.5, {halving})).cash_flow.years.at(1).nodes, 5);
  EXPECT_EQ(priced_for(asked_for(4.5, {halving, "cost.rent_usd_per_gpu_hour=2"}))
                .cash_flow.years.at(1)
                .nodes,
            3);
}

TEST(Discounting, CanMakeRentingTheCheaper) {
  const double owned = priced_for(asked_for(1)).cost.usd_per_hour / 3;
  const auto favourite = [&](const std::string& rate) {
    return compare_plans(
               {asked_for(1, {rate}),
                asked_for(1, {rate, "cost.rent_usd_per_gpu_hour=" + std::to_string(1.1 * owned)})})
        .decision.favourite;
  };
  EXPECT_EQ(favourite("planning.discount_rate=0"), 0);
  EXPECT_EQ(favourite("planning.discount_rate=0.2"), 1);
}

TEST(KindsOfToken, TogetherPayTheBillAndCachedOnesLeast) {
  const Scenario scenario = three_nodes(
      {"deployment.max_batch_requests=64", "workload.rate_per_s=20", "slo.e2e_mean_ms=1000",
       "workload.system_prompt_tokens=1536", "workload.input_tokens=512"});
  const DemandCost priced = priced_for(scenario);
  const TokenCosts& usd = priced.token_costs;
  const double cached_usd = usd.cached_usd.value_or(-1);
  EXPECT_NEAR(20 * 3600 * (512 * usd.input_usd + 1536 * cached_usd + 16 * usd.output_usd) / 1e6 /
                  priced.cost.usd_per_hour,
              1, 0.02);
  EXPECT_GT(cached_usd, 0);
  EXPECT_LT(cached_usd, usd.input_usd / 10);
  EXPECT_LT(usd.input_usd, usd.output_usd);
}

TEST(KindsOfToken, PromptsPayForThePrefillPool) {
  const DemandCost priced = priced_for(
      three_nodes({"deployment.replicas=2", R"(deployment.prefill={"tp": 1, "replicas": 1})",
                   "slo.e2e_mean_ms=400"}));
  EXPECT_NEAR(3600 * 64 * priced.token_costs.input_usd / 1e6, priced.cost.usd_per_hour / 3, 1e-6);
  EXPECT_FALSE(priced.token_costs.cached_usd);
}

}  // namespace
}  // namespace moesim
