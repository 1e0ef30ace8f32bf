// Dispatch and combine: the all-to-all that takes tokens to their experts and back.
#pragma once

#include <span>
#include <vector>

#include "sim/experts/locations.hpp"
#include "sim/experts/pass.hpp"
#include "sim/experts/stage_site.hpp"

namespace moesim {

ExchangeMode exchange_mode(AllToAll kind, bool prompts);

namespace detail {

constexpr bool is_deepep(AllToAll kind) {
  return kind == AllToAll::kDeepEp || kind == AllToAll::kDeepEpNormal ||
         kind == AllToAll::kDeepEpLowLatency;
}

// The experts' kernel moves the tokens too, so its time includes the exchange.
bool fuses_exchange(const StageSite& site);

}  // namespace detail

// Sends tokens to their experts and back. Where an expert is cut over several GPUs, or GPUs form
// groups, a token goes to one GPU of the group, which gathers its tokens and sums the results.
class TokenExchange {
 public:
  TokenExchange(const StageSite& site, Warnings& warnings);

  // Adds to `time.exchange` and `time.sent`.
  void run(const Pass& pass, const PassTokens& tokens, std::span<const ExpertId> choices,
           const detail::ExpertLocations& locations, ExpertTime& time);
  // Of the last run.
  double received(int rank) const { return received_[group_of_rank_[rank]]; }

  // The same on average, if routing is even. Returns the tokens that a rank receives.
  double add_expected(int tokens, int busiest, bool prompts, ExpertTime& time) const;

 private:
  // What even routing comes to when each GPU has one token.
  struct EvenUnit {
    LinkLoad load;
    LinkBytes sent;
    double received = 0;
  };

  EvenUnit even_unit(ExchangeMode mode, const Experts& experts);
  bool sends_to_each_expert(ExchangeMode mode) const;
  void add_time(ExchangeMode mode, const LinkLoad& load, double most_received,
                ExpertTime& time) const;
  void count_messages(ExchangeMode mode, const PassTokens& tokens,
                      std::span<const ExpertId> choices, const detail::ExpertLocations& locations);
  LinkBytes sum_up(ExchangeMode mode);

  AllToAll kind_;
  int group_gpus_;
  bool gathers_tokens_;
  int tp_;
  EngineCosts costs_;
  Bytes hidden_state_;
  Bytes dispatched_;
  Collectives stage_;
  Collectives group_;
  std::vector<int> group_of_rank_;
  TokenTraffic traffic_;
  std::vector<double> received_;  // by group
  std::vector<int> only_group_;   // by expert; -1 if it has several copies
  std::vector<unsigned> turns_;   // by expert: its copies take tokens in turn
  EvenUnit even_decode_;
  EvenUnit even_prompts_;
  bool fused_;
};

}  // namespace moesim
