// The time of a recurrent layer's kernels, without projections: Gated DeltaNet, KDA and Mamba-2.
#pragma once

#include <optional>

#include "hardware/kernel_times.hpp"
#include "models/layer_operators.hpp"

namespace moesim::detail {

// The decoding requests of a step, with their draft tokens, or its prompts.
struct RecurrenceWork {
  double requests = 0;
  double tokens = 0;
};

// The convolution's: queries, keys and values.
int conv_channels(const op::Recurrence& recurrence);

KernelKey state_key(op::RecurrenceKind kind, bool prompts);
KernelLoad state_load(const op::Recurrence& recurrence, bool prompts, const RecurrenceWork& work);

// Nothing for KDA's decode, where engines fuse the convolution into the state's kernel.
std::optional<KernelKey> conv_key(op::RecurrenceKind kind, bool prompts);
KernelLoad conv_load(const op::Recurrence& recurrence, const RecurrenceWork& work);

class RecurrenceTimer {
 public:
  RecurrenceTimer(const Gpu& gpu, const Profile& profile, const op::Recurrence& recurrence,
                  bool prompts, Warnings& warnings);
  Seconds operator()(const RecurrenceWork& work) const;
  void check_tokens(double tokens, Warnings& warnings) const {
    state_.check_tokens(tokens, warnings);
  }

 private:
  op::Recurrence recurrence_;
  bool prompts_;
  LoadTimer state_;
  std::optional<LoadTimer> conv_;
};

}  // namespace moesim::detail
