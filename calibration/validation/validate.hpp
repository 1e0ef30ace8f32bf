#pragma once

#include <vector>

#include "calibration/validation/measured_run.hpp"
#include "calibration/validation/term_shares.hpp"
#include "core/parallel.hpp"

namespace moesim {

struct Prediction {
  Figures figures;    // those that were measured
  std::string error;  // if the run could not be simulated
  Warnings warnings;
  StepTime step_time;
  // The rest come from validate(), not from predict().
  std::array<Interval, kMetrics.size()> intervals = {};
  // How many times as far as the steps' time each figure falls, and rises.
  std::array<Interval, kMetrics.size()> responses = {};
  std::vector<detail::PoolShares> shares = {};
};

// With the scenario's own engine costs, unless others are given.
Prediction predict(const MeasuredRun& run, const std::optional<EngineCosts>& costs = {});

struct ValidatedRun {
  MeasuredRun run;
  Prediction prediction;

  // predicted / measured - 1; infinite if the run failed, and absent if it was not measured.
  std::optional<double> error(std::size_t metric) const;
};

// Of the absolute relative errors. A run that failed counts as infinitely wrong.
struct ErrorSummary {
  std::string name;
  int rows = 0;
  double median = 0;
  double p90 = 0;
  double bias = 0;     // the median with its sign: positive where moesim predicts more
  double covered = 0;  // the share of the measurements that lie in their intervals
};

struct SeriesSummary {
  std::string name;
  int rows = 0;
  std::vector<ErrorSummary> metrics;

  // The largest median error among mean TPOT and throughput.
  double worst() const;
};

struct Validation {
  bool held_out = false;
  std::vector<ValidatedRun> rows;
  int failed = 0;
  // "throughput" (output tokens, or input tokens where only those were measured), then each column.
  std::vector<ErrorSummary> metrics;
  std::vector<SeriesSummary> series;       // the worst first
  Warnings warnings = {};                  // as unrepeated_settings() gives them
  std::string held_out_by = {};            // such as "families"
  std::vector<SeriesSummary> groups = {};  // by GPU, by engine and by kind of run
  // Of the pairs of deployments on the same work whose TPOT differs by over 15%.
  int pairs = 0;
  int pairs_in_order = 0;
};

// What the files say about these runs and their scenarios do not repeat, once for all of them.
Warnings unrepeated_settings(const std::vector<MeasuredRun>& runs);

// `costs` is empty, or has an entry for each run.
Validation validate(std::vector<MeasuredRun> runs, const std::vector<EngineCosts>& costs = {},
                    const Progress& progress = {});

}  // namespace moesim
