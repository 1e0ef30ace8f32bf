#include <cmath>
#include <numbers>
#include <numeric>
#include <set>

#include "core/statistics.hpp"
#include "models/routing/figures.hpp"
#include "models/routing/health.hpp"
#include "tests/support/files.hpp"

namespace moesim {
namespace {

constexpr Locality kNoLocality{.reuse = 0, .stickiness = 0};
const RoutingSettings kUniformRouting{.source = RoutingSource::kUniform};

Router router_for(const Experts& experts, const RoutingSettings& routing, int layers = 1,
                  const std::vector<std::string>& domains = {"text"}) {
  const Model model{.experts = experts, .layers = std::vector<Layer>(layers, {.moe = true})};
  Warnings warnings;
  return {experts, load_popularity(routing, model, domains, Seed{3}, warnings), routing, Seed{3}};
}

// One layer with these shares.
Router router_with(std::vector<double> shares, int top_k) {
  const Experts experts{static_cast<int>(shares.size()), top_k};
  return {experts, {{{std::move(shares)}}}, kUniformRouting, Seed{3}};
}

TokenBatch first_tokens(const Router& router, int requests, std::uint32_t table = 0) {
  TokenBatch tokens;
  for (int r = 0; r < requests; ++r) tokens.push_back(router.keys(r, r, 0, table));
  return tokens;
}

std::vector<ExpertId> choices_of(const Router& router, const TokenBatch& tokens, int layer = 0) {
  std::vector<ExpertId> choices;
  router.choose(tokens, layer, router.top_k(), choices);
  return choices;
}

std::vector<double> shares_of(const Router& router, const TokenBatch& tokens, int layer = 0) {
  std::vector<double> shares(router.experts());
  const double one = 1.0 / tokens.size();
  for (const ExpertId expert : choices_of(router, tokens, layer)) shares.at(expert) += one;
  return shares;
}

double figure_of(const std::vector<RoutingFigure>& figures, RoutingMeasure measure, int tokens) {
  for (const RoutingFigure& figure : figures) {
    if (figure.measure == measure && figure.tokens == tokens) return figure.value;
  }
  return std::nan("");
}

std::vector<RoutingFigure> figures_of(const Router& router, std::uint32_t table, int requests,
                                      int length) {
  return trace_figures(route_requests(router, table, std::vector<int>(requests, length)),
                       router.experts());
}

TEST(Routing, FiguresOfATraceCountedByHand) {
  // One request chooses {0,1} {1,2} {0,1} {2,3}, and another {0,1}.
  const TokenTrace trace{1, 2, {0, 1, 1, 2, 0, 1, 2, 3, 0, 1}, {0, 4, 5}};
  const std::vector<RoutingFigure> figures = trace_figures(trace, 4);
  EXPECT_DOUBLE_EQ(figure_of(figures, RoutingMeasure::kOverlap, 1), (1 + 1 + 0) / 6.0);
  EXPECT_DOUBLE_EQ(figure_of(figures, RoutingMeasure::kOverlap, 2), (2 + 1) / 4.0);
  EXPECT_DOUBLE_EQ(figure_of(figures, RoutingMeasure::kConsecutive, 2), (3 + 3 + 4) / 3.0);
  EXPECT_DOUBLE_EQ(figure_of(figures, RoutingMeasure::kConsecutive, 4), 4);
  // The shares are 3/5, 4/5, 2/5 and 1/5.
  EXPECT_DOUBLE_EQ(figure_of(figures, RoutingMeasure::kIndependent, 2),
                   4 - (4 + 1 + 9 + 16) / 25.0);
  EXPECT_TRUE(std::isnan(figure_of(figures, RoutingMeasure::kOverlap, 4)));
}

TEST(Routing, UniformTokensTouchTheExpertsOfTheFormula) {
  for (const Experts& experts : {Experts{8, 2}, Experts{60, 4}, Experts{256, 8, 0, 0, 8, 4}}) {
    const auto figures = figures_of(router_for(experts, kUniformRouting, 2), 0, 40, 256);
    for (const int batch : {2, 8, 32, 128}) {
      const double touched =
          experts.count * (1 - std::pow(1 - 1.0 * experts.top_k / experts.count, batch));
      EXPECT_NEAR(figure_of(figures, RoutingMeasure::kConsecutive, batch), touched,
                  0.005 * touched);
    }
  }
}

TEST(Routing, ChoicesFollowPlackettLuce) {
  const std::vector<double> shares{0.9, 0.6, 0.3, 0.2};
  std::vector<double> w = weights_for(shares, 2);
  const double total = std::accumulate(w.begin(), w.end(), 0.0);
  const Router router = router_with(shares, 2);
  constexpr int kTokens = 100'000;
  const std::vector<ExpertId> choices = choices_of(router, first_tokens(router, kTokens));
  std::array<std::array<double, 4>, 4> seen{};
  for (int t = 0; t < kTokens; ++t) seen.at(choices[t]).at(choices[kTokens + t]) += 1.0 / kTokens;
  for (int a = 0; a < 4; ++a) {
    for (int b = 0; b < 4; ++b) {
      EXPECT_NEAR(seen[a][b], a == b ? 0 : w[a] / total * w[b] / (total - w[a]), 0.005);
    }
  }
}

TEST(Routing, GroupsAreFoundExactlyForEverySize) {
  for (std::uint32_t size = 1; size <= kMaxRoutedExperts / 2; ++size) {
    const DrawRules rules{.group_reciprocal = ((1U << kGroupShift) + size - 1) / size};
    for (std::uint32_t next = size; next < kMaxRoutedExperts; next += size) {
      ASSERT_EQ(rules.group_of(next - 1) + 1, next / size) << size;
      ASSERT_EQ(rules.group_of(next), next / size) << size;
    }
  }
}

// Random shapes and settings, as far as one expert taking nearly every token.
TEST(Routing, EveryPathGivesTheSameLegalChoices) {
  Rng rng{11};
  for (int round = 0; round < 150; ++round) {
    const int groups = 1 + rng.below(8);
    const int size = 1 + rng.below(round % 2 == 0 ? 4 : 40);
    const int open = 1 + rng.below(groups);
    const int top_k = 1 + rng.below(std::min(20, open * size));
    const RoutingSettings routing{.load_cv = 4 * rng.uniform() * rng.uniform(),
                                  .cold_tail = 2 * rng.uniform() - 1,
                                  .locality = {rng.uniform(), rng.uniform(), 4 * rng.uniform()}};
    Router router = router_for({groups * size, top_k, 0, 0, groups, open}, routing, 2);
    const std::array tables{router.table({}), router.table({.sharpness = 0.5})};
    TokenBatch tokens;
    for (int t = 0, count = 1 + rng.below(70); t < count; ++t) {
      tokens.push_back(router.keys(t / 9, t / 9, t, tables[rng.below(2)]));
    }
    const std::vector<ExpertId> choices = choices_of(router, tokens, 1);
    router.use_scalar_path();
    ASSERT_EQ(choices, choices_of(router, tokens, 1)) << round;
    for (std::size_t t = 0; t < tokens.size(); ++t) {
      Preference order = router.preference(tokens[t], 1);
      std::set<int> experts;
      std::set<int> used_groups;
      for (int slot = 0; slot < top_k; ++slot) {
        const ExpertId expert = choices[slot * tokens.size() + t];
        ASSERT_EQ(expert, order.next()) << round;
        ASSERT_LT(expert, router.experts()) << round;
        experts.insert(expert);
        used_groups.insert(expert / size);
      }
      ASSERT_EQ(experts.size(), top_k) << round;
      ASSERT_LE(used_groups.size(), open) << round;
    }
  }
}

TEST(Routing, TheNextBestOrderListsOwnGroupsFirstAndEveryExpertOnce) {
  const Router router = router_for({24, 4, 0, 0, 4, 2}, {.load_cv = 1});
  for (int request = 0; request < 50; ++request) {
    Preference order = router.preference(router.keys(request, request, 0, 0), 0);
    std::set<int> experts;
    std::set<int> groups;
    for (int i = 0; i < 24; ++i) {
      const ExpertId expert = order.next();
      experts.insert(expert);
      if (i < 12) groups.insert(expert / 6);
    }
    EXPECT_EQ(groups.size(), 2);
    EXPECT_EQ(experts.size(), 24);
    EXPECT_EQ(*experts.rbegin(), 23);
    EXPECT_EQ(order.next(), kNoExpert);
  }
}

TEST(Routing, BarredExpertsAreNeverChosen) {
  Router router = router_for({16, 2}, kUniformRouting);
  const TokenBatch pinned =
      first_tokens(router, 3000, router.table({.first_expert = 8, .expert_count = 4}));
  router.set_candidate(0, 9, false);
  const std::vector<double> shares = shares_of(router, pinned);
  for (int e = 0; e < 16; ++e) {
    const bool open = e == 8 || e == 10 || e == 11;
    EXPECT_NEAR(shares[e], open ? 2.0 / 3 : 0, open ? 0.03 : 0);
  }
  router.set_candidate(0, 8, false);
  router.set_candidate(0, 10, false);
  std::vector<ExpertId> choices = choices_of(router, pinned);
  EXPECT_EQ(std::count(choices.begin(), choices.begin() + 3000, 11), 3000);
  EXPECT_EQ(std::count(choices.begin(), choices.end(), kNoExpert), 3000);
  router.set_candidate(0, 11, false);
  for (const int k : {1, 2}) {
    router.choose(pinned, 0, k, choices);
    EXPECT_THAT(choices, testing::Each(kNoExpert));
  }
}

TEST(Routing, SyntheticLoadsHaveTheSkewAskedFor) {
  for (const auto& [experts, cv] : {std::pair{Experts{8, 2}, 0.15},
                                    {Experts{128, 8}, 1.1},
                                    {Experts{256, 8, 0, 0, 8, 4}, 0.7}}) {
    const Router router = router_for(experts, {.load_cv = cv}, 4);
    EXPECT_NEAR(figures_of(router, 0, 20'000, 1)[0].value, cv, 0.04 * cv) << experts.count;
  }
}

TEST(Routing, OppositeDomainsHaveOppositeFavourites) {
  Router router = router_for({64, 8}, {.load_cv = 0.8, .domain_correlation = -1}, 1, {"a", "b"});
  const auto a = shares_of(router, first_tokens(router, 5000, router.table({0})));
  const auto b = shares_of(router, first_tokens(router, 5000, router.table({1})));
  EXPECT_LT(b[std::max_element(a.begin(), a.end()) - a.begin()], quantile(b, 0.1));
}

TEST(Routing, LocalityGivesTheOverlapOnPaper) {
  // Top-1 of 64. Two of three neighbouring pairs are in one run, and share its draw with the chance
  // `reuse`. Two tokens both take a favourite with the chance s^2, and the same of two with half
  // it.
  const auto overlap = [](Locality locality, int lag) {
    const Router router = router_for({64, 1}, {.load_cv = 0, .locality = locality}, 4);
    return figure_of(figures_of(router, 0, 200, 100), RoutingMeasure::kOverlap, lag);
  };
  const auto with_chance = [](double same) { return same + (1 - same) / 64; };
  EXPECT_NEAR(overlap({0.6, 0}, 1), with_chance(0.6 * 2 / 3), 0.005);
  EXPECT_NEAR(overlap({0.6, 0}, 4), with_chance(0), 0.005);
  EXPECT_NEAR(overlap({0, 0.8, 2}, 64), with_chance(0.32), 0.01);
  EXPECT_NEAR(overlap({0, 0.8, 2, 50}, 64), with_chance(0), 0.005);
}

TEST(Routing, TemperatureActsOnlyThroughNoise) {
  EXPECT_EQ(sharpness_under_noise(3.5, 0), 1);
  // Against the definition: the best of (log share + Gumbel) / temperature + noise * Gumbel.
  const std::vector<double> shares{0.6, 0.25, 0.1, 0.05};
  constexpr double kTemperature = 2;
  constexpr double kNoise = 0.75;
  constexpr int kTokens = 50'000;
  Rng rng{5};
  const auto gumbel = [&] { return -std::log(rng.exponential()); };
  std::vector<double> defined(4);
  for (int t = 0; t < kTokens; ++t) {
    std::array<double, 4> scores{};
    for (int e = 0; e < 4; ++e) {
      scores[e] = (std::log(shares[e]) + gumbel()) / kTemperature + kNoise * gumbel();
    }
    defined[std::max_element(scores.begin(), scores.end()) - scores.begin()] += 1.0 / kTokens;
  }
  Router router = router_with(shares, 1);
  const auto table = router.table({.sharpness = sharpness_under_noise(kTemperature, kNoise)});
  EXPECT_THAT(shares_of(router, first_tokens(router, kTokens, table)),
              testing::Pointwise(testing::DoubleNear(0.015), defined));
}

TEST(Routing, NoiseLoosensARequestsHoldOnItsExperts) {
  // Without noise it would keep one expert for good. At sharpness 1/2, a quarter of pairs do.
  Router router = router_for({64, 1}, {.load_cv = 0, .locality = {0, 1, 1}}, 1);
  const auto figures = figures_of(router, router.table({.sharpness = 0.5}), 100, 300);
  EXPECT_NEAR(figure_of(figures, RoutingMeasure::kOverlap, 1), 0.25 + 0.75 / 64, 0.01);
}

TEST(Routing, LogitsAreGumbelAndAgreeWithTheChoices) {
  const Router router = router_for({16, 4}, {.load_cv = 0, .locality = kNoLocality});
  const TokenBatch tokens = first_tokens(router, 2000);
  const std::vector<ExpertId> choices = choices_of(router, tokens);
  std::vector<double> all;
  for (std::size_t t = 0; t < tokens.size(); ++t) {
    const std::vector<double> logits = router.logits(tokens[t], 0);
    std::vector<ExpertId> order(16);
    std::iota(order.begin(), order.end(), 0);
    std::sort(order.begin(), order.end(), [&](int a, int b) { return logits[a] > logits[b]; });
    for (int slot = 0; slot < 4; ++slot) ASSERT_EQ(order[slot], choices[slot * tokens.size() + t]);
    all.insert(all.end(), logits.begin(), logits.end());
  }
  EXPECT_NEAR(mean(all), std::numbers::egamma, 0.03);
  EXPECT_NEAR(quantile(all, 0.5), -std::log(std::numbers::ln2), 0.03);
}

TEST(Routing, ATraceIsReplayedAndThenGoesOnByLoad) {
  const ScratchFolder folder;
  const Path file = folder.write("t.jsonl", R"({"request": 0, "experts": [[3, 1]]}
                                               {"request": 0, "experts": [[0, 2]]})");
  const Router router = router_for({4, 2}, {.source = RoutingSource::kTokens, .file = file});
  EXPECT_THAT(route_requests(router, 0, std::array{3}).experts,
              testing::ElementsAre(3, 1, 0, 2, 3, 1));
  Preference order = router.preference(router.keys(0, 0, 0, 0), 0);
  EXPECT_THAT((std::array{order.next(), order.next(), order.next(), order.next()}),
              testing::UnorderedElementsAre(0, 1, 2, 3));
}

TEST(Routing, ChoicesReproduceMeasuredLoads) {
  SKIP_WITHOUT_DATA();
  for (const auto& [name, counts] : {std::pair{"deepseek-v3", "deepseek-v3_decode_in1000out1000"},
                                     {"qwen3-30b-a3b", "qwen3-30b-a3b_decode"},
                                     {"olmoe-1b-7b", "olmoe_github_layers0-7-15"}}) {
    const auto model = model_catalog().load<Model>(name);
    Warnings warnings;
    const ExpertLoad all =
        read_shares(data_path("routing/counts") / (std::string(counts) + ".json"), model, warnings);
    const ExpertLoad wanted{all[0], all[all.size() / 2 + 2], all.back()};
    const Router router(model.experts, {{wanted}}, {.source = RoutingSource::kCounts}, Seed{1});
    const TokenBatch tokens = first_tokens(router, 600'000);
    for (int layer = 0; layer < 3; ++layer) {
      const std::vector<double> shares = shares_of(router, tokens, layer);
      double misplaced = 0;
      for (int e = 0; e < router.experts(); ++e)
        misplaced += std::abs(shares[e] - wanted[layer][e]);
      const auto hottest = std::ranges::max_element(wanted[layer]) - wanted[layer].begin();
      EXPECT_LT(misplaced / router.top_k(), 0.02) << name;
      EXPECT_NEAR(shares[hottest] / wanted[layer][hottest], 1, 0.02) << name;
    }
  }
}

HealthMeasures health_of(const std::vector<double>& logits, const std::vector<ExpertId>& chosen) {
  HealthMeter meter(static_cast<int>(logits.size()));
  meter.add(logits, chosen);
  return meter.measures();
}

TEST(RouterHealth, ZLossAndEntropy) {
  EXPECT_NEAR(health_of({10, 0, 0, 0}, {0}).z_loss, 100.003, 5e-4);
  EXPECT_NEAR(health_of({1, 0, 0, 0}, {0}).z_loss, 3.040, 5e-4);
  EXPECT_NEAR(health_of({0.1, 0.1, 0.1, 0.1}, {0}).z_loss, 2.209, 5e-4);
  EXPECT_DOUBLE_EQ(health_of({2, 2, 2, 2}, {0}).entropy, std::log(4));
}

TEST(RouterHealth, BalanceLossIsOneWhenEvenAndEOverKWhenCollapsed) {
  EXPECT_DOUBLE_EQ(health_of({0, 0, 0, 0}, {0, 1, 2, 3}).balance_hard, 1);
  const double never = -std::numeric_limits<double>::infinity();
  const HealthMeasures collapsed = health_of({0, 0, never, never, never, never}, {0, 1});
  EXPECT_DOUBLE_EQ(collapsed.balance_hard, 3);
  EXPECT_DOUBLE_EQ(collapsed.balance_soft, 3);
  // P = (2.2, 1.4, 1.1, 1.3) / 6 and f = (4, 4, 2, 2) / 12.
  EXPECT_DOUBLE_EQ(
      health_of({std::log(2.2), std::log(1.4), std::log(1.1), std::log(1.3)}, {0, 0, 1, 1, 2, 3})
          .balance_hard,
      16.0 / 15);
}

}  // namespace
}  // namespace moesim
