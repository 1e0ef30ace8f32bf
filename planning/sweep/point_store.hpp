// Keeps a sweep's results on disk, so that an interrupted or repeated sweep reuses them.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "sim/scenario/scenario.hpp"

namespace moesim {

// Kept for programs that use it. Inside Python this is not moesim; see detail::this_program().
constexpr const char* kThisProgram = "/proc/self/exe";

enum class PointState { kMissing, kDone, kFailed };

// Keys of a result's steady_state.
inline constexpr std::array<std::string_view, 6> kSteadyColumns{
    "throughput.requests_per_s",
    "throughput.output_tokens_per_s",
    "cost.usd_per_million_output_tokens",
    "latency_ms.ttft.p95",
    "latency_ms.tpot.p95",
    "latency_ms.e2e.p95"};

struct SweepPoint {
  std::vector<std::string> values;  // of the varied keys
  std::string fingerprint;          // empty if its scenario is refused
  PointState state = PointState::kMissing;
  std::string error;
  std::optional<bool> slo_met;  // absent without an SLO
  bool overloaded = false;
  Slo slo;
  std::vector<double> figures;  // in the order of sweep_columns()
  Warnings warnings;
  std::vector<double> steady_figures;  // as kSteadyColumns; empty if the load never settled
  bool too_short = false;              // to tell, and no longer run was possible

  double figure(std::string_view column) const;
  // Throughput and cost without the time to fill and to drain, where the load settled.
  double lasting_figure(std::string_view column) const;
  // From the sweep's folder.
  Path result_file() const { return Path("points") / (fingerprint + ".json"); }
};

// Keys of result.json, such as "latency_ms.ttft.p95".
const std::vector<std::string>& sweep_columns();

// Results in a folder, each named by a fingerprint of all that it depends on: the resolved
// scenario, the files that it names, and the program itself. So a point is reused only if running
// it again would give the same bytes, and threads and machines can share the folder without locks.
class PointStore {
 public:
  explicit PointStore(Path folder) : folder_(std::move(folder)) {}

  const Path& folder() const { return folder_; }
  std::string fingerprint(const Scenario& scenario);
  // Saves the result, or the reason why there is none. A run that is stopped saves nothing.
  void run(const Scenario& scenario, const std::function<bool()>& stopped);
  // Fills in the point from what is saved under its fingerprint.
  void read(SweepPoint& point) const;
  bool has_ended(const SweepPoint& point) const;
  void forget_failure(const SweepPoint& point) const;

 private:
  Path failure_file(const std::string& fingerprint) const;
  std::uint64_t digest_of(const Path& file);

  Path folder_;
  std::mutex mutex_;
  std::map<std::pair<Path, std::filesystem::file_time_type>, std::uint64_t> digests_;
};

}  // namespace moesim
