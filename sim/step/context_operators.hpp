// Times the operators that depend on the contexts of a rank's requests: attention without its
// projections.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "hardware/recurrence_times.hpp"
#include "hardware/sparse_times.hpp"
#include "sim/scheduling/scheduler.hpp"
#include "sim/step/token_operators.hpp"

namespace moesim::detail {

// What an attention rank has in a step: all that its time depends on, routing apart.
struct RankLoad {
  static constexpr std::size_t kMostMasks = 8;

  int ranks = 1;  // that have just this
  int decoders = 0;
  int decode_tokens = 0;
  int prompts = 0;
  int prompt_tokens = 0;
  double cached_tokens = 0;  // of the prompts, before this step
  double cached_routes = 0;  // the share of tokens that skip the router
  double rounding = 0;       // added to the others before they are rounded down
  // Under each of ContextOperators::masks(): what the decoders read, and the prompts' unmasked
  // pairs.
  std::array<double, kMostMasks> keys{};
  std::array<double, kMostMasks> pairs{};

  int tokens() const { return decode_tokens + prompt_tokens; }
};

class ContextOperators {
 public:
  void add(const op::DecodeAttention& decode, const PlacedOperator& placed);
  void add(const op::PrefillAttention& prefill, const PlacedOperator& placed);
  void add(const op::CacheGemm& gemm, const PlacedOperator& placed);
  void add(const op::SparseAttention& sparse, const PlacedOperator& placed);
  void add(const op::Recurrence& recurrence, const PlacedOperator& placed);

  void add(const op::ContextExchange& exchange, const PlacedOperator& placed);

  std::span<const AttentionMask> masks() const { return masks_; }
  // Fills in the load's requests, tokens and contexts.
  void measure(const RankStep& step, RankLoad& load) const {
    load.decoders = step.decoders;
    load.decode_tokens = step.decode_tokens;
    load.prompts = static_cast<int>(step.chunks.size());
    load.prompt_tokens = step.prompt_tokens;
    if (load.prompts > 0) measure_prompts(step.chunks, load);
    if (load.decoders == 0) return;
    double* keys = load.keys.data();
    for (const AttentionMask& mask : masks_) {
      *keys++ = static_cast<double>(step.decoding->keys_read(mask));
    }
  }

  // Over all layers, and without any factor. Each needs a load that has some.
  Seconds of_prompts(const RankLoad& load) const;
  Seconds of_decodes(const RankLoad& load) const {
    Seconds time{};
    for (const auto& each : decodes_) {
      time += each.layers * each.timer(load.decoders, load.keys[each.mask] * each.share);
    }
    if (sparse_.empty() && recurrences_.empty()) return time;
    return time + of_sparse_and_recurrent_decodes(load);
  }

  // The part of that in which dense attention's KV streams from memory.
  Seconds of_cache_reads(const RankLoad& load) const {
    Seconds time{};
    for (std::size_t mask = 0; mask < masks_.size(); ++mask)
      time += per_key_[mask] * load.keys[mask];
    return time;
  }

  // Among the GPUs that share a request's KV, without any factor.
  bool exchanges() const { return !exchanges_.empty(); }
  Traffic exchange(const RankLoad& load) const;

  void check_sizes(int decoders, int prompt_tokens, Warnings& warnings) const;

 private:
  template <class Timer>
  struct Kernel {
    Timer timer;
    double layers = 0;
    std::size_t mask = 0;
    double share = 1;  // of a context's tokens, that this GPU works on
  };

  struct Sparse {
    SparseAttentionTimer decode;
    SparseAttentionTimer prefill;
    double layers = 0;
    std::size_t context = 0;  // masks, as in SparseWork
    std::size_t chosen = 0;
    std::size_t recent = 0;
    double share = 1;
  };
  struct Exchange {
    op::ContextExchange sizes;
    Collectives group;
    EngineCosts costs;
    double layers = 0;
  };

  struct Recurrent {
    RecurrenceTimer decode;
    RecurrenceTimer prefill;
    double layers = 0;
  };

  std::size_t number_of(const AttentionMask& mask);
  void measure_prompts(std::span<const Chunk> chunks, RankLoad& load) const;
  Seconds of_sparse_and_recurrent_decodes(const RankLoad& load) const;

  std::vector<AttentionMask> masks_;
  std::array<Seconds, RankLoad::kMostMasks> per_key_{};  // over the layers with that mask
  std::vector<Kernel<DecodeAttentionTimer>> decodes_;
  std::vector<Kernel<PrefillAttentionTimer>> prefills_;
  std::vector<Kernel<GemmTimer>> cache_gemms_;
  std::vector<Sparse> sparse_;
  std::vector<Recurrent> recurrences_;
  std::vector<Exchange> exchanges_;
};

}  // namespace moesim::detail
