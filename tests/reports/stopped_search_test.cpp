#include <gmock/gmock.h>

#include "planning/cheapest.hpp"
#include "reports/purchase/pages.hpp"
#include "reports/purchase/terminal.hpp"

namespace moesim {
namespace {

TEST(StoppedSearch, IsReportedWithItsLeaderAndNoFrontier) {
  Cheapest found = find_cheapest(parse_scenario(R"({"model": "olmoe-1b-7b",
      "cluster": {"node": "hgx-h100"}, "slo": {"ttft_p95_ms": 500},
      "workload": {"concurrency": 4, "input_tokens": 100, "output_tokens": 4},
      "planning": {"max_gpus": 8, "nodes": ["hgx-h100"], "fabrics": ["ib-ndr"], "seeds": 2}})"),
                                 Thoroughness::kPruned);
  found.interrupted = true;
  found.frontier = std::vector<Contender>();
  for (const std::string& report : {cheapest_page(found), cheapest_text(found)}) {
    EXPECT_THAT(report, testing::HasSubstr("1 x hgx-h100"));
    EXPECT_THAT(report, testing::Not(testing::HasSubstr("faster 1")));
  }
}

}  // namespace
}  // namespace moesim
