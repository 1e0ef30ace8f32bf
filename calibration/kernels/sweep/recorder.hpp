#pragma once

#include <fmt/core.h>

#include <map>

#include "calibration/kernels/sweep/timing.hpp"
#include "core/files.hpp"

namespace moesim::kernels {

struct Cell {
  template <class T>
  Cell(const char* name, const T& value) : column(name), text(fmt::format("{}", value)) {}

  std::string column;
  std::string text;
};

// The least that a call must move and compute.
struct Demand {
  Bytes bytes;
  Flops flops;
  Format format = Format::kBf16;
};

// A large copy's rate, counting what it reads and what it writes, and a large GEMM's.
struct Ceilings {
  Bandwidth copy;
  std::map<Format, FlopRate> peak;
};

struct Row {
  std::string table;  // the file's stem
  std::string title;
  std::vector<Cell> cells;
  Timing timing;
  Demand demand;
  std::string flag;  // why `moesim fit` should not use it
};

struct SweepSummary {
  std::map<std::string, int> rows;  // by file
  // Roofline time over measured time, for each expert layer that is to be fitted.
  std::vector<double> memory_bound_shares;
  std::vector<double> compute_bound_shares;
  Warnings notes;
  Warnings failed_checks;
};

using Progress = std::function<void(const std::string& line)>;

// Saves each result as it comes, and shows it.
class Recorder {
 public:
  // Throws InputError if the folder cannot be made, or already holds measurements.
  Recorder(Path folder, std::string gpu, Progress progress);

  void add(const Row& row);
  void add_figure(std::string_view name, std::string_view value, std::string_view unit = {});
  void add_figure(std::string_view name, double value, std::string_view unit);
  void note(const std::string& text);
  // Turns CannotMeasure into a note, and CheckFailed into a failed check.
  void attempt(std::string_view what, const std::function<void()>& measure);

  void set_done(double share) { done_ = share; }
  Ceilings& ceilings() { return ceilings_; }
  const SweepSummary& summary() const { return summary_; }

 private:
  void append(const std::string& table, const std::vector<Cell>& cells);
  void show(const std::string& line) const;

  Path folder_;
  std::string gpu_;
  Progress progress_;
  double done_ = 0;
  Ceilings ceilings_;
  std::map<std::string, std::string> texts_;
  SweepSummary summary_;
};

}  // namespace moesim::kernels
