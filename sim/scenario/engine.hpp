// The serving engines that can be simulated. engine_release.hpp has what each release does.
#pragma once

#include <array>

#include "core/fields.hpp"

namespace moesim {

enum class Engine { kVllm, kSglang, kTrtllm, kAtom };

inline constexpr std::array<Choice<Engine>, 4> kEngines{{
    {"vllm", "vLLM V1", Engine::kVllm},
    {"sglang", "SGLang", Engine::kSglang},
    {"trtllm", "TensorRT-LLM", Engine::kTrtllm},
    {"atom", "AMD's ATOM", Engine::kAtom},
}};

enum class Batching { kDecodeFirst, kPrefillFirst, kNoEvict };

[[deprecated(
    "lists only the engines' own policies")]] inline constexpr std::array<Choice<Batching>, 3>
    kBatchings{{
        {"decode_first", "Running requests first, then prompts; the newest is preempted (vLLM)",
         Batching::kDecodeFirst},
        {"prefill_first",
         "Prompts run alone, before any decode; the least advanced is retracted (SGLang)",
         Batching::kPrefillFirst},
        {"no_evict", "A request starts only with memory for its whole reply (TensorRT-LLM)",
         Batching::kNoEvict},
    }};

// What `memory_fraction` is a fraction of, and what it must cover.
enum class MemoryRule {
  kEverything,    // of the GPU, for all that the engine holds
  kWeightsAndKv,  // of the GPU, for weights and KV
  kFreeAfterLoad  // of what is left after everything else, for KV
};

// How an engine of late 2025 behaves when left alone.
struct EngineRules {
  Batching batching;
  MemoryRule memory;
  bool chunked_prefill;
  bool graphs_with_prompts;  // whether a step with prompt tokens can replay a CUDA graph
  bool trim_windows;
  int block_tokens;
  int latent_block_tokens;
  int max_batch_requests;
};

[[deprecated("resolve() gives the defaults of the scenario's release")]] constexpr EngineRules
rules_of(Engine engine) {
  switch (engine) {
    case Engine::kSglang:
      return {Batching::kPrefillFirst, MemoryRule::kWeightsAndKv, true, false, true, 1, 1, 2048};
    case Engine::kTrtllm:
      return {Batching::kNoEvict, MemoryRule::kFreeAfterLoad, false, false, false, 32, 64, 2048};
    default:
      return {Batching::kDecodeFirst, MemoryRule::kEverything, true, true, true, 16, 64, 1024};
  }
}

}  // namespace moesim
