#include "models/routing/recordings.hpp"

#include "tests/support/files.hpp"

namespace moesim {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Recordings : public testing::Test {
 protected:
  TokenTrace trace(const std::string& text) {
    return read_token_trace(folder.write("trace.jsonl", text), warnings);
  }
  ExpertLoad counts(const std::string& text) { return read_counts(folder.write("c.json", text)); }

  ScratchFolder folder;
  Warnings warnings;
};

TEST_F(Recordings, CountsAreSummedOverSteps) {
  EXPECT_EQ(counts(R"({"logical_count": [[[0, 0], [1, 2]], [[0, 0], [3, 4]]]})"),
            (ExpertLoad{{0, 0}, {4, 6}}));
  EXPECT_THAT(input_error([&] { counts(R"({"logical_count": [[1, 2], [3]]})"); }),
              HasSubstr("logical_count[1]: must list 2 counts"));
  EXPECT_THAT(input_error([&] { counts(R"({"logical_count": [[0, 0]]})"); }), HasSubstr("zeros"));
}

TEST_F(Recordings, TokensAreGroupedByRequestAndPutInOrder) {
  const TokenTrace read = trace(R"({"request": "a", "pos": 1, "experts": [[2, 3]]}
{"request": "b", "pos": 0, "experts": [[4, 0]]}
{"request": "a", "pos": 0, "experts": [[0, 1]]}
{"request": "b", "pos": 1, "exp)");
  EXPECT_THAT(read.experts, ElementsAre(0, 1, 2, 3, 4, 0));
  EXPECT_THAT(read.request_starts, ElementsAre(0, 2, 3));
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("line 4 is cut off")));
  EXPECT_EQ(count_choices(read, experts_seen(read)), (ExpertLoad{{2, 1, 1, 1, 1}}));
}

// Both encode two tokens of three layers, the first dense: [[0,0],[1,2],[2,3]],
// [[0,0],[3,0],[0,1]].
TEST_F(Recordings, ReadsTheResponsesOfVllmAndSglang) {
  const std::string vllm =
      "{\n\"choices\": [{\"routed_experts\": \""
      "k05VTVBZAQA/"
      "AHsnZGVzY3InOiAnfHUxJywgJ2ZvcnRyYW5fb3JkZXInOiBGYWxzZSwgJ3NoYXBlJzogKDIsIDMsIDIpLCB9CgAAAQIC"
      "AwAAAwAAAQ=="
      "\"}]\n}";
  const std::string sglang =
      R"({"meta_info": {"prompt_tokens": 2, "completion_tokens": 1, "routed_experts": ")"
      "AAAAAAAAAAABAAAAAgAAAAIAAAADAAAAAAAAAAAAAAADAAAAAAAAAAAAAAABAAAA"
      "\"}}";
  for (const std::string& response : {vllm, sglang}) {
    const TokenTrace read = trace(response);
    EXPECT_EQ(read.top_k, 2);
    EXPECT_THAT(read.experts, ElementsAre(1, 2, 2, 3, 3, 0, 0, 1));
  }
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("it looks like 2")));
}

TEST_F(Recordings, BadTracesNameTheLine) {
  const auto error = [&](const std::string& text) { return input_error([&] { trace(text); }); };
  EXPECT_THAT(error("{\"experts\": [[1, 2]]}\n{\"experts\": [[3, 3]]}"), HasSubstr("line 2"));
  EXPECT_THAT(error("{\"experts\": [[1, 2]]}\n{\"experts\": [[3]]}"), HasSubstr("line 2"));
  EXPECT_THAT(error(R"({"choices": [{"text": ""}]})"), HasSubstr("--enable-return-routed-experts"));
  EXPECT_THAT(error(R"({"choices": [{"routed_experts": "!!!!"}]})"), HasSubstr("base64"));
  EXPECT_THAT(error(""), HasSubstr("no routed tokens"));
}

TEST_F(Recordings, ReadsRealFiles) {
  SKIP_WITHOUT_DATA();
  const TokenTrace mixtral =
      read_token_trace(data_path("routing/tokens/mixtral-8x7b_40requests.jsonl"), warnings);
  EXPECT_EQ(mixtral.requests(), 40U);
  EXPECT_EQ(mixtral.layers, 32);
  EXPECT_EQ(experts_seen(mixtral), 8);
  const ExpertLoad load = read_counts(data_path("routing/counts/deepseek-v3_prefill_in1024.json"));
  EXPECT_EQ(load.size(), 61U);
  EXPECT_EQ(load[0].size(), 256U);
}

}  // namespace
}  // namespace moesim
