#include "reports/sweep_report.hpp"

#include <gmock/gmock.h>

#include "core/csv.hpp"
#include "tests/support/files.hpp"

namespace moesim {
namespace {

SweepPoint priced_point(const std::string& name, double price, bool met) {
  return {.values = {name, "0.5"},
          .state = PointState::kDone,
          .slo_met = met,
          .figures = std::vector(sweep_columns().size(), price)};
}

TEST(SweepReport, NamesTheCheapestWithinTheSloAndKeepsNamesAsText) {
  const SweepResult sweep{
      {{"name", {}}, {"routing.load_cv", {}}},
      {priced_point("=1+1", 1, false),
       priced_point("b", 3, true),
       priced_point("c", 2, true),
       {.values = {"d", "0.5"}, .state = PointState::kFailed, .error = "too\nlarge"}}};
  EXPECT_THAT(sweep_verdict(sweep),
              testing::ElementsAre("2 of 4 points meet the SLO.",
                                   testing::HasSubstr("name=c routing.load_cv=0.5, at $2.00"),
                                   testing::StartsWith("1 could not")));
  const ScratchFolder folder;
  CsvReader table(folder.write("sweep.csv", sweep_csv(sweep)));
  ASSERT_TRUE(table.next());
  EXPECT_EQ(table.text("name"), "'=1+1");
  EXPECT_EQ(table.number("routing.load_cv"), 0.5);
  EXPECT_EQ(table.number("result.routing.load_cv"), 1);
  ASSERT_TRUE(table.next() && table.next() && table.next());
  EXPECT_EQ(table.text("error"), "too large");
}

}  // namespace
}  // namespace moesim
