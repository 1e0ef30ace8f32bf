// planning/ and reports/, as a user of moesim 0.1.0 calls them.
#include <gtest/gtest.h>

#include "headers.hpp"

namespace user {

using namespace moesim;

// A light demand on nodes of one GPU, of which one is enough.
Scenario light_demand(const std::vector<std::string>& settings = {}) {
  return parse_scenario(R"({"name": "light", "model": "llama-3.1-8b",
    "cluster": {"node": {"base": "hgx-h100", "gpus": 1, "price": 30000}},
    "deployment": {"weight_dtype": "bf16", "kv_dtype": "bf16", "max_batch_tokens": 4096},
    "workload": {"concurrency": 2, "requests": 200, "input_tokens": 2000, "output_tokens": 4},
    "slo": {"ttft_p95_ms": 300},
    "planning": {"max_gpus": 2, "fabrics": ["ib-ndr"], "seeds": 2, "split_prefill": false,
                 "nodes": [{"base": "hgx-h100", "gpus": 1, "price": 30000}]}})",
                        settings);
}

bool says(const std::string& text, std::string_view part) {
  return text.find(part) != std::string::npos;
}

TEST(ReleasedSearch, ItsPhasesFindWhatPlanFinds) {
  const Scenario scenario = scenarios_on_offer(light_demand()).at(0);
  Trials trials(survey_demand(scenario), {}, 1);
  Hunt hunt(trials, scenario);
  hunt.climb();
  hunt.undercut(INFINITY, 4);
  hunt.polish(4);
  const Entrant* best = hunt.best();
  ASSERT_NE(best, nullptr);
  EXPECT_TRUE(best->confirmed && hunt.within_bounds(*best));
  EXPECT_EQ(best->candidate.nodes, 1);
  const Market& market = hunt.market();
  EXPECT_EQ(market.lots_over_limits() + market.misfits(), 0);

  hunt.exhaust();
  hunt.approach();
  Shortlist& shortlist = hunt.shortlist();
  for (const Entrant& entrant : shortlist.entrants()) EXPECT_TRUE(entrant.tried);
  EXPECT_TRUE(hunt.fastest_up_to(INFINITY, 2).empty());  // it lists only the untried

  const Cheapest cheapest = find_cheapest(light_demand(), Thoroughness::kPruned);
  EXPECT_EQ(cheapest.by_node.at(0).cost.tco_usd, hunt.best()->tco_usd);
  EXPECT_TRUE(says(cheapest.launches.at(0).command, "vllm serve"));
  EXPECT_TRUE(says(cheapest_text(cheapest), "1 x hgx-h100"));
  EXPECT_TRUE(says(cheapest_page(cheapest), "1 x hgx-h100"));
}

TEST(ReleasedSearch, AFailureCountsAgainstItsLayout) {
  // Only an open loop has a bound on its load.
  const Scenario open_loop = light_demand({"workload.concurrency=null", "workload.rate_per_s=2"});
  const Scenario scenario = scenarios_on_offer(open_loop).at(0);
  Trials trials(survey_demand(scenario), {}, 1);
  Market market(scenario, trials.demand());
  ASSERT_EQ(market.lots().size(), 2);  // one node, or two
  Market::Lot& lot = market.lots().front();
  Shortlist shortlist;
  market.open(lot, shortlist);
  ASSERT_EQ(shortlist.entrants().size(), 1);
  Entrant& entrant = shortlist.entrants().front();
  const Storing storing = entrant.candidate.main.storing;
  EXPECT_EQ(storing.weights, Dtype::kBf16);
  EXPECT_EQ(entrant.doubt, 1);

  const Shortlist::Filter any = [](const Entrant& /*each*/) { return true; };
  shortlist.try_next(trials, 2 * entrant.candidate.greatest_load, 1, any);
  EXPECT_FALSE(entrant.holds);
  EXPECT_LT(entrant.doubt, 1);
  EXPECT_EQ(shortlist.nearest(), &entrant);
}

TEST(ReleasedPlanning, TheCheaperOfTwinsWins) {
  const Comparison comparison =
      compare_plans({light_demand({"name=dear", "cluster.node.price=90000"}), light_demand()});
  EXPECT_EQ(comparison.decision.favourite, 1);
  const Assessment& plan = comparison.plans.at(1);
  EXPECT_EQ(plan.max_load, comparison.plans.at(0).max_load);
  EXPECT_EQ(purchase_of(plan.scenario).gpus(), 1);
  EXPECT_TRUE(says(advise(comparison).verdict, "light"));
  EXPECT_TRUE(says(comparison_text(comparison), "dear"));
}

TEST(ReleasedPlanning, EstimatesAStep) {
  const Result alone =
      simulate(light_demand({"workload.concurrency=1", "workload.output_tokens=1"}));
  const Scenario& scenario = alone.scenario;
  const StepCurve curve(scenario, served_model(scenario), scenario.deployment.pool);
  const Seconds prefill =
      curve({.prompt_tokens = 2000, .all_prompt_tokens = 2000, .prompt_length = 2000});
  // Every step of the run is that one prompt.
  EXPECT_NEAR(prefill / alone.step_time.total(), 1, 0.15);
}

TEST(ReleasedPlanning, AGridListsItsPoints) {
  const SweepGrid grid{.document = to_json_text(light_demand()),
                       .varied = {{"seed", {"1", "2"}}, {"workload.concurrency", {"3", "4", "5"}}}};
  EXPECT_EQ(grid.size(), 6);
  EXPECT_EQ(grid.scenario_at(4).workload.concurrency, 4);
  EXPECT_EQ(grid.scenario_at(4).seed, 2);
}

TEST(ReleasedReports, PutsResultsIntoWords) {
  const Result result = simulate(light_demand());
  EXPECT_TRUE(says(run_text(result), verdict_text(result)));
  EXPECT_TRUE(says(run_page(result), "light"));
  EXPECT_TRUE(says(model_text(result.scenario.model), result.scenario.model.name));
  EXPECT_TRUE(says(catalog_text(), "hgx-h100"));
  EXPECT_EQ(dollars(31400), "$31,400");
  EXPECT_EQ(parse_window("1,2").to, std::chrono::seconds{2});

  Page page("Racks");
  page.table({{"Name"}, {{Cell("a < b", Tone::kGood)}}});
  EXPECT_TRUE(says(page.html(), "a &lt; b"));
}

}  // namespace user
