// Times the operators that depend only on a number of tokens, and remembers the answers.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "hardware/kernel_times.hpp"
#include "models/layer_operators.hpp"
#include "sim/evidence/terms.hpp"
#include "sim/experts/stage_site.hpp"

namespace moesim::detail {

// An operator of a graph, with what it takes to build its timer.
struct PlacedOperator {
  const StageSite& site;
  const Operator& op;
  int layers;
  Warnings& warnings;
};

// What some collectives come to.
struct Traffic {
  LinkTimes time;
  Seconds of_experts{};  // of that time, on Stream::kExpertTraffic
  LinkBytes sent;
  Seconds latency{};  // of that time, what one token would take
};

// What operators take for one token, by term.
struct BaseTime {
  Seconds small_kernels{};
  Seconds floors{};
  Seconds weights{};
  Seconds shared_expert{};

  Seconds total() const { return small_kernels + floors + weights + shared_expert; }
  void add_to(StepTerms& terms, double times) const {
    terms[term::kSmallKernels] += small_kernels.count() * times;
    terms[term::kGemmFloors] += floors.count() * times;
    terms[term::kWeights] += weights.count() * times;
    terms[term::kSharedExpert] += shared_expert.count() * times;
  }
};

// An assumption that only divides a time among terms: weights stream at this share of the peak.
constexpr double kStreamingShare = 0.85;

// Over all layers.
struct TokenCosts {
  Seconds attention{};
  Seconds dense{};
  Seconds shared_expert{};  // on its own stream; otherwise it is in `dense`
  Seconds router{};
  Seconds head{};
  Seconds activations{};  // of the above, but for the head
  Traffic traffic;
};

class TokenOperators {
 public:
  // It remembers the costs of up to `memo_slots` sizes, so threads cannot share it.
  TokenOperators(EngineCosts costs, const TermValues& factors, int memo_slots);

  void add(const op::Gemm& gemm, const PlacedOperator& placed);
  void add(const op::SmallKernels& kernels, const PlacedOperator& placed);
  void add(const op::Convolutions& convolutions, const PlacedOperator& placed);
  void add(const op::RemoteRouter& router, const PlacedOperator& placed);
  void add(const op::HyperConnection& site, const PlacedOperator& placed);
  void add(const op::AllReduce& reduce, const PlacedOperator& placed);
  void add(const op::GatherScatter& gather, const PlacedOperator& placed);

  // Of a rank with that many tokens.
  TokenCosts of_rank(int tokens) const {
    return rank_memo_.get(tokens, [this](int size) { return work_out_rank(size); });
  }
  // Of the collectives that carry the tokens of all the ranks.
  Traffic of_stage(int tokens) const {
    if (gathers_.empty()) return {};
    return stage_memo_.get(tokens, [this](int size) { return work_out_stage(size); });
  }

  // Of the layers, and of the output head.
  const BaseTime& layers_base() const { return layers_base_; }
  const BaseTime& head_base() const { return head_base_; }

  bool has_shared_expert_stream() const { return shared_expert_stream_; }
  void check_tokens(int tokens, Warnings& warnings) const;

 private:
  // Direct-mapped, and as long as the largest slot that was used.
  template <class Value>
  struct Memo {
    struct Entry {
      Value value;
      int tokens = -1;
    };

    template <class WorkOut>
    Value get(int tokens, const WorkOut& work_out) const {
      if (tokens < size && table[tokens].tokens == tokens) return table[tokens].value;
      const int slot = tokens % slots;
      if (slot >= size) table.resize(size = slot + 1);
      if (table[slot].tokens != tokens) table[slot] = {work_out(tokens), tokens};
      return table[slot].value;
    }

    int slots = 1;
    mutable int size = 0;
    mutable std::vector<Entry> table;
  };

  template <class Timer>
  struct Computation {
    Timer timer;
    int layers;
    Seconds TokenCosts::*part;
    Seconds offset;  // under the factors, its time is this + the timer's x that on its growth
  };

  struct Communication {
    Bytes per_token;
    int layers;
    Group group;
    bool of_experts;
    Seconds latency;  // of one layer
  };

  Seconds TokenCosts::*part_of(const Operator& op);
  Seconds add_base(const BaseTime& base, term::Index growth, const PlacedOperator& placed);
  void add_computation(std::function<Seconds(double)> timer, const PlacedOperator& placed,
                       Seconds small_kernels = {});
  const Collectives& group_of(const PlacedOperator& placed);
  void count(const Communication& each, Seconds once, Bytes size, Traffic& traffic) const;
  TokenCosts work_out_rank(int tokens) const;
  Traffic work_out_stage(int tokens) const;

  EngineCosts costs_;
  TermValues factors_;
  Seconds others_base_{};
  BaseTime layers_base_;
  BaseTime head_base_;
  std::vector<Computation<GemmTimer>> gemms_;
  std::vector<Computation<std::function<Seconds(double)>>> others_;
  std::vector<Computation<std::function<Seconds(double)>>> unadjusted_;  // in no published run
  std::vector<Communication> reductions_;
  std::vector<Communication> gathers_;
  std::map<Group, Collectives> groups_;
  bool shared_expert_stream_ = false;
  Memo<TokenCosts> rank_memo_;
  Memo<Traffic> stage_memo_;
};

}  // namespace moesim::detail
