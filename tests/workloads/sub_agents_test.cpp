#include "tests/workloads/requests.hpp"
#include "workloads/endless.hpp"

namespace moesim {
namespace {

// Each conversation is a turn, two sub-agents of two turns, and a last turn.
std::string forking_workload(const std::string& arrivals) {
  return "{" + arrivals + R"(, "input_tokens": 32, "output_tokens": 16,
    "conversation": {"turns": 2, "think_time_s": 2, "sub_agents":
      {"chance": 1, "count": 2, "turns": 2, "input_tokens": 64, "output_tokens": 32}}})";
}

constexpr std::string_view kVariedForks = R"({"rate_per_s": 5, "requests": 20000,
  "input_tokens": {"uniform": [1, 99]},
  "conversation": {"turns": {"uniform": [1, 7]}, "sub_agents": {"chance": 0.5,
    "count": {"uniform": [1, 3]}, "turns": {"uniform": [1, 5]}, "output_tokens": {"uniform": [1, 99]}}}})";

TEST(SubAgents, StartFromTheParentWhichWaitsForThemAll) {
  const std::vector<Request> all = served(forking_workload(R"("requests": 6)"));
  ASSERT_THAT(arrivals_s(all), testing::ElementsAre(0, 1, 1, 4, 4, 7));
  EXPECT_EQ(all[1].input_tokens, 48 + 64);
  EXPECT_EQ(all[3].input_tokens, 48 + 96 + 64);
  EXPECT_EQ(all[5].input_tokens, 48 + 32);
  EXPECT_EQ(shared_blocks(all[1], all[2]), 48 / 16);
  EXPECT_EQ(shared_blocks(all[1], all[3]), (48 + 96) / 16);
  EXPECT_EQ(shared_blocks(all[1], all[5]), 48 / 16);
  EXPECT_EQ(shared_blocks(all[0], all[5]), 48 / 16);
  EXPECT_EQ(count_distinct(all, &Request::conversation), 3U);
  EXPECT_EQ(std::ranges::count(all, 0, &Request::turn), 1);
}

TEST(SubAgents, KeepTheClientsAndTheLimits) {
  std::vector<Request> all = served(forking_workload(R"("concurrency": 1, "duration_s": 20)"));
  std::erase_if(all, [](const Request& each) { return each.turn > 0; });
  EXPECT_THAT(arrivals_s(all), testing::ElementsAre(0, 8, 16));
  for (std::size_t limit = 1; limit < 15; ++limit) {
    all = served(forking_workload(R"("concurrency": 2, "requests": )" + std::to_string(limit)));
    EXPECT_EQ(all.size(), limit);
    EXPECT_EQ(count_distinct(all, &Request::id), limit);
  }
}

TEST(SubAgents, AreTheSameAtAnySpeedAndHaveTheirMean) {
  const auto workload = from_json_text<Workload>(kVariedForks);
  const auto by_id = [&](Duration service) {
    std::vector<Request> all = serve(*detail::open_requests(workload, Seed(1)), service);
    std::ranges::sort(all, {}, &Request::id);
    return all;
  };
  const std::vector<Request> slow = by_id(std::chrono::seconds(9));
  EXPECT_TRUE(std::ranges::equal(slow, by_id(Duration{1}), [](const Request& a, const Request& b) {
    return std::tie(a.id, a.input_tokens, a.output_tokens, a.conversation, a.block_runs) ==
           std::tie(b.id, b.input_tokens, b.output_tokens, b.conversation, b.block_runs);
  }));
  // Three of four turns are not the last; half of those fork two sub-agents of three turns.
  EXPECT_NEAR(sub_agent_requests_per_turn(workload.conversation.value_or(Conversation{})), 2.25,
              0.04);
  EXPECT_NEAR(20000.0 / std::ranges::count(slow, 0, &Request::turn), 4 * (1 + 2.25), 0.8);
}

// In a steady state, 1,000 conversations a second make 6,000 requests a second from the start.
TEST(SubAgents, AreUnderWayInAFilledStart) {
  const auto workload = from_json_text<Workload>(forking_workload(R"("rate_per_s": 1000)"));
  const std::vector<Request> all =
      serve(*detail::open_endless(workload, Seed(1), true), std::chrono::milliseconds(400), 24'000);
  EXPECT_NEAR(in_seconds(all.back().arrival), 4, 0.4);
  EXPECT_EQ(count_distinct(all, &Request::id), all.size());
  EXPECT_GT(std::ranges::count(all, 48 + 96 - 1, &Request::precomputed_tokens), 0);
}

TEST(SubAgents, NeedATurnThatIsNotTheLast) {
  EXPECT_THAT(input_error([] { source_of(R"({"conversation": {"turns": 1, "sub_agents": {}}})"); }),
              testing::HasSubstr("at least 2"));
}

}  // namespace
}  // namespace moesim
