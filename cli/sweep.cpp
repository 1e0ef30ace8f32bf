#include <fmt/core.h>

#include "cli/commands.hpp"
#include "cli/outputs.hpp"
#include "planning/sweep/slurm.hpp"
#include "reports/html/sweep_page.hpp"
#include "reports/sweep_report.hpp"

namespace moesim {
namespace {

int run_sweep(const Arguments& arguments, Caller& caller) {
  const Path out = arguments.text("out");
  if (arguments.has("task")) {
    run_slurm_task(arguments.operands[0], arguments.integer("task"), out);
    return kDone;
  }
  for (const char* option : {"max-tasks", "sbatch"}) {
    if (arguments.has(option) && !arguments.has("slurm"))
      throw InputError(fmt::format("--{}", option), "needs --slurm");
  }
  const SlurmSettings slurm{arguments.integer("max-tasks", 0), arguments.all("sbatch")};
  GridSweep sweep(make_grid(arguments.operands[0], arguments.all("set"), arguments.all("vary")),
                  out);
  check_sweep_outputs(arguments);

  const SweepWatcher watcher{caller.stage("Sweeping"), caller.catch_interrupts(),
                             [&](const std::string& news) { caller.tell(news); }};
  arguments.has("slurm") ? run_on_slurm(sweep, slurm, watcher) : sweep.run_here(watcher);

  const SweepResult result = sweep.collect();
  write_file(out / "sweep.csv", sweep_csv(result));
  write_file(out / "report.html", sweep_page(result));
  caller.warn(sweep_warnings(result));
  caller.answer([&] { return sweep_json(result); }, [&] { return sweep_text(result, out); });
  if (result.count(PointState::kMissing) > 0) return kFailed;
  if (result.count(PointState::kDone) == 0) throw InputError(result.points[0].error);
  return kDone;
}

}  // namespace

Command sweep_command() {
  return {
      "sweep",
      "SCENARIO",
      "Simulate a grid of changes to a scenario, here or on Slurm",
      {{"vary", "KEY=A,B,C", "Try each value; KEY,KEY=A,B moves two keys together", true},
       {"set", "KEY=VALUE", "Change a key at every point", true},
       {"out", "DIR", "Write sweep.csv and report.html there; finished points are not run again"},
       {"slurm", "", "Run the points as a Slurm job array, and wait for it"},
       {"sbatch", "OPTION", "Pass an option to sbatch, as in --sbatch=--partition=cpu", true},
       {"max-tasks", "N", "Use at most N Slurm tasks; by default the site's limit for a job array"},
       {"task", "N", "Run task N of a Slurm job; the job's script uses this"}},
      {"moesim sweep scenario.json --vary workload.rate_per_s=10,20,40 --vary "
       "deployment.tp=2,4 --out grid",
       "moesim sweep scenario.json --vary seed=1,2,3 --out grid --slurm --sbatch=--time=30"},
      run_sweep};
}

}  // namespace moesim
