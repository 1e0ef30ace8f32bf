// 80% intervals for a result's figures: where four in five real systems would be.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "sim/result.hpp"

namespace moesim {

// Fills in `intervals`, and what `evidence` says of them. An open loop is simulated again with
// slower and with faster steps, a long one only in part; if `stopped` cuts that short, the result
// is marked as interrupted.
void add_intervals(Result& result, const std::function<bool()>& stopped = {});

namespace detail {

enum class FigureKind { kTtft, kTpot, kItl, kE2e, kRate, kTokenCost, kPower, kCached, kCapacity };

struct FigureType {
  FigureKind kind = FigureKind::kTpot;
  bool tail = false;  // the 90th percentile or higher
};

using FigureOf = std::function<double(const Result&)>;

// A factor: the simulated router's drops against a recording's, at the end of the interval.
constexpr double kRouterDropError = 1.2;

// Where the experts' skew decides drops, moves it by that many of its own standard deviations.
void shift_skew(Scenario& resolved, double deviations);

// Under which the evidence keeps such figures' own scatter, the most particular name first.
std::vector<std::string> scatter_names(FigureType type, const Scenario& scenario);

// What becomes of a result's figures when its steps are as much slower, or faster, as they may be.
class ErrorPropagation {
 public:
  ErrorPropagation(const Result& result, double step_error, const std::function<bool()>& stopped);

  // Logarithms of the figure's ends over its value, from the steps' error alone.
  Interval through_queue(FigureType type, const FigureOf& of) const;
  // With the figure's own scatter too.
  Interval interval(FigureType type, const FigureOf& of, double value) const;
  Interval drop_rate() const;
  bool cliff() const;

 private:
  struct Reruns {
    Result usual;
    Result faster;
    Result slower;
    double share = 1;  // of the whole run
  };

  Interval in_closed_loop(FigureKind kind) const;

  const Result* result_;
  double error_;
  double scatter_share_;  // that the user's own runs leave
  std::optional<Reruns> reruns_;
};

}  // namespace detail
}  // namespace moesim
