// TensorRT-LLM's batching: a request starts only with the memory to end, so none is preempted.
#include "sim/policies.hpp"

namespace moesim::detail {
namespace {

class NoEvict final : public BatchingPolicy {
 public:
  void fill(StepBuilder& step) override {
    step.add_decodes();
    step.continue_prompts();
    step.admit_waiting();
  }

  bool repeats() const override { return true; }
  bool leases_whole_reply() const override { return true; }
};

}  // namespace

std::unique_ptr<BatchingPolicy> make_no_evict() { return std::make_unique<NoEvict>(); }

}  // namespace moesim::detail
