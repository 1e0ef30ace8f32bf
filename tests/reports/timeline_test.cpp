#include "reports/timeline.hpp"

#include <gmock/gmock.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "tests/support/files.hpp"

namespace moesim {
namespace {

struct Slice {
  std::string name;
  std::int64_t start_ns;
  std::int64_t end_ns;
  Json details;
};

class Timelines : public testing::Test {
 protected:
  // Also checks what Perfetto requires: two slices of a track are apart, or one is inside the
  // other.
  void run(const std::vector<std::string>& options) {
    const std::string file = (folder_.path() / "timeline.json").string();
    std::vector<std::string> words{"run", scenario_.string(), "--json"};
    words.insert(words.end(), options.begin(), options.end());
    const ProgramRun plain = run_program("moesim", words);
    words.insert(words.end(), {"--timeline", file, "--window", "0,100"});
    const ProgramRun watched = run_program("moesim", words);
    ASSERT_EQ(watched.status, 0) << watched.err;
    EXPECT_EQ(watched.out, plain.out);
    result_ = Json::parse(watched.out);

    tracks_.clear();
    std::map<int, std::string> names;
    const Json timeline = Json::parse(read_file(file));
    for (const Json& event : timeline["traceEvents"]) {
      if (event["name"] == "thread_name") names[event["tid"]] = event["args"]["name"];
      if (event["ph"] != "X") continue;
      const auto ns = [&](const char* key) {
        return std::llround(1000 * event[key].get<double>());
      };
      tracks_[names.at(event["tid"])].push_back(
          {event["name"], ns("ts"), ns("ts") + ns("dur"), event.value("args", Json())});
    }
    for (const auto& [name, slices] : tracks_) {
      std::vector<std::int64_t> open;
      for (const Slice& slice : slices) {
        while (!open.empty() && open.back() <= slice.start_ns) open.pop_back();
        ASSERT_TRUE(open.empty() || (open.size() == 1 && slice.end_ns <= open.back()))
            << name << " " << slice.name;
        open.push_back(slice.end_ns);
      }
    }
  }

  double total_ms(const std::string& track, std::string_view name) const {
    double sum = 0;
    for (const Slice& slice : tracks_.at(track)) {
      if (slice.name.starts_with(name))
        sum += static_cast<double>(slice.end_ns - slice.start_ns) / 1e6;
    }
    return sum;
  }

  ScratchFolder folder_;
  Path scenario_ =
      folder_.write("s.json", R"({"model": "olmoe-1b-7b", "cluster": {"node": "hgx-h100"},
    "deployment": {"tp": 2, "ep": 2}, "workload": {"requests": 1, "input_tokens": 2048, "output_tokens": 2}})");
  Json result_;
  std::map<std::string, std::vector<Slice>> tracks_;
};

TEST_F(Timelines, SlicesAddUpToALoneRequestsTime) {
  for (const std::string fidelity : {"fast", "exact"}) {
    run({"--set", "fidelity=" + fidelity});
    const Json& time = result_["time_ms"];
    EXPECT_NEAR(total_ms("GPU 0", "step") + total_ms("GPU 0", "decode"),
                result_["latency_ms"]["e2e"]["max"].get<double>() - time["queue"].get<double>(),
                1e-4);
    EXPECT_NEAR(total_ms("GPU 1 NVLink", "collectives"), time["communication"], 1e-4);
    EXPECT_NEAR(total_ms("GPU 1", "overhead"), time["overhead"], 1e-4);
  }
  EXPECT_NEAR((total_ms("GPU 0", "experts") + total_ms("GPU 1", "experts")) / 2,
              result_["time_ms"]["experts"], 1e-4);
}

TEST_F(Timelines, AHotExpertsRankIsSeenToStraggle) {
  std::vector counts(16, std::vector(64, 1));
  for (std::vector<int>& layer : counts)
    std::fill_n(layer.begin() + 40, 8, 50);  // on the second rank
  const Path file = folder_.write("counts.json", Json{{"logical_count", counts}}.dump());
  run({"--set", "routing=" + Json{{"source", "counts"}, {"file", file}}.dump()});
  const Slice& first = tracks_["GPU 1"][2];  // after the step and its attention
  EXPECT_EQ(first.name, "experts, slowest rank");
  EXPECT_EQ(first.details["hottest_expert"].get<int>() / 8, 5);
  EXPECT_GT(total_ms("GPU 0", "waiting"), 5 * total_ms("GPU 1", "waiting"));
}

TEST_F(Timelines, StagesFollowOneAnotherAndTransfersHaveTheirLinks) {
  run({"--set", R"(deployment={"pp": 3, "prefill": {"tp": 1}})", "--set", "workload.requests=6"});
  const auto is_transfer = testing::Field(&Slice::name, "transfer");
  EXPECT_THAT(tracks_, testing::Contains(testing::Pair(testing::StartsWith("NVLink of GPU"),
                                                       testing::Contains(is_transfer))));
  run({"--set", R"(deployment={"pp": 2})", "--set", "model=llama-3.1-8b"});
  EXPECT_GT(tracks_["GPU 1"][0].start_ns, tracks_["GPU 0"][0].end_ns);
}

TEST_F(Timelines, TheWindowIsChecked) {
  EXPECT_EQ(parse_window("0.5,2").from, std::chrono::milliseconds{500});
  for (const char* text : {"3", "2,1", "-1,1", "0,nan", "0,1e30", "1s,2s"}) {
    EXPECT_THAT(input_error([&] { parse_window(text); }), testing::HasSubstr("such as 10,10.2"));
  }
  Timeline timeline(folder_.path() / "t.json", load_scenario(scenario_), parse_window("1,2"));
  EXPECT_TRUE(timeline.watches(std::chrono::seconds{1}));
  EXPECT_FALSE(timeline.watches(std::chrono::seconds{2}));
  EXPECT_THAT(timeline.commit(), testing::ElementsAre(testing::HasSubstr("empty")));
}

}  // namespace
}  // namespace moesim
