#pragma once

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "sim/observer.hpp"
#include "sim/scenario/memory.hpp"
#include "sim/simulate.hpp"
#include "tests/support/files.hpp"

namespace moesim {

// Members of a scenario, without the outer braces. Each is laid over those before it.
using Changes = std::vector<std::string>;

// Two layers of 16 experts, top-2, on one H100, with one request. An expert has 3 x 1024 x 1024
// parameters, and a token 8,192 bytes of KV.
Scenario toy(const Changes& changes = {});
inline constexpr double kToyExpertBytes = 2 * 3 * 1024 * 1024;
inline constexpr double kToyTokenBytes = 8192;

// Every step takes one second, to within kTick, and nothing else takes any time.
inline const std::string kMetronome = R"("deployment": {"overlap_scheduling": false,
    "profile": {"base": "h100-vllm", "engine_costs": {"step_us": 1e6, "request_us": 0,
        "host_step_us": 0, "host_request_us": 0, "eager_kernel_us": 0, "frontend_ms": 0,
        "frontend_token_us": 0, "intake_us": 0, "intake_token_us": 0, "hand_off_ms": 0}}})";
inline constexpr double kTick = 0.01;

// Kernels take what the profile says, and requests that come together are scheduled together.
inline const std::string kPlainCosts = R"("deployment": {"profile": {"base": "h100-vllm",
    "engine_costs": {"takes_evidence": false, "intake_us": 0, "intake_token_us": 0}}})";

// Physics and kernel corrections alone, where a test compares layouts that the evidence tells
// apart.
inline const std::string kNoEvidence = R"("deployment": {"evidence": "none"})";

// The scenario on a GPU that has just this much room for KV.
Scenario with_kv_tokens(Scenario scenario, int tokens);
MemoryPlan memory_of(const Scenario& scenario);

struct Arrival {
  double at_s = 0;
  int input_tokens = 1;
  int output_tokens = 1;
};
// A workload of exactly these requests.
std::string script(const ScratchFolder& folder, const std::vector<Arrival>& arrivals);

// Without the longer run that follows one which is too short to tell.
Result simulate_as_given(const Scenario& scenario, Observer& observer);
Result simulate_as_given(const Scenario& scenario);

// A run, with each of its steps and requests.
class Watched final : public Observer {
 public:
  struct Served {
    Request request;
    Ending ending = Ending::kCompleted;
    double first_token_s = 0;
    double end_s = 0;
  };

  explicit Watched(const Scenario& scenario) { result = simulate_as_given(scenario, *this); }

  bool watches(Duration /*time*/) const override { return true; }
  void stepped(const StepRecord& step) override;
  void ended(const Sequence& sequence, Ending ending, Duration now) override;

  // Of the pool that ran the step, over its ranks.
  int token_budget(const StepRecord& step) const;
  std::vector<int> step_tokens() const;
  std::vector<double> first_tokens_s() const;
  std::vector<double> ends_s() const;

  std::vector<StepRecord> steps;  // without their layers and their pool
  std::vector<Served> requests;   // by id
  Result result;
};

inline auto at_seconds(const std::vector<double>& times) {
  return testing::Pointwise(testing::DoubleNear(kTick), times);
}

// The finding for that symptom, or an empty one.
Finding finding_for(const Result& result, std::string_view symptom);

}  // namespace moesim
