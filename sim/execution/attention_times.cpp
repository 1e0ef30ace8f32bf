#include "sim/execution/attention_times.hpp"

#include <algorithm>

namespace moesim {
namespace {

// Assumptions, since no table times linear attention: the shares of peak that its kernels reach.
constexpr double kLinearBandwidthShare = 0.7;
constexpr double kLinearFlopShare = 0.1;

// Unmasked pairs of the first `tokens` tokens.
double causal_pairs(double tokens) { return tokens * (tokens + 1) / 2; }

// Draft tokens are more queries over the same cache.
AttentionShape verifying_shape(const StageSite& site) {
  AttentionShape shape = decode_shape(*site.model, site.pool->tp);
  shape.heads *= 1 + site.scenario->deployment.draft_tokens();
  return shape;
}

}  // namespace

AttentionTimes::AttentionTimes(const StageSite& site, Warnings& warnings)
    : full_layers_(site.model->layers_with(Reach::kFull)),
      windowed_layers_(site.model->layers_with(Reach::kSliding) +
                       site.model->layers_with(Reach::kChunked)),
      window_(site.model->attention.window),
      sliding_(site.model->layers_with(Reach::kSliding) > 0),
      decode_(site.gpu(), *site.profile, verifying_shape(site), warnings),
      prefill_(site.gpu(), *site.profile, prefill_shape(*site.model, site.pool->tp), warnings) {
  const Model& model = *site.model;
  const Attention& attention = model.attention;
  if (attention.latent()) {
    const int outputs =
        attention.heads / site.pool->tp * (attention.head_dim + attention.value_dim);
    expand_.emplace(site.gpu(), *site.profile,
                    Matrix{attention.kv_rank, outputs, model.precision.attention}, warnings);
  }
  if (const int layers = model.layers_with(Reach::kLinear); layers > 0) {
    linear_state_ = 2.0 * layers * linear_state_bytes(model, site.pool->tp) /
                    (site.gpu().memory_bandwidth() * kLinearBandwidthShare);
    linear_token_ = layers * linear_flops_per_token(model, site.pool->tp) /
                    (site.gpu().peak(Dtype::kBf16) * kLinearFlopShare);
    warn_once(warnings,
              "Linear attention is timed from its bytes and FLOPs, not from measurements.");
  }
}

Seconds AttentionTimes::operator()(const RankStep& step) const {
  Seconds time = step.chunks.empty() ? Seconds{} : of_prompts(step);
  if (step.decoders > 0) {
    time += full_layers_ * decode_(step.decoders, static_cast<double>(step.decoding->context()));
    if (windowed_layers_ > 0) {
      time += windowed_layers_ *
              decode_(step.decoders, static_cast<double>(step.decoding->windowed_context()));
    }
    time += step.decoders * linear_state_;
  }
  return time;
}

Seconds AttentionTimes::of_prompts(const RankStep& step) const {
  double pairs = 0;
  double windowed = 0;
  double cached = 0;
  for (const Chunk& chunk : step.chunks) {
    pairs += causal_pairs(chunk.first + chunk.tokens) - causal_pairs(chunk.first);
    if (windowed_layers_ > 0) windowed += windowed_pairs(chunk);
    cached += chunk.first;
  }
  Seconds time = full_layers_ * prefill_(step.prompt_tokens, pairs);
  if (windowed_layers_ > 0) time += windowed_layers_ * prefill_(step.prompt_tokens, windowed);
  if (expand_) time += full_layers_ * (*expand_)(cached);
  return time + static_cast<double>(step.chunks.size()) * linear_state_ +
         step.prompt_tokens * linear_token_;
}

double AttentionTimes::windowed_pairs(const Chunk& chunk) const {
  const auto up_to = [&](int tokens) {
    if (sliding_)
      return causal_pairs(std::min(tokens, window_)) +
             1.0 * std::max(0, tokens - window_) * window_;
    const int whole = tokens / window_;
    return whole * causal_pairs(window_) + causal_pairs(tokens % window_);
  };
  return up_to(chunk.first + chunk.tokens) - up_to(chunk.first);
}

void AttentionTimes::check_sizes(int requests, int tokens, Warnings& warnings) const {
  if (requests > 0) decode_.check_tokens(requests, warnings);
  if (tokens > 0) prefill_.check_tokens(tokens, warnings);
}

}  // namespace moesim
