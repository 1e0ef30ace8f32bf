// The microbatch that goes through the MoE layers, and its tokens as the router reads them.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "models/routing/router.hpp"
#include "sim/scenario/scenario.hpp"
#include "sim/scheduling/scheduler.hpp"

namespace moesim {

// The tokens that go through the MoE layers together: a step, or one half of it.
struct Pass {
  std::span<const RankStep* const> ranks;
  int part = 0;
  int parts = 1;
  int top_k = 0;
  bool prompts = false;  // whether the step has any

  int tokens = 0;
  int fill_tokens = 0;
  int busiest = 0;  // the tokens of the attention rank that has most
  int replica = 0;  // of those that share an ExpertStage

  int begin(const RankStep& rank) const { return rank.tokens() * part / parts; }
  int end(const RankStep& rank) const { return rank.tokens() * (part + 1) / parts; }
  // The N that capacity is worked out from. Filling uses spare capacity, and adds none.
  int capacity_tokens() const { return fill_tokens < tokens ? tokens - fill_tokens : tokens; }

  void count_tokens();
};

// A pass as the router reads it. Tokens that only fill come last.
struct PassTokens {
  TokenBatch keys;
  std::vector<std::uint16_t> gpus;  // where each is, within the stage
  double weight = 1;                // the tokens that each stands for
};

// Gives each token its keys, from its request, its position and the routing settings.
class TokenKeyer {
 public:
  TokenKeyer(const Scenario& scenario, int tp, Router& router);

  // The tables of a request without traits, and that of any token.
  std::uint32_t plain_table(int domain) const { return plain_[domain]; }
  std::uint32_t reply_table(int domain) const { return replies_[domain]; }
  std::uint32_t table(const Sequence& sequence, int position) const;
  // Whether two tokens of one domain can have different tables.
  bool varies() const {
    return scenario_->routing.narrowing || scenario_->controls.pinning ||
           scenario_->controls.dynamic_temperature;
  }
  TokenKeys keys(const Sequence& sequence, int position) const;

  // Keeps one token in every `stride`.
  void list(const Pass& pass, int stride, PassTokens& tokens) const;

 private:
  double sharpness(double temperature) const;

  const Scenario* scenario_;
  int tp_;
  Router* router_;
  std::vector<std::uint32_t> plain_;
  std::vector<std::uint32_t> replies_;
  double reply_sharpness_ = 1;
  std::uint64_t looping_ = 0;  // of 1,024 replies, those that repeat one token
};

}  // namespace moesim
