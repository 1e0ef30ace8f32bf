// The time that a serving engine spends beyond its large kernels.
#pragma once

#include <string>
#include <vector>

#include "core/catalog.hpp"
#include "core/units.hpp"
#include "hardware/fits.hpp"

namespace moesim {

enum class KernelKind { kGemm, kExperts, kDecodeAttention, kPrefillAttention };

inline constexpr std::array<Choice<KernelKind>, 4> kKernelKinds{{
    {"gemm", "Dense matrix products", KernelKind::kGemm},
    {"experts", "Routed experts", KernelKind::kExperts},
    {"decode_attention", "Attention of decoding requests", KernelKind::kDecodeAttention},
    {"prefill_attention", "Attention of prompts", KernelKind::kPrefillAttention},
}};

// The families of one kind share a KernelScale.
KernelKind kind_of(KernelFamily family);

constexpr bool is_attention(KernelKind kind) {
  return kind == KernelKind::kDecodeAttention || kind == KernelKind::kPrefillAttention;
}

// A kernel's time inside a busy engine / its time alone in a benchmark, term by term. They differ
// through clocks under sustained power, cold caches, fusion, and which backend the engine picks.
struct KernelScale {
  KernelKind kind = KernelKind::kGemm;
  std::optional<WeightFormat> format;  // absent: those without an entry of their own
  double fixed = 1;
  double memory = 1;
  double compute = 1;
};

// What a serving engine adds to its large kernels. `moesim fit` learns these from serving runs; the
// values here are the assumptions that such a fit starts from.
struct EngineCosts {
  std::string origin = "assumed";
  double step_us = 300;
  double request_us = 3;
  double host_step_us = 1500;
  double host_request_us = 15;
  double small_kernel_us = 3;
  double eager_kernel_us = 25;
  double activation_passes = 20;
  double frontend_ms = 10;
  double frontend_token_us = 2;
  double collective_scale = 1;
  double collective_sync_us = 2;
  double overlap_exposed = 0.4;
  double random_token_skew = 1;
  std::vector<KernelScale> kernel_scales;
  double tpot_error = 0.2;
  // With these defaults, costs that were stored without these members keep their meaning.
  bool takes_evidence = false;
  bool kernel_corrections = true;
  double intake_us = 0;
  double intake_token_us = 0;
  double hand_off_ms = 0;
  double draft_us = 0;
  double piece_launches = 0;
  double warm_up_ms = 0;

  // The entry of that format, or else that of the kind, or else ones.
  KernelScale scale_of(KernelKind kind, std::optional<WeightFormat> format) const;
  // What a step of this many requests costs outside its layers, on the GPU and on the host.
  Seconds step(double requests) const { return microseconds(step_us + request_us * requests); }
  Seconds host(double requests) const {
    return microseconds(host_step_us + host_request_us * requests);
  }
  // A collective inside the engine, from its time in a benchmark.
  Seconds collective(Seconds alone) const {
    return alone > Seconds{} ? alone * collective_scale + microseconds(collective_sync_us) : alone;
  }
};

inline constexpr Range kEngineCostRange{0, 1e7};
inline constexpr Range kScaleRange{0.01, 100};

inline constexpr std::array<Parameter<EngineCosts>, 13> kEngineParameters{{
    {{"step_us", "GPU time of a step outside its layers: inputs, sampling, copies"},
     &EngineCosts::step_us,
     kEngineCostRange},
    {{"request_us", "The same, for each request in the step"},
     &EngineCosts::request_us,
     kEngineCostRange},
    {{"host_step_us", "The host's time to schedule a step"},
     &EngineCosts::host_step_us,
     kEngineCostRange},
    {{"host_request_us", "The same, for each request in the step"},
     &EngineCosts::host_request_us,
     kEngineCostRange},
    {{"small_kernel_us", "One norm, rotary embedding, cache write or the like"},
     &EngineCosts::small_kernel_us,
     kEngineCostRange},
    {{"eager_kernel_us", "The host's time to launch one kernel outside a CUDA graph"},
     &EngineCosts::eager_kernel_us,
     kEngineCostRange},
    {{"activation_passes", "Times that a layer's small kernels move each hidden state"},
     &EngineCosts::activation_passes,
     kEngineCostRange},
    {{"frontend_ms", "From a request's arrival to the scheduler's queue"},
     &EngineCosts::frontend_ms,
     kEngineCostRange},
    {{"frontend_token_us", "The same, for each prompt token"},
     &EngineCosts::frontend_token_us,
     kEngineCostRange},
    {{"collective_scale", "A collective's time in the engine / alone"},
     &EngineCosts::collective_scale,
     kScaleRange},
    {{"collective_sync_us", "What each collective also waits, as ranks do not reach it together"},
     &EngineCosts::collective_sync_us,
     kEngineCostRange},
    {{"overlap_exposed",
      "The share of the lesser of sending and computing that dual-batch overlap fails to hide"},
     &EngineCosts::overlap_exposed,
     kFraction},
    {{"random_token_skew", "Load CV in benchmarks with random prompts / that of real text"},
     &EngineCosts::random_token_skew,
     {0, 10}},
}};

void describe(Fields& fields, KernelScale& scale);
void describe(Fields& fields, EngineCosts& costs);
Catalog engine_costs_catalog();

}  // namespace moesim
