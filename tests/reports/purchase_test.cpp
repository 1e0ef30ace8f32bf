// What the reports of compare, plan and frontier say, and to whom.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "core/csv.hpp"
#include "reports/purchase/advice.hpp"
#include "reports/purchase/colours.hpp"
#include "reports/purchase/frontier_report.hpp"
#include "reports/purchase/pages.hpp"
#include "sim/simulate.hpp"
#include "tests/support/files.hpp"

namespace moesim {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

// It makes 2.9 million output tokens an hour, on a node that costs about $1.50 an hour.
Scenario small_purchase(const std::vector<std::string>& settings = {}) {
  return parse_scenario(
      R"({"model": "olmoe-1b-7b", "name": "ours", "cluster": {"node": {"base": "hgx-h100", "gpus": 1, "price": 30000}},
    "deployment": {"engine": "vllm", "weight_dtype": "bf16", "kv_dtype": "bf16"},
    "workload": {"rate_per_s": 20, "input_tokens": 200, "output_tokens": 40}, "slo": {"ttft_p95_ms": 500, "tpot_p95_ms": 20},
    "planning": {"max_gpus": 2, "fabrics": ["ib-ndr"], "seeds": 2, "split_prefill": false, "nodes": [
      {"base": "hgx-h100", "gpus": 1, "price": 30000}, {"base": "hgx-h200", "gpus": 1, "price": 40000}]}})",
      settings);
}

TEST(Headlines, NameTheApiOrRentingWhenThatIsCheaper) {
  for (const auto& [price, headline, way] :
       {std::tuple{"planning.api_usd_per_million_output_tokens=0.1", "Use the API", "api"},
        {"planning.api_usd_per_million_output_tokens=5", "Buy", "buy"},
        {"planning.rent_usd_per_gpu_hour=0.5", "Rent", "rent"},
        {"planning.rent_usd_per_gpu_hour=5", "Buy", "buy"}}) {
    const Cheapest cheapest = find_cheapest(small_purchase({price}), Thoroughness::kPruned);
    EXPECT_THAT(advise(cheapest).verdict, StartsWith(headline)) << price;
    EXPECT_EQ(Json::parse(cheapest_json(cheapest))["way"], way);
    const Comparison comparison = compare_plans({small_purchase({price, "deployment.tp=1"})});
    EXPECT_THAT(advise(comparison).verdict, StartsWith(headline)) << price;
    EXPECT_EQ(Json::parse(comparison_json(comparison))["way"], way);
  }
}

// What a reader sees before the part for engineers, without the markup and its attributes.
std::string for_signers(const std::string& page) {
  std::string text;
  bool in_tag = false;
  const std::size_t start = page.find("<body>");
  for (const char letter : page.substr(start, page.find("For engineers") - start)) {
    if (letter == '<' || letter == '>') {
      in_tag = letter == '<';
    } else if (!in_tag) {
      text += letter;
    }
  }
  return text;
}

TEST(FirstScreens, HaveTheDecisionItsRiskAndTheRunnerUpAndNoKeys) {
  const std::string plan =
      for_signers(cheapest_page(find_cheapest(small_purchase(), Thoroughness::kPruned)));
  EXPECT_THAT(plan, testing::AllOf(HasSubstr("Buy 1 x hgx-h100"), HasSubstr("over 5 years"),
                                   HasSubstr("chance of meeting the SLO"),
                                   HasSubstr("The runner-up is 1 x hgx-h200")));
  const std::string missed = for_signers(
      cheapest_page(find_cheapest(small_purchase({"slo.tpot_p95_ms=0.1"}), Thoroughness::kPruned)));
  EXPECT_THAT(missed, HasSubstr("where the limit is 0.1 ms"));
  const std::string compared = for_signers(comparison_page(
      compare_plans({small_purchase({"deployment.tp=1"}),
                     small_purchase({"deployment.tp=1", "slo.ttft_p95_ms=0.1"}),
                     small_purchase({"deployment.tp=1", "planning.max_capex_usd=1"})})));
  EXPECT_THAT(compared, HasSubstr("the purchase price is"));
  for (const std::string& text : {plan, missed, compared}) EXPECT_THAT(text, Not(HasSubstr("_")));
}

TEST(Colours, EachGpuOfTheCatalogHasItsOwn) {
  std::set<std::string> colours;
  for (const std::string_view name : gpu_catalog().names())
    colours.insert(detail::colour_of(gpu_catalog().load<Gpu>(name)));
  EXPECT_EQ(colours.size(), gpu_catalog().names().size());
  for (std::size_t i = 0; i < kStepParts.size(); ++i)
    EXPECT_FALSE(colours.contains(detail::neutral_colour(i)));
}

const Frontier& small_frontier() {
  static const Frontier frontier = find_frontier(small_purchase(
      {R"(planning.nodes=[{"base": "hgx-h100", "name": "=1+1", "gpus": 1, "price": 30000},
    {"base": "hgx-h100", "name": "tiny", "gpus": 1, "price": 1, "gpu": {"base": "h100", "memory_gb": 4}}])",
       "workload.output_tokens={\"uniform\": [20, 60]}"}));
  return frontier;
}

TEST(Frontiers, RunFromOneUserToSaturationAndEachPointRepeats) {
  const std::vector<FrontierPoint>& points = small_frontier().curves.at(0).points;
  ASSERT_GE(points.size(), 12);
  EXPECT_EQ(points[0].scenario.workload.concurrency, 1);
  for (std::size_t i = 1; i < points.size(); ++i) {
    EXPECT_LT(points[i].user_tokens_per_s.value, points[i - 1].user_tokens_per_s.value);
    EXPECT_GT(points[i].output_tokens_per_s_per_gpu.value,
              points[i - 1].output_tokens_per_s_per_gpu.value);
  }
  for (const FrontierPoint* point : {&points.front(), &points[6], &points.back()}) {
    const Result result = simulate(parse_scenario(to_json_text(point->scenario)));
    const SteadyState& steady = result.steady_state;
    EXPECT_TRUE(result.launch.possible);
    EXPECT_NEAR(point->user_tokens_per_s.value * steady.latency_ms.tpot.mean / 1e3, 1, 0.05);
    EXPECT_NEAR(point->output_tokens_per_s_per_gpu.value * point->gpus /
                    steady.throughput.output_tokens_per_s,
                1, 0.05);
    EXPECT_NEAR(
        point->usd_per_million_output_tokens.value / steady.cost.usd_per_million_output_tokens, 1,
        0.05);
    EXPECT_LT(point->user_tokens_per_s.low, point->user_tokens_per_s.value);
  }
  Scenario crowded = points.back().scenario;
  crowded.workload.concurrency = 2 * crowded.workload.concurrency.value_or(0);
  EXPECT_LT(simulate(crowded).steady_state.throughput.output_tokens_per_s / points.back().gpus,
            1.1 * points.back().output_tokens_per_s_per_gpu.value);
  EXPECT_THAT(small_frontier().curves.at(1).problem, HasSubstr("raise max_gpus"));
}

TEST(Frontiers, EachRowLeadsToItsScenarioAndNamesStayText) {
  const ScratchFolder folder;
  folder.write("frontier.json", "{}");
  const Path stale = folder.write("points/1-99.json", "{}");
  const Path own = folder.write("points/notes.txt", "mine");
  save_frontier(small_frontier(), folder.path());
  EXPECT_FALSE(std::filesystem::exists(stale));
  EXPECT_TRUE(std::filesystem::exists(own));
  CsvReader table(folder.path() / "frontier.csv");
  std::size_t rows = 0;
  for (; table.next(); ++rows) {
    EXPECT_EQ(table.text("node"), "'=1+1");
    EXPECT_EQ(load_scenario(folder.path() / table.text("scenario")).workload.concurrency,
              table.integer("concurrency"));
  }
  EXPECT_EQ(rows, small_frontier().curves[0].points.size());
  EXPECT_THAT(read_file(folder.path() / "points/1-1.txt"), HasSubstr("vllm serve"));
  EXPECT_THAT(read_file(folder.path() / "report.html"),
              testing::AllOf(HasSubstr("id='1-1'"), HasSubstr("href='#1-1'"),
                             HasSubstr(R"("label":"the SLO","value":50)")));
  EXPECT_THAT(input_error([] { find_frontier(small_purchase({"workload.output_tokens=1"})); }),
              HasSubstr("workload.output_tokens"));
}

}  // namespace
}  // namespace moesim
