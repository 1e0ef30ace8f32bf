// vLLM's batching: the running requests first, then chunks of prompts.
#include "sim/policies.hpp"

namespace moesim::detail {
namespace {

class DecodeFirst final : public BatchingPolicy {
 public:
  void fill(StepBuilder& step) override {
    const bool preempted = step.add_decodes();
    step.continue_prompts();
    if (!preempted) step.admit_waiting();
  }

  bool repeats() const override { return true; }
};

}  // namespace

std::unique_ptr<BatchingPolicy> make_decode_first() { return std::make_unique<DecodeFirst>(); }

}  // namespace moesim::detail
