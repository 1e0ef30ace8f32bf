// The time of GEMM, expert and attention kernels, from their shapes and a profile's fits.
#pragma once

#include <algorithm>

#include "core/error.hpp"
#include "hardware/profile.hpp"
#include "models/operators.hpp"

namespace moesim {

// Each timer is built once for a shape, and then costs a few nanoseconds a call. No work takes no
// time. A timer adds to `warnings` if its numbers are borrowed or its shape is outside the fit.

constexpr int kTileRows = 64;

// What one call asks of the GPU, whatever the profile.
struct KernelLoad {
  Bytes streamed;  // weights or KV cache
  Flops useful;
  Flops padding;  // spent on the empty rows of tiles
  double scores = 0;
  double serial = 0;  // elements of the longest loop
  Bytes input;
  Bytes inner;
  Bytes output;
  double tokens = 0;   // by which an expert kernel chooses its tiles
  double tasks = 0;    // pieces of work that are scheduled apart
  double queries = 0;  // tokens x heads
  Bytes cached;        // of `streamed`; only a benchmark finds the same data in L2 call after call
  double heads = 0;
  double choices = 0;        // 1 if top-k has to choose
  double candidates = 0;     // that it considers, over all queries
  double scanned = 0;        // of those, one query's
  double held = 0;           // experts x hidden values
  double expected_rows = 0;  // of an expert, if all the tokens' choices were on this rank
};

// One rank's share of one MoE layer.
struct ExpertWork {
  double tokens = 0;   // that the rank sees, whether or not they chose its experts
  double rows = 0;     // token-expert assignments that it computes
  double experts = 0;  // that have any
  double tiles = 0;    // sum over its experts of ceil(rows / kTileRows)
  double held = 0;     // experts, chosen or not
};

KernelLoad gemm_load(const Matrix& matrix, double tokens);
KernelLoad expert_load(const ExpertShape& shape, bool dispatched, const ExpertWork& work);
KernelLoad decode_load(const AttentionShape& shape, double requests, double context);
KernelLoad prefill_load(const AttentionShape& shape, double tokens, double pairs);

KernelKey decode_key(const AttentionShape& shape);
KernelKey prefill_key(const AttentionShape& shape);

// Turns a load into time. The simulator and the fitter both use it.
class Roofline {
 public:
  // `wanted` decides the peak, since a borrowed fit may be of another format.
  Roofline(const Gpu& gpu, KernelKey wanted, const KernelFit& fit);
  Seconds operator()(const KernelLoad& load) const;

 private:
  double blend(double a, double b) const;

  double fixed_s_, exposed_, padding_, softmax_flops_;
  double s_per_streamed_, s_per_flop_, s_per_serial_, s_per_input_, s_per_inner_, s_per_output_;
  double s_per_task_, s_per_query_, ramp_s_, ramp_slope_, cache_saving_;
  double tile_growth_, growth_tokens_;
  double s_per_head_, s_per_choice_, s_per_candidate_, s_per_scanned_, s_per_held_;
  double wide_tile_cost_, wide_tile_rows_;
};

class KernelTimer {
 public:
  // Warns if the largest step of a run (in decode: its requests) is beyond what was measured.
  void check_tokens(double tokens, Warnings& warnings) const;

 protected:
  struct Dimension {
    int value = 0;
    std::string_view name;
  };

  KernelTimer(const Gpu& gpu, const Profile& profile, KernelKey key, Dimension inputs,
              Dimension outputs, Warnings& warnings);

  KernelFit fit_;
  Roofline roofline_;
  detail::CorrectionCurve correction_;
};

class GemmTimer : public KernelTimer {
 public:
  GemmTimer(const Gpu& gpu, const Profile& profile, const Matrix& matrix, Warnings& warnings);
  Seconds operator()(double tokens) const;

 private:
  Matrix matrix_;
};

// From top-k to the weighted sum, without the router's GEMM or a shared expert.
class ExpertTimer : public KernelTimer {
 public:
  // `dispatched`: the rows arrive sorted by a DeepEP-style dispatch, and feed grouped GEMMs.
  ExpertTimer(const Gpu& gpu, const Profile& profile, const ExpertShape& shape, bool dispatched,
              Warnings& warnings);
  // `family`: any of the three for experts.
  ExpertTimer(const Gpu& gpu, const Profile& profile, const ExpertShape& shape, KernelFamily family,
              Warnings& warnings);
  Seconds operator()(const ExpertWork& work) const;

 private:
  ExpertShape shape_;
  bool dispatched_;
};

class DecodeAttentionTimer : public KernelTimer {
 public:
  DecodeAttentionTimer(const Gpu& gpu, const Profile& profile, const AttentionShape& shape,
                       Warnings& warnings);
  // `context`: cached tokens read, over all the requests.
  Seconds operator()(double requests, double context) const;

 private:
  AttentionShape shape_;
};

class PrefillAttentionTimer : public KernelTimer {
 public:
  PrefillAttentionTimer(const Gpu& gpu, const Profile& profile, const AttentionShape& shape,
                        Warnings& warnings);
  // `pairs`: unmasked query-key pairs; n (n + 1) / 2 for a whole causal prompt.
  Seconds operator()(double tokens, double pairs) const;

 private:
  AttentionShape shape_;
};

namespace detail {

// For kernels whose loads are worked out elsewhere.
class LoadTimer : public KernelTimer {
 public:
  LoadTimer(const Gpu& gpu, const Profile& profile, KernelKey key, Dimension inputs,
            Dimension outputs, Warnings& warnings)
      : KernelTimer(gpu, profile, key, inputs, outputs, warnings) {}
  // `tokens`: in decode, requests.
  Seconds operator()(const KernelLoad& load, double tokens) const {
    return roofline_(load) * correction_(tokens);
  }
};

}  // namespace detail
}  // namespace moesim
