#include <cmath>
#include <numbers>
#include <set>

#include "core/statistics.hpp"
#include "tests/workloads/requests.hpp"

namespace moesim {
namespace {

using testing::HasSubstr;

std::vector<double> gaps_of(const std::vector<Request>& requests) {
  std::vector<double> gaps(requests.size() - 1);
  for (std::size_t i = 0; i < gaps.size(); ++i) {
    gaps[i] = in_seconds(requests[i + 1].arrival - requests[i].arrival);
  }
  return gaps;
}

std::vector<double> prompts_of(const std::string& settings) {
  std::vector<double> lengths;
  for (const Request& request : requests_of(R"({"requests": 20000, )" + settings + "}")) {
    lengths.push_back(request.input_tokens);
  }
  return lengths;
}

TEST(Arrivals, GammaGapsHaveTheirMeanAndSpread) {
  for (const double shape : {1.0, 0.25, 100.0}) {
    const auto requests = requests_of(R"({"rate_per_s": 50, "requests": 40000, "burstiness": )" +
                                      std::to_string(shape) + "}");
    EXPECT_EQ(requests[0].arrival, Duration{});
    EXPECT_NEAR(mean(gaps_of(requests)) * 50, 1, 0.03);
    EXPECT_NEAR(coefficient_of_variation(gaps_of(requests)) * std::sqrt(shape), 1, 0.03);
  }
}

TEST(Arrivals, ADailyCycleKeepsTheMeanAndCrowdsThePeak) {
  const auto requests = requests_of(
      R"({"rate_per_s": 400, "duration_s": 100, "daily_cycle": {"period_s": 100, "amplitude": 1}})");
  const auto busy = std::ranges::count_if(
      requests, [](const Request& r) { return std::abs(in_seconds(r.arrival) - 50) < 25; });
  EXPECT_NEAR(requests.size(), 40000, 600);
  // The integral of 1 + cos over the half period around the peak.
  EXPECT_NEAR(1.0 * busy / requests.size(), 0.5 + 1 / std::numbers::pi, 0.01);
}

TEST(Arrivals, AClosedLoopReplacesEachRequestThatEnds) {
  const auto source = source_of(R"({"concurrency": 2, "requests": 3})");
  const std::vector<Request> first = drain(*source);
  ASSERT_EQ(first.size(), 2U);
  const Request third = source->after(first[1], Duration{7}).value_or(Request{});
  EXPECT_EQ(third.id, 2);
  EXPECT_EQ(third.arrival, Duration{7});
  EXPECT_FALSE(source->after(first[0], Duration{9}));
  EXPECT_EQ(source->progress(), 1);
}

TEST(Arrivals, AClosedLoopOfInstantRejectionsEnds) {
  const auto source = source_of(R"({"concurrency": 1, "duration_s": 5})");
  auto request = source->next();
  while (request) request = source->after(*request, Duration{});
  EXPECT_THAT(source->warnings(), testing::ElementsAre(HasSubstr("stopped early")));
}

TEST(Lengths, FollowTheirDistributions) {
  const auto uniform = prompts_of(R"("input_tokens": {"uniform": [1, 3]})");
  EXPECT_NEAR(std::ranges::count(uniform, 3) / 20000.0, 1.0 / 3, 0.01);
  const auto lognormal =
      prompts_of(R"("input_tokens": {"lognormal": {"mean": 900, "sigma": 0.5}})");
  EXPECT_NEAR(mean(lognormal), 900, 10);
  EXPECT_NEAR(quantile(lognormal, 0.5), 900 * std::exp(-0.125), 10);
  EXPECT_NEAR(mean(prompts_of(R"("input_tokens": {"choice": [10, 50], "weights": [3, 1]})")), 20,
              0.4);
  // E[min(X, m)] = m (1 - 1/e) for an exponential of mean m.
  EXPECT_NEAR(mean(prompts_of(R"("input_tokens": {"exponential": {"mean": 500}, "max": 500})")),
              500 * (1 - std::exp(-1)), 4);
}

TEST(Lengths, DoNotDependOnTheRate) {
  const std::string lengths = R"("input_tokens": {"normal": {"mean": 500, "std": 100}})";
  EXPECT_EQ(prompts_of(lengths), prompts_of(lengths + R"(, "rate_per_s": 3, "burstiness": 0.5)"));
}

constexpr std::string_view kMixedWorkload = R"({
  "rate_per_s": 1000, "duration_s": 20, "output_tokens": 7,
  "classes": [{"name": "chat", "share": 3, "input_tokens": {"uniform": [5, 9]}},
              {"name": "code", "share": 1, "domain": "code", "priority": "low"}],
  "mix_changes": [{"at_s": 10, "shares": [0, 1]}]})";

TEST(Classes, ShareTheArrivalsUntilTheMixChanges) {
  std::vector<double> early;
  for (const Request& request : requests_of(std::string(kMixedWorkload))) {
    ASSERT_EQ(request.output_tokens, 7);
    ASSERT_EQ(request.domain, request.request_class);
    ASSERT_EQ(request.priority == Priority::kLow, request.request_class == 1);
    if (request.arrival < Seconds{10}) early.push_back(request.request_class);
    ASSERT_TRUE(request.arrival < Seconds{10} || request.request_class == 1);
  }
  EXPECT_NEAR(mean(early), 0.25, 0.015);
}

TEST(Workload, SurvivesWritingAndReading) {
  for (const std::string_view json :
       {kMixedWorkload, std::string_view(R"({"trace": "/t.csv", "time_scale": 2})"),
        std::string_view(R"({"concurrency": 2, "conversation": {"turns": {"choice": [1, 2]}},
                             "input_tokens": {"lognormal": {"mean": 9, "sigma": 1}, "max": 99}})")}) {
    const std::string written = to_json_text(from_json_text<Workload>(json));
    EXPECT_EQ(to_json_text(from_json_text<Workload>(written)), written);
  }
}

TEST(Conversations, EachTurnExtendsTheOneBefore) {
  const auto source = source_of(R"({"requests": 5, "input_tokens": 32, "output_tokens": 16,
    "system_prompt_tokens": 40, "conversation": {"turns": 3, "think_time_s": 2}})");
  const std::vector<Request> first = drain(*source);
  ASSERT_EQ(first.size(), 2U);  // of three turns, and of the two that are left
  const Request second = source->after(first[0], to_clock(Seconds{1})).value_or(Request{});
  EXPECT_EQ(second.arrival, Seconds{3});
  EXPECT_EQ(second.input_tokens, 40 + 32 + 16 + 32);
  EXPECT_EQ(second.topic, first[0].topic);
  EXPECT_TRUE(std::ranges::equal(first[0].block_hashes, std::span(second.block_hashes).first(5)));
  // Two blocks of 16 lie wholly in the system prompt.
  EXPECT_EQ(first[0].block_hashes[1], first[1].block_hashes[1]);
  EXPECT_NE(first[0].block_hashes[2], first[1].block_hashes[2]);
  const Request last = source->after(first[1], Duration{}).value_or(Request{});
  EXPECT_EQ(last.id, 4);
  EXPECT_FALSE(source->after(last, last.arrival));
}

TEST(Conversations, ChangeTopicByChance) {
  const auto source = source_of(R"({"requests": 400, "input_tokens": 1, "output_tokens": 1,
                    "conversation": {"turns": 400, "topic_change": 0.25}})");
  std::set<std::uint32_t> topics;
  for (auto turn = source->next(); turn; turn = source->after(*turn, Duration{})) {
    topics.insert(turn->topic);
  }
  EXPECT_NEAR(topics.size(), 100, 26);  // three standard deviations of Binomial(399, 1/4)
}

TEST(Workload, RefusesSettingsThatItWouldIgnore) {
  const auto error = [](const char* json) { return input_error([&] { source_of(json); }); };
  EXPECT_THAT(error(R"({"rate_per_s": 1, "concurrency": 2})"), HasSubstr("keep one"));
  EXPECT_THAT(error(R"({"burstiness": 2})"), HasSubstr("needs rate_per_s"));
  EXPECT_THAT(error(R"({"duration_s": 2})"), HasSubstr("needs rate_per_s or concurrency"));
  EXPECT_THAT(error(R"({"trace": "t.csv", "input_tokens": 5})"), HasSubstr("gives the lengths"));
  EXPECT_THAT(error(R"({"input_tokens": {"uniform": [9, 1]}})"), HasSubstr("input_tokens.uniform"));
  EXPECT_THAT(error(R"({"output_tokens": 0})"), HasSubstr("at least 1"));
  EXPECT_THAT(error(R"({"rate_per_s": 1e9, "duration_s": 1e6})"), HasSubstr("10 billion"));
}

}  // namespace
}  // namespace moesim
