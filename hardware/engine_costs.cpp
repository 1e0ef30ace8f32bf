#include "hardware/engine_costs.hpp"

namespace moesim {

std::span<const EmbeddedFile> builtin_engine_costs();

void describe(Fields& fields, EngineCosts& costs) {
  constexpr Range kCost{0, 1e7};
  constexpr Range kScale{0.01, 100};
  fields.text({"origin", "What these numbers were fitted to"}, costs.origin);
  fields.number({"step_us", "GPU time of a step outside its layers: inputs, sampling, copies"},
                costs.step_us, kCost);
  fields.number({"request_us", "The same, for each request in the step"}, costs.request_us, kCost);
  fields.number({"host_step_us", "The host's time to schedule a step"}, costs.host_step_us, kCost);
  fields.number({"host_request_us", "The same, for each request in the step"},
                costs.host_request_us, kCost);
  fields.number({"small_kernel_us", "One norm, rotary embedding, cache write or the like"},
                costs.small_kernel_us, kCost);
  fields.number({"eager_kernel_us", "The host's time to launch one kernel outside a CUDA graph"},
                costs.eager_kernel_us, kCost);
  fields.number({"activation_passes", "Times that a layer's small kernels move each hidden state"},
                costs.activation_passes, kCost);
  fields.number({"frontend_ms", "From a request's arrival to the scheduler's queue"},
                costs.frontend_ms, kCost);
  fields.number({"frontend_token_us", "The same, for each prompt token"}, costs.frontend_token_us,
                kCost);
  fields.number({"gemm_scale", "A GEMM's time in the engine / alone"}, costs.gemm_scale, kScale);
  fields.number({"expert_scale", "The same for experts"}, costs.expert_scale, kScale);
  fields.number({"attention_scale", "The same for attention"}, costs.attention_scale, kScale);
  fields.number({"collective_scale", "The same for collectives"}, costs.collective_scale, kScale);
  fields.number(
      {"random_token_skew", "Load CV in benchmarks with random prompts / that of real text"},
      costs.random_token_skew, {0, 50});
  fields.number({"tpot_error", "Median relative error of TPOT on deployments held out of the fit"},
                costs.tpot_error, {0, 100});
}

Catalog engine_costs_catalog() { return {"engine cost", builtin_engine_costs()}; }

}  // namespace moesim
