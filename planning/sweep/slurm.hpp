// Runs a sweep as a Slurm job array.
#pragma once

#include "planning/sweep/sweep.hpp"

namespace moesim {

struct SlurmSettings {
  int most_tasks = 0;  // 0: as many as the site allows in an array
  std::vector<std::string> sbatch_options;
};

// Runs the unfinished points as a job array, and waits for it. If this sweep already has a job in
// the queue, that is waited for first. Stopping the wait leaves the job running.
void run_on_slurm(const GridSweep& sweep, const SlurmSettings& settings,
                  const SweepWatcher& watcher);

// One task's share of the points that a job's file lists.
void run_slurm_task(const Path& job_file, int task, const Path& folder);

// The most tasks in one array, from what `scontrol show config` prints.
int array_limit(std::string_view config);

}  // namespace moesim
