#include "hardware/recurrence_times.hpp"

namespace moesim::detail {

int conv_channels(const op::Recurrence& recurrence) {
  return 2 * recurrence.key_heads * recurrence.key_dim +
         recurrence.value_heads * recurrence.value_dim;
}

KernelKey state_key(op::RecurrenceKind kind, bool prompts) {
  using enum KernelFamily;
  if (kind == op::RecurrenceKind::kKda) return {prompts ? kKdaPrefill : kKdaDecode};
  if (kind == op::RecurrenceKind::kMamba2) return {prompts ? kMambaPrefill : kMambaDecode};
  return {prompts ? kGdnPrefill : kGdnDecode};
}

// Decoding writes a state for each token, since any draft may be the last to be accepted. A prompt
// keeps its state on the chip, and its chunks follow each other: only heads and requests run side
// by side (Yang et al., "Gated Delta Networks", 2024).
KernelLoad state_load(const op::Recurrence& recurrence, bool prompts, const RecurrenceWork& work) {
  const double written = prompts ? work.requests : work.tokens;
  return {.streamed = (work.requests + written) * recurrence.state,
          .useful = work.tokens * recurrence.per_token,
          .serial = work.tokens / work.requests,
          .tasks = conv_key(recurrence.kind, prompts) ? 0.0 : 1.0};  // a fused convolution
}

std::optional<KernelKey> conv_key(op::RecurrenceKind kind, bool prompts) {
  using enum KernelFamily;
  if (kind == op::RecurrenceKind::kKda) {
    return prompts ? std::optional(KernelKey{kKdaConvPrefill}) : std::nullopt;
  }
  if (kind == op::RecurrenceKind::kMamba2) {
    return KernelKey{prompts ? kMambaConvPrefill : kMambaConvDecode};
  }
  return KernelKey{prompts ? kGdnConvPrefill : kGdnConvDecode};
}

// Each channel of each token is read and written. Some kernels are slower on several prompts than
// on one.
KernelLoad conv_load(const op::Recurrence& recurrence, const RecurrenceWork& work) {
  const int channels = conv_channels(recurrence);
  const Bytes moved = 2 * work.tokens * channels * bytes_of(Dtype::kBf16);
  return {.streamed = moved,
          .serial = 1,
          .input = moved * (1 - 1 / work.requests),
          .tasks = work.requests * channels};
}

RecurrenceTimer::RecurrenceTimer(const Gpu& gpu, const Profile& profile,
                                 const op::Recurrence& recurrence, bool prompts, Warnings& warnings)
    : recurrence_(recurrence),
      prompts_(prompts),
      state_(gpu, profile, state_key(recurrence.kind, prompts),
             {recurrence.key_dim, "values a head"}, {recurrence.value_heads, "heads"}, warnings) {
  if (const auto key = conv_key(recurrence.kind, prompts)) {
    conv_ = LoadTimer(gpu, profile, *key, {recurrence.key_dim, "values a head"},
                      {recurrence.value_heads, "heads"}, warnings);
  }
}

Seconds RecurrenceTimer::operator()(const RecurrenceWork& work) const {
  if (work.requests <= 0 || work.tokens <= 0) return {};
  const Seconds conv = conv_ ? (*conv_)(conv_load(recurrence_, work), work.tokens) : Seconds{};
  return conv + state_(state_load(recurrence_, prompts_, work), work.tokens);
}

}  // namespace moesim::detail
