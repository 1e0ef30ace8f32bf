#pragma once

#include "core/error.hpp"
#include "hardware/profile.hpp"
#include "models/operators.hpp"

namespace moesim {

// Each timer is built once for a shape, and then costs a few nanoseconds a call. No work takes no
// time. A timer adds to `warnings` if its numbers are borrowed or its shape is outside the fit.

class GemmTimer {
 public:
  GemmTimer(const Gpu& gpu, const Profile& profile, const Matrix& matrix, Warnings& warnings);
  Seconds operator()(double tokens) const;
};

// One rank's share of one MoE layer.
struct ExpertWork {
  double tokens = 0;   // that the rank sees, whether or not they chose its experts
  double rows = 0;     // token-expert assignments that it computes
  double experts = 0;  // that have any
  double tiles = 0;    // sum over its experts of ceil(rows / kTileRows)
};

constexpr int kTileRows = 64;

// From top-k to the weighted sum, without the router's GEMM or a shared expert.
class ExpertTimer {
 public:
  // `dispatched`: the rows arrive sorted by a DeepEP-style dispatch, and feed grouped GEMMs.
  ExpertTimer(const Gpu& gpu, const Profile& profile, const ExpertShape& shape, bool dispatched,
              Warnings& warnings);
  Seconds operator()(const ExpertWork& work) const;
};

class DecodeAttentionTimer {
 public:
  DecodeAttentionTimer(const Gpu& gpu, const Profile& profile, const AttentionShape& shape,
                       Warnings& warnings);
  // `context`: cached tokens read, over all the requests.
  Seconds operator()(double requests, double context) const;
};

class PrefillAttentionTimer {
 public:
  PrefillAttentionTimer(const Gpu& gpu, const Profile& profile, const AttentionShape& shape,
                        Warnings& warnings);
  // `pairs`: unmasked query-key pairs; n (n + 1) / 2 for a whole causal prompt.
  Seconds operator()(double tokens, double pairs) const;
};

}  // namespace moesim
