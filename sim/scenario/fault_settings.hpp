// The failures and slowdowns that a scenario injects, and how they are detected and retried.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "core/fields.hpp"

namespace moesim {

enum class FaultKind { kExpertLoad, kExpert, kGpu, kNode, kNic, kNvlink, kOutOfMemory };

inline constexpr std::array<Choice<FaultKind>, 7> kFaultKinds{{
    {"expert_load", "An expert fails to load, and is silently never chosen",
     FaultKind::kExpertLoad},
    {"expert", "One copy of an expert stops; what is sent to it is lost", FaultKind::kExpert},
    {"gpu", "A GPU fails or slows", FaultKind::kGpu},
    {"node", "A node fails or slows", FaultKind::kNode},
    {"nic", "A GPU's link to the fabric fails or slows", FaultKind::kNic},
    {"nvlink", "A GPU's NVLink fails or slows", FaultKind::kNvlink},
    {"out_of_memory", "A GPU runs out of memory, and its replica restarts",
     FaultKind::kOutOfMemory},
}};

struct Fault {
  FaultKind kind = FaultKind::kGpu;
  double at_s = 0;
  std::optional<double> mean_interval_s;
  std::optional<double> duration_s;
  std::optional<double> slowdown;
  std::optional<int> gpu;
  std::optional<int> node;
  std::optional<int> expert;
  std::optional<int> layer;
  std::optional<int> replica;

  bool strikes_expert() const {
    return kind == FaultKind::kExpert || kind == FaultKind::kExpertLoad;
  }
};

// The scenario's "faults".
struct FaultSettings {
  std::vector<Fault> events;
  std::optional<double> heartbeat_timeout_s;
  int retries = 1;
};

void describe(Fields& fields, FaultSettings& faults);

}  // namespace moesim
