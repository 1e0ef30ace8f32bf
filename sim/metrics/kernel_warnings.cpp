#include "sim/metrics/kernel_warnings.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace moesim::detail {
namespace {

struct TimedPart {
  std::string_view word;  // by which a warning names its kernels
  std::string_view name;
  Seconds StepTime::*time;
};

constexpr std::array<TimedPart, 6> kTimedParts{{
    {" over ", "communication takes", &StepTime::communication},
    {"experts", "the experts take", &StepTime::experts},
    {" decode_", "attention takes", &StepTime::attention},
    {" prefill_", "attention takes", &StepTime::attention},
    {"attention is timed", "attention takes", &StepTime::attention},
    {" gemm ", "the dense layers take", &StepTime::dense},
}};

// Null if it is no doubt about a timing.
const TimedPart* part_doubted(std::string_view warning) {
  if (!warning.starts_with("Times of ") && warning.find(" timed ") == warning.npos) return nullptr;
  const auto* part = std::ranges::find_if(
      kTimedParts, [&](const TimedPart& each) { return warning.find(each.word) != warning.npos; });
  return part == kTimedParts.end() ? nullptr : part;
}

}  // namespace

void fold_kernel_warnings(Result& result) {
  Warnings& all = result.warnings;
  Warnings& doubts = result.kernel_warnings;
  std::ranges::copy_if(all, std::back_inserter(doubts), part_doubted);
  if (doubts.empty()) return;
  std::erase_if(all, part_doubted);
  const StepTime& step = result.step_time;
  const auto share = [&](const std::string& doubt) {
    return step.*part_doubted(doubt)->time / std::max(step.total(), Seconds{1e-12});
  };
  // An extrapolation bears only on the largest or smallest sizes; a borrowed time on all.
  std::ranges::stable_sort(doubts, std::greater{}, [&](const std::string& doubt) {
    constexpr double kOfSomeSteps = 0.25;  // a judgement
    return share(doubt) * (doubt.find(" extrapolated ") == doubt.npos ? 1 : kOfSomeSteps);
  });
  const std::string& first = doubts.front();
  const std::string weight =
      fmt::format("{} {:.0f}% of a step", part_doubted(first)->name, 100 * share(first));
  all.push_back(
      doubts.size() == 1
          ? fmt::format("{} In this run {}.", first, weight)
          : fmt::format(
                "Of {} borrowed or extrapolated timings (a run lists them in kernel_warnings), "
                "this matters most, as {}: {}",
                doubts.size(), weight, first));
}

}  // namespace moesim::detail
