#include <fmt/core.h>

#include "tests/workloads/requests.hpp"
#include "workloads/endless.hpp"

namespace moesim {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

// Blocks of 4 tokens: two of tools, one of the system prompt, and then the session's own.
std::string agent_file(int system_tokens = 4, std::string_view scope = "local") {
  return fmt::format(
      R"({{"block_size": 4, "hash_id_scope": "{}", "tool_tokens": 8, "system_tokens": {}, "requests": [
{{"t": 0, "in": 20, "out": 2, "hash_ids": [1, 2, 3, 4, 5], "api_time": 5, "think_time": 0}},
{{"t": 8, "in": 24, "out": 2, "hash_ids": [1, 2, 3, 4, 5, 6], "api_time": 1, "think_time": 3}}]}})",
      scope, system_tokens);
}

constexpr std::string_view kAiperfSession =
    R"({"session_id": "a", "input_length": 1200, "output_length": 400, "hash_ids": [0, 1, 2], "timestamp": 0}
{"session_id": "a", "input_length": 512, "output_length": 30, "hash_ids": [3], "delay": 100}
{"session_id": "a", "input_length": 8, "output_length": 30, "hash_ids": [4], "delay": 100})";

class RecordedSessions : public testing::Test {
 protected:
  std::string of_file(std::string_view text, const std::string& more = "") {
    return trace_workload(folder.write("trace.json", text), more);
  }
  std::string of_folder(const std::string& more = "") {
    return trace_workload(folder.path(), more);
  }
  // Session i starts at i * 10 s with a system prompt of one block, and has a timed turn 3 s later.
  std::string of_chats(int count, const std::string& more) {
    std::string text = "time_s,session_id,input_tokens,output_tokens,prefixes\n";
    for (int i = 0; i < count; ++i) {
      text += fmt::format("{0}0,{0},32,1,s:16 c{0}:16\n{0}3,{0},48,1,s:16 c{0}:32\n", i);
    }
    return of_file(text, more);
  }

  ScratchFolder folder;
};

TEST_F(RecordedSessions, AiperfsLaterTurnsAddToTheHistory) {
  const auto source = source_of(of_file(kAiperfSession));
  const std::vector<Request> all = serve(*source);
  ASSERT_EQ(all.size(), 3U);
  EXPECT_EQ(all[1].input_tokens, 1200 + 400 + 512);
  EXPECT_EQ(all[2].input_tokens, 2112 + 30 + 8);
  EXPECT_EQ(shared_blocks(all[0], all[1]), 1600 / 512);
  EXPECT_EQ(shared_blocks(all[1], all[2]), 2142 / 512);
  EXPECT_THAT(source->warnings(), ElementsAre(HasSubstr("turn_prompts")));
  EXPECT_EQ(served(of_file(kAiperfSession, R"("trace_format": {"turn_prompts": "whole"})"))
                .at(1)
                .input_tokens,
            512);
}

TEST_F(RecordedSessions, NeedNoTimesInAClosedLoop) {
  const auto all = served(of_file(R"({"session_id": 1, "input_length": 32, "output_length": 16}
{"session_id": 2, "input_length": 7, "output_length": 1}
{"session_id": 1, "input_length": 5, "output_length": 1, "delay": 2000})",
                                  R"("concurrency": 1)"));
  EXPECT_THAT(arrivals_s(all), ElementsAre(0, 3, 4));
  EXPECT_EQ(shared_blocks(all.at(0), all.at(1)), 48 / 16);
}

TEST_F(RecordedSessions, FilesOfAFolderShareOnlyToolsAndSystemPrompts) {
  folder.write("a.json", agent_file());
  folder.write("b.json", agent_file());
  folder.write("c.json", agent_file(5));
  folder.write("README.md", "Not a trace");
  const std::vector<Request> all = served(of_folder());
  EXPECT_THAT(arrivals_s(all), ElementsAre(0, 0, 0, 4, 4, 4));  // 1 s to serve, and 3 to think
  EXPECT_EQ(count_distinct(all, &Request::conversation), 3U);
  EXPECT_EQ(shared_blocks(all.at(0), all.at(1)), 3);
  EXPECT_EQ(shared_blocks(all.at(0), all.at(2)), 2);
  EXPECT_EQ(shared_blocks(all.at(0), all.at(3)), 5);
  EXPECT_THAT(arrivals_s(served(of_folder(R"("concurrency": 2)"))), ElementsAre(0, 0, 4, 4, 5, 9));
  EXPECT_THAT(source_of(of_folder())->warnings(), ElementsAre());
}

TEST_F(RecordedSessions, GlobalIdsAreTheSameInEveryFile) {
  folder.write("a.json", agent_file(4, "global"));
  folder.write("b.json", agent_file(4, "global"));
  const std::vector<Request> all = served(of_folder());
  EXPECT_EQ(shared_blocks(all.at(0), all.at(1)), 5);
}

TEST_F(RecordedSessions, AFolderMustHoldTracesOfOneForm) {
  const auto error = [&] { return input_error([&] { source_of(of_folder()); }); };
  EXPECT_THAT(error(), HasSubstr("folder with no"));
  folder.write("a.csv", "time_s,input_tokens,output_tokens\n5,1,1");
  folder.write("b.csv", "output_tokens,input_tokens,time_s\n2,2,3");
  EXPECT_THAT(arrivals_s(served(of_folder())), ElementsAre(0, 2));
  folder.write("c.csv", "input_tokens,output_tokens\n1,1");
  EXPECT_THAT(error(), HasSubstr("c.csv: has no column \"time_s\""));
  folder.write("c.csv", "time_s,input_length,output_length\n1,1,1");
  EXPECT_THAT(error(), HasSubstr("c.csv: names its lengths differently"));
}

// Recorded: the parent ends at 10. One sub-agent runs from 12 to 30, with times from its own start;
// one from 11 to 15; and one from 10 to 110, in the background. The parent goes on at 34.
constexpr std::string_view kForkingAgent = R"({"block_size": 4, "requests": [
{"t": 0, "in": 1, "out": 1, "api_time": 10},
{"t": 12, "requests": [{"t": 0, "in": 2, "out": 1, "api_time": 5}, {"t": 8, "in": 3, "out": 1, "api_time": 10, "think_time": 3}]},
{"t": 11, "requests": [{"t": 11, "in": 4, "out": 1, "api_time": 4}]},
{"t": 10, "requests": [{"t": 10, "in": 5, "out": 1}, {"t": 110, "in": 6, "out": 1}]},
{"t": 34, "in": 7, "out": 1, "think_time": 24}]})";

TEST_F(RecordedSessions, SubAgentsStartFromTheirParentWhichWaitsForThem) {
  std::map<int, double> arrival_of;
  const std::vector<Request> all = served(of_file(kForkingAgent));
  for (const Request& each : all) {
    arrival_of[each.input_tokens] = in_seconds(each.arrival);
    EXPECT_EQ(each.turn > 0, each.input_tokens > 1);
  }
  EXPECT_EQ(arrival_of,
            (std::map<int, double>{
                {1, 0}, {2, 1 + 2}, {3, 4 + 3}, {4, 1 + 1}, {5, 1}, {6, 2 + 100}, {7, 8 + 4}}));
  EXPECT_EQ(count_distinct(all, &Request::conversation), 4U);
  EXPECT_EQ(served(of_file(kForkingAgent, R"("requests": 4)")).size(), 4U);
}

TEST_F(RecordedSessions, EndlessPassesKeepSubAgentsAndOutliveTheDuration) {
  const auto workload =
      from_json_text<Workload>(of_file(kForkingAgent, R"("rate_per_s": 0.01, "duration_s": 5)"));
  const auto all =
      serve(*detail::open_endless(workload, Seed(1), true), std::chrono::seconds(1), 69);
  EXPECT_EQ(count_distinct(all, &Request::id), 69U);  // of ten passes, all but the last at 1002 s
  EXPECT_EQ(count_distinct(all, &Request::conversation), 40U);
  EXPECT_EQ(in_seconds(all.back().arrival), 900 + 12);
}

TEST_F(RecordedSessions, ScaleAddsSessionsAtTheirOwnPace) {
  const std::vector<Request> all = served(of_chats(200, R"("scale": 3)"));
  ASSERT_EQ(all.size(), 1200U);
  EXPECT_EQ(all[0].arrival, Duration{});
  EXPECT_LE(in_seconds(all.back().arrival), 1993);
  std::map<std::int64_t, std::vector<Request>> sessions;
  std::set<std::uint64_t> blocks;
  for (const Request& each : all) {
    sessions[each.conversation].push_back(each);
    blocks.insert(each.block_hashes.begin(), each.block_hashes.end());
  }
  EXPECT_EQ(blocks.size(), 1 + 600 * 2);  // the system prompt, and two of each session's own
  for (const auto& [name, turns] : sessions) {
    ASSERT_EQ(turns.size(), 2U);
    EXPECT_NEAR(in_seconds(turns[1].arrival - turns[0].arrival), 3, 1e-6);
    EXPECT_EQ(shared_blocks(turns[0], turns[1]), 2);
  }
  EXPECT_EQ(count_distinct(all, &Request::arrival), 1200U);
}

TEST_F(RecordedSessions, AFractionKeepsThatShareOfWholeSessions) {
  for (const double scale : {0.25, 1.5}) {
    const std::vector<Request> all = served(of_chats(200, fmt::format(R"("scale": {})", scale)));
    EXPECT_NEAR(count_distinct(all, &Request::conversation), 200 * scale, 2);
    EXPECT_EQ(all.size(), 2 * count_distinct(all, &Request::conversation));
  }
  EXPECT_EQ(served(of_chats(200, R"("scale": 1e-6)")).size(), 2U);
}

TEST_F(RecordedSessions, ScaleKeepsTheShapeOfADay) {
  std::string text = "time_s,input_tokens,output_tokens\n0,1,1\n";
  for (int i = 0; i < 400; ++i) text += fmt::format("{},1,1\n", 40'000 + 10 * i);
  const std::vector<double> times =
      arrivals_s(served(of_file(text + "86400,1,1", R"("scale": 5)")));
  EXPECT_EQ(std::ranges::count_if(times, [](double t) { return t > 39'100 && t < 44'900; }), 2000);
}

TEST_F(RecordedSessions, CopiesOfLoneRequestsThatShareBlocksAreWarnedOf) {
  const std::string text = "time_s,input_tokens,output_tokens,prefixes\n0,32,1,a:32\n1,32,1,a:32";
  EXPECT_THAT(source_of(of_file(text, R"("scale": 2)"))->warnings(),
              ElementsAre(HasSubstr("names no sessions")));
  EXPECT_FALSE(detail::trace_has_sessions(from_json_text<Workload>(of_file(text))));
  EXPECT_TRUE(detail::trace_has_sessions(from_json_text<Workload>(of_chats(2, ""))));
  EXPECT_TRUE(detail::trace_has_sessions(from_json_text<Workload>(of_file(agent_file()))));
}

TEST_F(RecordedSessions, RepeatDrawsThemAgainWithNewContents) {
  const std::string loop = R"("concurrency": 1, "duration_s": 12)";
  const std::vector<Request> all = served(of_file(agent_file(), loop + R"(, "repeat": true)"));
  EXPECT_THAT(arrivals_s(all), ElementsAre(0, 4, 5, 9, 10));
  EXPECT_EQ(shared_blocks(all.at(0), all.at(2)), 3);
  EXPECT_EQ(shared_blocks(all.at(2), all.at(3)), 5);
  EXPECT_EQ(shared_blocks(all.at(2), all.at(4)), 3);
  const auto once = source_of(of_file(agent_file(), loop));
  EXPECT_EQ(serve(*once).size(), 2U);
  EXPECT_THAT(once->warnings(), Contains(HasSubstr("workload.repeat")));
}

TEST_F(RecordedSessions, SettingsThatWouldDoNothingAreRefused) {
  const auto error = [&](const char* more) {
    return input_error([&] { source_of(of_file(agent_file(), more)); });
  };
  EXPECT_THAT(error(R"("scale": 2, "rate_per_s": 1)"), HasSubstr("trace's own times"));
  EXPECT_THAT(error(R"("repeat": true, "requests": 9)"), HasSubstr("needs rate_per_s"));
  EXPECT_THAT(error(R"("repeat": true, "rate_per_s": 1)"), HasSubstr("never end"));
  EXPECT_THAT(input_error([] { source_of(R"({"repeat": true})"); }), HasSubstr("needs a trace"));
}

TEST_F(RecordedSessions, OneRealSessionGivesAnHourOfTraffic) {
  SKIP_WITHOUT_DATA();
  const auto workload = from_json_text<Workload>(
      trace_workload(data_path("2026/files/agentic_coding_trace.json"),
                     R"("rate_per_s": 0.03, "requests": 3300, "repeat": true)"));
  std::vector<Request> all = serve(*detail::open_requests(workload, Seed(1)));
  ASSERT_EQ(all.size(), 3300U);
  std::ranges::sort(all, {}, &Request::id);
  std::int64_t tokens = 0;
  for (const Request& each : all) {
    tokens += each.input_tokens;
    ASSERT_LT(each.block_runs.size(), 20U);
  }
  EXPECT_EQ(tokens, 100 * 1'508'817);
  EXPECT_EQ(all[34].arrival - all[33].arrival, std::chrono::seconds(1 + 3));
  EXPECT_EQ(shared_blocks(all[0], all[33]), (12'448 + 2882) / 64);
  EXPECT_EQ(shared_blocks(all[33], all[34]), 15'818 / 64);
  EXPECT_EQ(shared_blocks(all[49], all[50]), 237);  // where the file's own ids part
}

}  // namespace
}  // namespace moesim
