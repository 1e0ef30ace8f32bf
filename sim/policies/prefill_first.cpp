// SGLang's batching: prompts run alone and first, and memory is kept for replies not yet written.
#include <algorithm>

#include "sim/policies.hpp"

namespace moesim::detail {
namespace {

class PrefillFirst final : public BatchingPolicy {
 public:
  void fill(StepBuilder& step) override {
    step.continue_prompts();
    step.admit_waiting();
    if (step.has_prompts()) return;
    if (step.add_decodes()) {
      reserve_ = kFirstReserve;
    } else {
      repeated(1);
    }
  }

  bool repeats() const override { return true; }
  void repeated(int steps) override {
    reserve_ =
        std::max(kLeastReserve, reserve_ - steps * (kFirstReserve - kLeastReserve) / kReserveSteps);
  }

  double headroom(const Scheduler& rank, const Sequence& newcomer) const override {
    const auto unwritten = [](const Sequence& sequence) {
      return std::min<double>(sequence.request.output_tokens - sequence.generated, kReservedReply);
    };
    const DecodeSet& decoding = rank.decoding();
    double tokens = unwritten(newcomer) + reserve_ * rank.settings().reply_reserve *
                                              std::min<double>(decoding.remaining_tokens(),
                                                               decoding.size() * kReservedReply);
    for (const Sequence* sequence : rank.prefilling()) tokens += unwritten(*sequence);
    return tokens;
  }

  // The least advanced, and of those the longest prompt.
  std::pair<int, int> preemption_order(const Request& request, int generated) const override {
    return {-generated, request.input_tokens};
  }

 private:
  // SGLang's allowance for replies not yet written: where it starts, where it settles, over how
  // many decode steps, and the most tokens of one reply that count.
  static constexpr double kFirstReserve = 0.7;
  static constexpr double kLeastReserve = 0.098;
  static constexpr double kReserveSteps = 600;
  static constexpr double kReservedReply = 4096;

  double reserve_ = kFirstReserve;  // the share of the decoding requests' unwritten replies
};

}  // namespace

std::unique_ptr<BatchingPolicy> make_prefill_first() { return std::make_unique<PrefillFirst>(); }

}  // namespace moesim::detail
