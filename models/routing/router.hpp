// The simulated router, which chooses each token's experts in each MoE layer.
#pragma once

#include <bitset>
#include <map>
#include <span>
#include <vector>

#include "models/routing/draw.hpp"
#include "models/routing/popularity.hpp"

namespace moesim {

// What sets one token's scores apart from another's, besides chance.
struct Temperament {
  int domain = 0;
  double sharpness = 1;  // factor on the logits, relative to the noise: sharpness_under_noise
  int first_expert = 0;  // with `expert_count` > 0, the only experts that it may choose
  int expert_count = 0;

  // NOLINTNEXTLINE(modernize-use-nullptr): it takes the 0 in a generated comparison for a pointer
  friend auto operator<=>(const Temperament&, const Temperament&) = default;
};

// A token's experts from best to worst, worked out as they are asked for.
class Preference {
 public:
  Preference(const DrawRules& rules, const TokenKeys& token, std::span<const double> weights,
             std::span<const ExpertId> recorded)
      : rules_(rules), token_(token), weights_(weights), recorded_(recorded) {}

  // kNoExpert once every candidate has been given.
  ExpertId next();

 private:
  bool allowed(ExpertId expert) const;
  ExpertId take(ExpertId expert);
  ExpertId scan();

  DrawRules rules_;
  TokenKeys token_;
  std::span<const double> weights_;
  std::span<const ExpertId> recorded_;
  std::bitset<kMaxRoutedExperts> taken_;
  std::uint32_t open_groups_ = 0;
  int draws_ = 0;
};

// The scores of every token in every MoE layer. Under a group limit a token keeps the groups whose
// best expert scores highest.
class Router {
 public:
  Router(const Experts& experts, Popularity popularity, const RoutingSettings& routing, Seed seed);

  int experts() const { return experts_.count; }
  int top_k() const { return experts_.top_k; }
  int layers() const { return layers_; }
  int domains() const { return static_cast<int>(popularity_.shares.size()); }

  // `subject` names whose favourites apply: a request, or a topic that several share.
  TokenKeys keys(std::uint64_t request, std::uint64_t subject, int position,
                 std::uint32_t table) const;
  std::uint32_t table(Temperament temperament);
  const Temperament& temperament(std::uint32_t table) const { return variant(table).temperament; }

  // choices[slot * tokens + token], best first; kNoExpert where candidates ran out.
  void choose(const TokenBatch& tokens, int layer, int k, std::vector<ExpertId>& choices) const;
  Preference preference(const TokenKeys& token, int layer) const;

  // The logits of a token's experts, given in its order of preference, and of all of them.
  void scores(const TokenKeys& token, int layer, std::span<const ExpertId> ranked,
              std::span<double> out) const;
  std::vector<double> logits(const TokenKeys& token, int layer) const;

  // The share of such tokens that choose each expert, in the long run.
  std::vector<double> expected_shares(std::uint32_t table, int layer) const;

  // An expert that is not a candidate is never chosen.
  void set_candidate(int layer, int expert, bool candidate);
  void use_scalar_path() { vector_path_ = false; }

 private:
  struct Variant {
    Temperament temperament;
    ExpertLoad weights;  // each layer's sum to 1, or to 0 with no candidate left
  };

  const Variant& variant(std::uint32_t table) const { return variants_[table / table_stride()]; }
  std::uint32_t table_stride() const { return layers_ << rules_.table_bits; }
  DrawRules rules(int layer) const;
  void build(std::size_t variant, int layer);

  TokenBatch strangers(std::uint32_t table, std::size_t count, std::uint64_t round) const;
  std::vector<double> count_choices(const TokenBatch& tokens, int layer) const;
  void fit_each_weight(int domain);
  void fit_overall_skew(int domain);
  void fit_hottest(int domain);

  Experts experts_;
  int layers_;
  Popularity popularity_;
  std::uint64_t salt_;
  int favourite_tokens_;
  DrawRules rules_;
  bool vector_path_ = true;
  bool any_excluded_ = false;
  std::vector<ExpertLoad> weights_;  // for each domain
  std::vector<std::vector<bool>> excluded_;
  std::vector<Variant> variants_;
  std::map<Temperament, std::uint32_t> table_of_;
  std::vector<std::uint32_t> tables_;  // [variant][layer][column]
};

// Weights whose top k give about these shares, and back: share = (1 - exp(-b c w)) / b with
// b = (k - 1) / k. That is Rosen's approximation, amended to be exact at k = 1.
std::vector<double> weights_for(std::span<const double> shares, int top_k);
std::vector<double> shares_for(std::span<const double> weights, int top_k);

}  // namespace moesim
