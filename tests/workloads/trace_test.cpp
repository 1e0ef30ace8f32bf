#include <unordered_set>

#include "core/csv.hpp"
#include "tests/workloads/requests.hpp"
#include "workloads/traces/trace.hpp"

namespace moesim {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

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
              ElementsAre(testing::AllOf(HasSubstr("several models (large, small)"),
                                         HasSubstr("trace_format.model")),
                          HasSubstr("\"NumImages\" is not read, and 2 requests"),
                          HasSubstr("not read: tenant.")));
  EXPECT_THAT(open(R"({"time_s": 0, "images": [{"url": "a"}], )"
                   R"("usage": {"prompt_tokens": 1, "completion_tokens": 1, "odd_tokens": 1}})")
                  ->warnings(),
              ElementsAre(HasSubstr("\"images\""), HasSubstr("not read: usage.odd_tokens.")));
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

TEST_F(Traces, IdsThatCountUpAreOneRunAndANameStandsForItsWholePrefix) {
  std::string text;
  for (const char* ids : {"1, 2, 3, 4", "1, 2, 7, 8", "9, 2, 3, 4", R"("1", 2.0, "x", "y")",
                          R"(1, 2, "x", "z")", R"(1, "02")"}) {
    text +=
        std::string(R"({"input_length": 2048, "output_length": 1, "hash_ids": [)") + ids + "]}\n";
  }
  const auto workload = from_json_text<Workload>(trace_workload(folder.write("t.jsonl", text)));
  const std::vector<Request> all = drain(*detail::open_requests(workload, Seed(1)));
  ASSERT_EQ(all.size(), 6U);
  EXPECT_THAT(all[0].block_hashes, ElementsAre());
  EXPECT_EQ(all[0].block_runs.size(), 1U);
  EXPECT_EQ(all[1].block_runs.size(), 2U);
  EXPECT_EQ(shared_blocks(all[0], all[1]), 2);
  EXPECT_NE(all[0].blocks().last_name(), all[2].blocks().last_name());
  EXPECT_EQ(shared_blocks(all[0], all[3]), 2);
  EXPECT_EQ(shared_blocks(all[3], all[4]), 3);
  EXPECT_EQ(shared_blocks(all[0], all[5]), 1);
  EXPECT_EQ(Trace(workload).next().value_or(TraceRow{}).block_hashes.size(), 4U);
  EXPECT_EQ(RowReader(workload, {}).next().value_or(TraceRow{}).block_hashes.size(), 4U);
}

TEST_F(Traces, EachNamedPrefixIsARun) {
  const auto all = drain(
      *open("input_tokens,output_tokens,prefixes\n900,1,system:40 a:800\n900,1,system:40 b:800"));
  EXPECT_EQ(all.at(0).block_runs.size(), 2U);
  EXPECT_EQ(all.at(0).block_hashes.size(), 840 / 16);
  EXPECT_EQ(shared_blocks(all.at(0), all.at(1)), 40 / 16);
}

TEST_F(Traces, EveryFormOfLoggedHitsGivesTheSameShare) {
  for (
      const char* text :
      {"time_s,input_tokens,output_tokens,cached_tokens\n0,1000,5,920",
       R"({"time_s": 0, "usage": {"prompt_tokens": 1000, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 920}}})",
       R"({"time_s": 0, "usage": {"input_tokens": 0, "output_tokens": 5, "cache_read_input_tokens": 920, "cache_creation_input_tokens": 80}})",
       "time_s,input_tokens,output_tokens,cache_read_input_tokens\n0,80,5,920",
       "time_s,prompt_tokens,output_tokens,cache_read_input_tokens\n0,1000,5,920"}) {
    const auto source = open(text);
    const Request request = drain(*source).at(0);
    EXPECT_EQ(std::pair(request.input_tokens, request.precomputed_tokens), std::pair(1000, 920))
        << text;
    EXPECT_THAT(source->warnings(), ElementsAre(HasSubstr("(92% of prompt tokens)"))) << text;
  }
}

TEST_F(Traces, LoggedHitsYieldToHashesAndAreCheckedIfNamed) {
  const auto hashed = open("time_s,input_tokens,output_tokens,cached_tokens,hash_ids\n0,9,1,8,[1]");
  EXPECT_EQ(drain(*hashed).at(0).precomputed_tokens, 0);
  EXPECT_THAT(hashed->warnings(), ElementsAre(HasSubstr("are not used")));
  EXPECT_THAT(
      open("time_s,input_tokens,output_tokens,cached_tokens\n0,9,1,n/a\n1,9,1,10")->warnings(),
      ElementsAre(HasSubstr("2 counts of cached tokens")));
  const std::string named = R"("trace_format": {"columns": {"cached_tokens": "hit"}})";
  EXPECT_EQ(drain(*open("input_tokens,output_tokens,hit\n9,1,4", named)).at(0).precomputed_tokens,
            4);
  EXPECT_THAT(input_error([&] { open("input_tokens,output_tokens,hit\n9,1,10", named); }),
              HasSubstr("line 2"));
}

TEST_F(Traces, ALogCanBeNarrowedToOneModel) {
  const std::string text =
      "time_s,model,input_tokens,output_tokens\n0,a,1,1\n1,b,2,2\n2,a,3,0\n3,b,4,4";
  const std::string of_b = R"("trace_format": {"model": "b"})";
  const auto source = open(text, of_b);
  drain(*source);
  EXPECT_THAT(source->warnings(), ElementsAre());
  EXPECT_THAT(read(text, of_b), ElementsAre("0:2:2", "2000:4:4"));
  EXPECT_THAT(input_error([&] { open(text, R"("trace_format": {"model": "c"})"); }),
              HasSubstr("one of: a, b"));
  EXPECT_THAT(input_error([&] { open("input_tokens,output_tokens\n1,1", of_b); }),
              HasSubstr("remove workload.trace_format.model"));
}

TEST_F(Traces, KeysOfDocumentsDoNotMakeJsonLinesADocument) {
  for (const char* extra :
       {R"("suite": "benchmarks")", R"("benchmarks": ["a"])", R"("input_lens": [1, 2])",
        R"("block_size": 16, "requests": [1])", R"("request_start_ns": 5, "metrics": 1)"}) {
    const std::string row =
        std::string(R"({"time_s": 0, "input_tokens": 1, "output_tokens": 2, )") + extra + "}\n";
    EXPECT_THAT(read(row), ElementsAre("0:1:2")) << extra;
    EXPECT_THAT(read(row + row), ElementsAre("0:1:2", "0:1:2")) << extra;
  }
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
