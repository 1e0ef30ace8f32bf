// When a run ends.
#pragma once

namespace moesim::detail {

// What an open-ended run goes on for. Each also ends when the load is clearly too much.
enum class RunUntil {
  kWorkloadEnds,    // it is not open-ended
  kFiguresSettle,   // to a few per cent, and the verdict too
  kVerdictIsClear,  // a steady state, with each limit clearly met or one clearly missed
  kFirstClearMiss,  // the same, but a limit that is clearly missed needs no steady state
};

}  // namespace moesim::detail
