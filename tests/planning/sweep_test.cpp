#include "planning/sweep/sweep.hpp"

#include <gmock/gmock.h>

#include "planning/sweep/slurm.hpp"
#include "sim/intervals.hpp"
#include "sim/simulate.hpp"
#include "tests/support/files.hpp"

namespace moesim {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class GridSweeps : public testing::Test {
 protected:
  GridSweeps() { write_trace(10); }

  void write_trace(int output_tokens) const {
    folder_.write("trace.csv",
                  "time_s,input_tokens,output_tokens\n0,100," + std::to_string(output_tokens));
  }

  SweepResult run(const std::vector<std::string>& variations,
                  const std::vector<std::string>& settings = {}) const {
    GridSweep sweep(make_grid(scenario_, settings, variations), out_);
    sweep.run_here({});
    return sweep.collect();
  }

  ScratchFolder folder_;
  Path out_ = folder_.path() / "out";
  Path scenario_ =
      folder_.write("s.json", R"({"model": "olmoe-1b-7b", "cluster": {"node": "hgx-h100"},
    "deployment": {"tp": 1}, "workload": {"trace": "trace.csv"}})");
};

TEST_F(GridSweeps, ValuesMayHoldCommasAndKeysMayMoveTogether) {
  const SweepGrid grid = make_grid(scenario_, {},
                                   {"deployment.tp,deployment.ep=2, 4", R"(name="a,\"b",c)",
                                    R"(slo={"e2e_p95_ms": 1, "drop_rate": 0})"});
  ASSERT_EQ(grid.size(), 2 * 2 * 1);
  EXPECT_THAT(grid.values_at(1), ElementsAre("2", "c", HasSubstr("drop_rate")));
  const Scenario third = grid.scenario_at(2);
  EXPECT_EQ(third.name, "a,\"b");
  EXPECT_EQ(third.deployment.pool.tp, 4);
  EXPECT_EQ(third.deployment.pool.ep, 4);
}

TEST_F(GridSweeps, APointIsTheSameAsALoneRun) {
  const SweepPoint point = run({"deployment.tp=1,2"}).points[1];
  Result alone = simulate(load_scenario(scenario_, {"deployment.tp=2"}));
  add_intervals(alone);
  EXPECT_EQ(read_file(out_ / point.result_file()), to_json_text(alone));
  EXPECT_EQ(point.figure("latency_ms.e2e.p95"), alone.latency_ms.e2e.p95);
}

TEST_F(GridSweeps, AFailingPointDoesNotEndTheSweep) {
  const std::string bad =
      folder_.write("bad.csv", "time_s,input_tokens,output_tokens\n0,x,1").string();
  const SweepResult result = run({"deployment.tp=3,1", "workload.trace=" + bad + ",trace.csv"});
  EXPECT_THAT(result.points[1].error, HasSubstr("deployment.tp"));
  EXPECT_THAT(result.points[2].error, HasSubstr("line 2"));
  EXPECT_EQ(result.points[3].state, PointState::kDone);
}

TEST_F(GridSweeps, OnlyUnchangedPointsAreReused) {
  const SweepPoint first = run({"seed=1,2"}).points[0];
  EXPECT_EQ(run({"seed=3,2,1"}).reused, 2);
  EXPECT_EQ(run({"seed=1,2"}, {"deployment.engine=sglang"}).reused, 0);

  write_trace(20);
  const SweepResult changed = run({"seed=1,2"});
  EXPECT_EQ(changed.reused, 0);
  EXPECT_GT(changed.points[0].figure("duration_s"), first.figure("duration_s"));

  write_trace(10);
  write_file(out_ / first.result_file(), "{\"format_ver");
  const SweepResult mended = run({"seed=1,2"});
  EXPECT_EQ(mended.reused, 1);
  EXPECT_EQ(mended.points[0].figures, first.figures);
}

TEST_F(GridSweeps, AChangeInAFolderOfTracesIsNoticed) {
  const std::vector<std::string> in_folder{"workload.trace=" + (folder_.path() / "logs").string()};
  std::filesystem::create_directory(folder_.path() / "logs");
  for (const char* name : {"logs/monday.csv", "logs/tuesday.csv"}) {
    folder_.write(name, "time_s,input_tokens,output_tokens\n0,100,10");
    EXPECT_EQ(run({"seed=1"}, in_folder).reused, 0);
    EXPECT_EQ(run({"seed=1"}, in_folder).reused, 1);
  }
}

TEST_F(GridSweeps, BadGridsSayWhatToChange) {
  const auto error = [&](const std::vector<std::string>& variations) {
    return input_error([&] { run(variations); });
  };
  EXPECT_THAT(error({}), HasSubstr("--vary: is missing"));
  EXPECT_THAT(error({"seed"}), HasSubstr("key.path=a,b,c"));
  EXPECT_THAT(error({"seed=1,,2"}), HasSubstr("empty value"));
  EXPECT_THAT(error({"seed=1", "seed=2"}), HasSubstr("twice"));
  EXPECT_THAT(error({"sede=1,2"}), HasSubstr("did you mean \"seed\""));
  std::vector<std::string> million;
  for (const char* key : {"a", "b", "c", "d", "e", "f"})
    million.push_back(std::string(key) + "=0,1,2,3,4,5,6,7,8,9");
  EXPECT_THAT(error(million), HasSubstr("over 100000 points"));
  EXPECT_FALSE(std::filesystem::exists(out_));
}

TEST(Slurm, TheArrayLimitIsTheLowerOfTheSitesTwo) {
  EXPECT_EQ(array_limit("MaxArraySize            = 500\n"), 500);
  EXPECT_EQ(array_limit("MaxArraySize = 500\nSchedulerParameters = defer,max_array_tasks=20\n"),
            20);
  EXPECT_THAT(input_error([] { array_limit("MaxArraySize = 0"); }), HasSubstr("no job arrays"));
}

}  // namespace
}  // namespace moesim
