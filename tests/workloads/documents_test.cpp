#include "tests/support/files.hpp"
#include "workloads/endless.hpp"
#include "workloads/workload.hpp"

namespace moesim {
namespace {

// Each request ends a second after it arrives.
std::vector<Request> requests_with_turns(RequestSource& source, std::size_t most = 10'000) {
  std::vector<Request> all;
  while (all.size() < most) {
    std::optional<Request> request = source.next();
    if (!request) break;
    for (; request;
         request = source.after(all.back(), all.back().arrival + std::chrono::seconds(1)))
      all.push_back(*request);
  }
  return all;
}

std::vector<Request> requests_of_document(const Path& file) {
  Workload workload;
  workload.trace = file;
  return requests_with_turns(*open_workload(workload, Seed(1)));
}

constexpr std::string_view kTwoSessions =
    R"({"session_id": "a", "input_length": 600, "output_length": 5, "hash_ids": [0], "timestamp": 0}
{"session_id": "b", "input_length": 700, "output_length": 6, "hash_ids": [1], "timestamp": 500}
{"session_id": "a", "input_length": 800, "output_length": 7, "hash_ids": [0], "delay": 250})";

TEST(SessionTraces, ATurnWithADelayWaitsForTheOneBefore) {
  const ScratchFolder folder;
  const std::vector<Request> all = requests_of_document(folder.write("s.jsonl", kTwoSessions));
  ASSERT_EQ(all.size(), 3);
  EXPECT_EQ(std::tuple(all[1].id, all[1].input_tokens, all[1].turn, all[1].conversation),
            std::tuple(1, 800, 1, all[0].conversation));
  EXPECT_EQ(all[1].arrival, std::chrono::milliseconds(1250));
  EXPECT_EQ(std::pair(all[2].id, all[2].arrival),
            std::pair(std::int64_t{2}, Duration(std::chrono::milliseconds(500))));
}

TEST(SessionTraces, EachPassOfARepeatedTraceHasItsOwnSessions) {
  const ScratchFolder folder;
  Workload workload;
  workload.trace = folder.write("s.jsonl", kTwoSessions);
  const std::vector<Request> all =
      requests_with_turns(*detail::open_endless(workload, Seed(1), false), 6);
  ASSERT_EQ(all.size(), 6);
  EXPECT_EQ(std::pair(all[4].id, all[4].input_tokens), std::pair(std::int64_t{4}, 800));
  EXPECT_EQ(all[4].arrival - all[3].arrival, std::chrono::milliseconds(1250));
  EXPECT_EQ(all[4].block_runs, all[3].block_runs);
  EXPECT_NE(all[4].block_runs, all[1].block_runs);
}

TEST(ResultsAsTraces, EachToolsRecordsGiveTheirRequests) {
  const ScratchFolder folder;
  for (
      const std::string_view text :
      {R"({"request_rate": Infinity, "input_lens": [10, 99, 20], "output_lens": [3, 0, 4], "errors": ["", "lost", ""], "start_times": [5.5, 6, 7.5]})",
       "{\n"
       R"("benchmarks": [{"requests": {"successful": [{"prompt_tokens": 20, "output_tokens": 4, "request_start_time": 1790000002.5},
              {"prompt_tokens": 10, "output_tokens": 3, "request_start_time": 1790000000.5}]}}]})",
       R"({"metadata": {"request_start_ns": 1790000000000000000}, "metrics": {"input_sequence_length": {"value": 10}, "output_sequence_length": {"value": 3}}}
              {"metadata": {"request_start_ns": 1790000002000000000}, "metrics": {"input_sequence_length": {"value": 20}, "output_sequence_length": {"value": 4}}})"}) {
    const std::vector<Request> all = requests_of_document(folder.write("result.json", text));
    ASSERT_EQ(all.size(), 2) << text;
    EXPECT_EQ(std::tuple(all[0].input_tokens, all[1].input_tokens, all[1].output_tokens),
              std::tuple(10, 20, 4));
    EXPECT_EQ(all[1].arrival, std::chrono::seconds(2));
  }
}

// The totals are those that the data set's notes give.
TEST(ResultsAsTraces, RealFilesHaveTheirTotals) {
  SKIP_WITHOUT_DATA();
  for (const auto& [name, requests, input] :
       {std::tuple{"agentic_coding_trace.json", 33, 1'508'817},
        {"dynamo_sessions.jsonl", 3, 1200 + (1200 + 50 + 512) + 1500},  // with its history
        {"llmservingsim_workload.jsonl", 300, 258'691},
        {"vllm_detailed_2024.json", 1000, 215'196}}) {
    const std::vector<Request> all = requests_of_document(data_path("2026/files") / name);
    int tokens = 0;
    for (const Request& each : all) tokens += each.input_tokens;
    EXPECT_EQ(std::pair(static_cast<int>(all.size()), tokens), std::pair(requests, input)) << name;
  }
}

}  // namespace
}  // namespace moesim
