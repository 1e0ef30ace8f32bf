#include <unordered_set>

#include "core/csv.hpp"
#include "tests/workloads/requests.hpp"

namespace moesim {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string trace_workload(const Path& file, const std::string& more = "") {
  return R"({"trace": ")" + file.string() + '"' + (more.empty() ? "" : ", " + more) + "}";
}

class Traces : public testing::Test {
 protected:
  std::unique_ptr<RequestSource> open(const std::string& text, const std::string& more = "") {
    return source_of(trace_workload(folder.write("trace.csv", text), more));
  }

  // "milliseconds:input:output" for each request.
  std::vector<std::string> read(const std::string& text, const std::string& more = "") {
    std::vector<std::string> rows;
    for (const Request& request : drain(*open(text, more))) {
      rows.push_back(std::to_string(request.arrival / std::chrono::milliseconds{1}) + ":" +
                     std::to_string(request.input_tokens) + ":" +
                     std::to_string(request.output_tokens));
    }
    return rows;
  }

  std::string error(const std::string& text) {
    return input_error([&] { open(text); });
  }

  ScratchFolder folder;
};

TEST_F(Traces, EverySpellingOfATimeGivesTheSameRequests) {
  const std::vector<std::pair<std::string, std::string>> spellings{
      {"2023-11-16 23:59:59.5000000", "2023-11-17 00:00:01"},
      {"2023-11-16T23:59:59.5Z", "2023-11-17T01:00:01+01:00"},
      {"2023/11/16 23:59:59,5 UTC", "2023/11/16 19:00:01 -0500"},
      {"16/11/2023 23:59:59.5", "17/11/2023 00:00:01"},
      {"11/16/2023 11:59:59.5 PM", "11/17/2023 12:00:01 AM"},
      {"11/12/23 23:59:59.5", "11/13/23 0:00:01"},
      {"16.11.2023 23:59:59.5", "17.11.2023 00:00:01"},
      {"Nov 16, 2023 23:59:59.5", "17 November 2023 00:00:01"},
      {"1700179199.5", "1700179201"},
      {"1700179199500000000", "1700179201000000000"}};
  for (const auto& [first, second] : spellings) {
    std::string text = "GeneratedTokens;TIMESTAMP;ContextTokens\n";
    text.append("4;").append(second).append(";3.0\n2;").append(first).append(";1\n");
    EXPECT_THAT(read(text), ElementsAre("0:1:2", "1500:3:4")) << first;
  }
}

TEST_F(Traces, AnAmbiguityNamesTheSettingThatSettlesIt) {
  const std::string dates =
      "time,input_tokens,output_tokens\n01/02/2024 0:00,1,1\n02/02/2024 0:00,1,1";
  EXPECT_THAT(error(dates), HasSubstr("trace_format.date_order"));
  EXPECT_THAT(read(dates, R"("trace_format": {"date_order": "day_first"})"),
              ElementsAre("0:1:1", "86400000:1:1"));
  const std::string numbers = "t,in,out\n10,1,2\n30,3,4\n";
  EXPECT_THAT(error(numbers), HasSubstr("columns.input_tokens to one of: t,in,out"));
  EXPECT_THAT(error("time,input_tokens,output_tokens\n1,1,1\n2,1,1"), HasSubstr("time_unit"));
  EXPECT_THAT(read(numbers, R"("time_scale": 0.5, "trace_format": {"time_unit": "ms",
                "columns": {"time": "t", "input_tokens": "in", "output_tokens": "out"}})"),
              ElementsAre("0:1:2", "10:3:4"));
}

TEST_F(Traces, FailedRequestsAreCountedAndBadRowsNamed) {
  const auto source = open("time_s,input_tokens,output_tokens\n0,5,0\n1,5,5\n2,5,\n");
  EXPECT_EQ(drain(*source).at(0).arrival, Duration{});
  EXPECT_EQ(source->failed_rows(), 2);
  EXPECT_THAT(source->warnings(), ElementsAre(HasSubstr("2 rows")));
  EXPECT_THAT(error("time_s,input_tokens,output_tokens\n0,1,1\n1,-4,1"), HasSubstr("line 3"));
  EXPECT_THAT(error("time_s,input_tokens,output_tokens\n0,1,1\n1e300,4,1"), HasSubstr("30 years"));
  EXPECT_THAT(error("{\"input_length\": 1, \"output_length\": 1}\n{\"in"), HasSubstr("line 2"));
}

TEST_F(Traces, LimitsAndOtherArrivalsApplyToATrace) {
  const std::string text = "time_s,input_tokens,output_tokens\n0,1,1\n5,2,2\n9,3,3\n";
  EXPECT_THAT(read(text, R"("duration_s": 6)"), ElementsAre("0:1:1", "5000:2:2"));
  EXPECT_THAT(read(text, R"("requests": 1)"), ElementsAre("0:1:1"));
  EXPECT_THAT(read(text, R"("concurrency": 2)"), ElementsAre("0:1:1", "0:2:2"));
}

TEST_F(Traces, JsonLogsGiveClassesAndConversations) {
  const auto requests = drain(*open(
      R"({"chat_id": 1, "parent_chat_id": -1, "kind": "b", "usage": {"prompt_tokens": 9, "completion_tokens": 1}}
         {"chat_id": 2, "parent_chat_id": 1, "kind": "a", "usage": {"prompt_tokens": 19, "completion_tokens": 1}}
         {"chat_id": 3, "parent_chat_id": 2, "kind": "a", "usage": {"prompt_tokens": 29, "completion_tokens": 1}})",
      R"("classes": [{"name": "a"}, {"name": "b"}], "trace_format": {"columns": {"class": "kind"}})"));
  ASSERT_EQ(requests.size(), 3U);
  EXPECT_EQ(requests[0].request_class, 1);
  EXPECT_EQ(requests[2].input_tokens, 29);
  EXPECT_EQ(requests[2].conversation, requests[0].conversation);
}

TEST_F(Traces, JsonMayBeOneListOrHaveComments) {
  const std::string first = R"({"time_s": 2, "input_tokens": 1, "output_tokens": 2})";
  const std::string second = "{\"time_s\": 3, \"input_tokens\": 3, \"output_tokens\": 4}";
  const std::vector<std::string> texts{"[\n  " + first + ",\n  " + second + "\n]\n",
                                       "[" + second + "," + first + "]",
                                       "// exported on Monday\n" + first + "\n# a gap\n" + second};
  for (const std::string& text : texts) {
    EXPECT_THAT(read(text), ElementsAre("0:1:2", "1000:3:4")) << text;
  }
  EXPECT_THAT(error("[" + first + R"(, {"input_tokens": -1}])"),
              HasSubstr("item 2, key \"input_tokens\""));
  EXPECT_THAT(error("[" + first + ","), HasSubstr("not one whole JSON list"));
  EXPECT_THAT(error("time_s,input_tokens,output_tokens\nn/a,1,1"), HasSubstr("must be a number"));
}

TEST_F(Traces, AnyUsualNameOfATimeMayEndInItsUnit) {
  for (const auto& [name, later] : {std::pair{"arrival_time_ns", "1500000000"},
                                    {"arrivalTimeMs", "1500"},
                                    {"Start time (seconds)", "1.5"},
                                    {"created_at_us", "1500000"}}) {
    const std::string text =
        std::string(name) + ",input_toks,output_toks\n0,1,2\n" + later + ",3,4";
    EXPECT_THAT(read(text), ElementsAre("0:1:2", "1500:3:4")) << name;
  }
}

TEST_F(Traces, TheDateMayHaveAColumnOfItsOwn) {
  for (const char* rows :
       {"Date,Time,input_tokens,output_tokens\n2024-05-12,23:59:59.5,1,2\n2024-05-13,0:00:01,3,4",
        "time,day,input_tokens,output_tokens\n11:59:59.5 PM,5/12/2024,1,2\n12:00:01 "
        "AM,5/13/2024,3,4",
        "date,time,input_tokens,output_tokens\n2024-05-12 00:00:00,23:59:59.5,1,2\n"
        "2024-05-13 00:00:00,00:00:01,3,4",
        "date,input_tokens,output_tokens\n2024-05-12 23:59:59.5,1,2\n2024-05-13 00:00:01,3,4"}) {
    EXPECT_THAT(read(rows), ElementsAre("0:1:2", "1500:3:4")) << rows;
    EXPECT_THAT(open(rows)->warnings(), ElementsAre()) << rows;
  }
  EXPECT_THAT(open("date,input_tokens,output_tokens\n2024-05-12,1,2")->warnings(),
              testing::Contains(HasSubstr("no known column of times")));
}

TEST_F(Traces, ColumnsThatAreNotReadAreNamed) {
  const std::string text =
      "id,time_s,Model,NumImages,videos,tenant,input_tokens,output_tokens\n"
      "1,0,small,0,0,a,1,1\n2,1,large,2,0,a,1,1\n3,2,small,1,0,b,1,1\n";
  EXPECT_THAT(open(text)->warnings(),
              ElementsAre(HasSubstr("several models (large, small)"),
                          HasSubstr("\"NumImages\" is not read, and 2 requests"),
                          HasSubstr("not read: tenant.")));
  EXPECT_THAT(open(R"({"time_s": 0, "images": [{"url": "a"}], )"
                   R"("usage": {"prompt_tokens": 1, "completion_tokens": 1, "cached_tokens": 1}})")
                  ->warnings(),
              ElementsAre(HasSubstr("\"images\""), HasSubstr("not read: usage.cached_tokens.")));
  EXPECT_THAT(
      open("time_s,input_tokens,output_tokens\n0,1,1",
           R"("trace_format": {"date_order": "day_first", "block_tokens": 16})")
          ->warnings(),
      ElementsAre(HasSubstr("date_order has no effect"), HasSubstr("block_tokens has no effect")));
}

TEST_F(Traces, RoundedTimesAreWarnedOfWhileTheyAreReplayed) {
  std::string rounded = "time,input_tokens,output_tokens\n";
  std::string exact = rounded;
  for (int i = 0; i < 60; ++i) {  // 20 a minute
    const std::string minute = "2024-05-12 10:0" + std::to_string(i / 20);
    rounded += minute + ",1,1\n";
    exact += minute + ":" + std::to_string(10 + i % 20) + ",1,1\n";
  }
  EXPECT_THAT(open(rounded)->warnings(),
              ElementsAre(testing::AllOf(HasSubstr("rounded to 60 s"), HasSubstr("to 0.333 "))));
  EXPECT_THAT(open(rounded, R"("rate_per_s": 1)")->warnings(), ElementsAre());
  EXPECT_THAT(open(exact)->warnings(), ElementsAre());
}

TEST_F(Traces, PublishedTracesHaveTheirKnownSums) {
  SKIP_WITHOUT_DATA();
  CsvReader table(data_path("traces/expected.csv"));
  while (table.next()) {
    const std::string name(table.text("file"));
    SCOPED_TRACE(name);
    const auto requests = requests_of(trace_workload(data_path("traces/" + name)));
    double inputs = 0;
    double outputs = 0;
    double hits = 0;
    std::unordered_set<std::uint64_t> seen;
    for (const Request& request : requests) {
      inputs += request.input_tokens;
      outputs += request.output_tokens;
      int blocks = 0;
      for (const std::uint64_t hash : request.block_hashes)
        blocks += seen.insert(hash).second ? 0 : 1;
      hits += std::min(blocks * request.block_tokens, request.input_tokens);
    }
    EXPECT_EQ(std::ssize(requests), table.integer("rows"));
    EXPECT_EQ(inputs, table.number("input_tokens"));
    EXPECT_EQ(outputs, table.number("output_tokens"));
    EXPECT_NEAR(in_seconds(requests.back().arrival), table.number("duration_s"), 1e-6);
    EXPECT_EQ(hits, table.optional_number("prefix_hit_tokens_infinite_cache").value_or(0));
  }
}

}  // namespace
}  // namespace moesim
