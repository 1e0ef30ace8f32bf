// Drop rates against recorded routers.
#include <fmt/format.h>

#include "calibration/fitting/routing_fit.hpp"
#include "core/csv.hpp"
#include "models/routing/load_curves.hpp"
#include "sim/intervals.hpp"
#include "sim/simulate.hpp"
#include "tests/support/files.hpp"

namespace moesim {
namespace {

// Decode batches of one token from each of 32 replies.
Scenario dropping(const std::string& model, double factor) {
  return parse_scenario(fmt::format(R"({{"model": {}, "cluster": {{"node": "hgx-h100"}},
      "deployment": {{"tp": 1, "phase": "decode"}}, "capacity": {{"factor": {}, "rounding": "nearest", "overflow": "drop"}},
      "workload": {{"concurrency": 32, "requests": 96, "input_tokens": 1, "output_tokens": 96}}}})",
                                    model, factor));
}

std::string model_with(int layers, int experts, int top_k) {
  return fmt::format(
      R"({{"name": "recorded", "layers": {}, "hidden": 1024, "vocabulary": 1000, "attention": {{"heads": 8}},
      "experts": {{"count": {}, "top_k": {}, "width": 256}}}})",
      layers, experts, top_k);
}

// One expert of four takes every token, and the others share the second choice. A capacity of 1.5
// even shares is 24 of its 32, so 8 of 64 assignments are dropped.
TEST(LoadCurves, KeepAnExpertThatEveryTokenTakes) {
  const ExpertLoad load(4, {1, 3, 1, 1});
  Scenario scenario = dropping(model_with(4, 4, 2), 1.5);
  scenario.routing.load_curves = detail::load_curves_of(load);
  EXPECT_THAT(scenario.routing.load_curves[0].loads, testing::ElementsAre(2, 0.67, 0.67, 0.67));
  EXPECT_NEAR(simulate(scenario).routing.drop_rate, 8.0 / 64, 0.015);
}

TEST(LoadCurves, OfACatalogModelGiveWayToTheScenariosOwnSkew) {
  const auto routing = [](const std::vector<std::string>& settings) {
    return resolve(
               parse_scenario(
                   R"({"model": "mixtral-8x7b", "cluster": {"node": "hgx-h100"}, "workload": {}})",
                   settings))
        .routing;
  };
  EXPECT_FALSE(routing({}).load_curves.empty());
  EXPECT_TRUE(routing({"routing.load_cv=0.4"}).load_curves.empty());
  EXPECT_TRUE(routing({"routing.cold_tail=0.4"}).load_curves.empty());
  EXPECT_EQ(routing({"routing.reuse=0.5"}).locality.reuse, 0.5);
}

TEST(TokenTables, ListEachLayersTokensInTurn) {
  const ScratchFolder folder;
  const std::string head =
      "Layer ID,Batch Number,Token,Activated Expert IDs\n1,0,a,\"[0, 1]\"\n1,0,b,\"[2, "
      "3]\"\n2,0,a,\"[4, 5]\"\n";
  Warnings warnings;
  const TokenTrace trace =
      read_token_trace(folder.write("routes.csv", head + "2,0,b,\"[6, 7]\"\n"), warnings);
  EXPECT_THAT(trace.experts, testing::ElementsAre(0, 1, 4, 5, 2, 3, 6, 7));
  EXPECT_THAT(input_error([&] { read_token_trace(folder.write("routes.csv", head), warnings); }),
              testing::HasSubstr("lacks rows"));
  EXPECT_THAT(input_error([&] {
                read_token_trace(folder.write("routes.csv", head + "2,0,b,\"[6, 6]\"\n"), warnings);
              }),
              testing::HasSubstr("different experts"));
}

TEST(RecordedDrops, AFittedRouterIsWithinAQuarterOfEachTraceDownToOnePercent) {
  SKIP_WITHOUT_DATA();
  for (const char* name :
       {"2026/files/granite_text_routing.jsonl.gz", "2026/files/granite_random_routing.jsonl.gz",
        "2026/files/moe_beyond_routing.csv", "routing/tokens/mixtral-8x7b_40requests.jsonl",
        "routing/tokens/olmoe_decode.jsonl", "routing/tokens/kimi-linear-48b_decode.jsonl"}) {
    Warnings warnings;
    const RoutingRecordings recordings = read_routing_files({data_path(name)}, warnings);
    const TokenTrace trace = recordings.trace.value_or(TokenTrace{});
    const RoutingSettings fitted = fit_routing(recordings, {}).routing;
    double worst = 0;
    for (const double factor : {1.0, 1.5, 2.0, 3.0, 4.0}) {
      Scenario scenario =
          dropping(model_with(trace.layers, experts_seen(trace), trace.top_k), factor);
      scenario.routing = {.source = RoutingSource::kTokens, .file = data_path(name)};
      const double truth = simulate(scenario).routing.drop_rate;
      scenario.routing = fitted;
      if (truth > 0.009)
        worst = std::max(worst, std::abs(simulate(scenario).routing.drop_rate / truth - 1));
    }
    fmt::print("{}: drop rates within {:.1f}%\n", name, 100 * worst);
    EXPECT_THAT(worst, testing::AllOf(testing::Gt(0), testing::Lt(0.25))) << name;
  }
}

TEST(RecordedDrops, GraniteNeedsNoSettingsAndAnUnknownModelOfItsShapeHasItInItsInterval) {
  SKIP_WITHOUT_DATA();
  CsvReader table(data_path("2026/files/granite_drops.csv"), {"prompts"});
  ASSERT_TRUE(table.next() && table.text("prompts") == "text");
  for (const double factor : {1.0, 1.5, 2.0, 3.0}) {
    const double truth = table.number(fmt::format("drop_rate_factor_{}", factor), kFraction);
    const std::string granite =
        json_string(data_path("2026/models/Granite-3.1-1B-A400M.json").string());
    EXPECT_NEAR(simulate(dropping(granite, factor)).routing.drop_rate / truth, 1, 0.25) << factor;
    if (truth < 0.01) continue;
    Result unknown = simulate(dropping(model_with(24, 32, 8), factor));
    add_intervals(unknown);
    EXPECT_LT(unknown.intervals.at("routing.drop_rate").low, truth);
    EXPECT_GT(unknown.intervals.at("routing.drop_rate").high, truth);
  }
}

}  // namespace
}  // namespace moesim
