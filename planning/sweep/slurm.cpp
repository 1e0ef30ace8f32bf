#include "planning/sweep/slurm.hpp"

#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <cstdio>
#include <thread>

#include "core/hosted_call.hpp"
#include "core/lines.hpp"
#include "core/shell.hpp"

namespace moesim {
namespace {

// Task t runs points[t], points[t + tasks] and so on, which spreads slow neighbours.
struct SlurmJob {
  SweepGrid grid;
  std::vector<int> points;
  int tasks = 1;
};

void describe(Fields& fields, SlurmJob& job) {
  int version = kFormatVersion;
  fields.integer(required("format_version", "The version of this format"), version,
                 {1, kFormatVersion});
  fields.object(required("grid", "The whole sweep"), job.grid);
  fields.integers(required("points", "Those that the job runs"), job.points,
                  {0, static_cast<double>(job.grid.size()) - 1});
  fields.integer(required("tasks", "The size of the array"), job.tasks, {1, 1e9});
}

// Returns its standard output. Its complaints go straight to the user.
std::string slurm_command(const std::vector<std::string>& words) {
  constexpr int kNotFound = 127;
  std::FILE* pipe = popen(shell_command(words).c_str(), "r");
  if (pipe == nullptr) throw std::system_error(errno, std::generic_category(), words[0]);
  std::string output;
  std::array<char, 4096> block{};
  while (const std::size_t size = std::fread(block.data(), 1, block.size(), pipe))
    output.append(block.data(), size);
  const int status = pclose(pipe);
  if (status == 0) return std::string(trimmed(output));
  if (WIFEXITED(status) && WEXITSTATUS(status) == kNotFound) {
    throw InputError(
        "--slurm",
        fmt::format(
            "{} is not on the PATH; run this on the cluster's login node, or without --slurm",
            words[0]));
  }
  throw std::runtime_error(fmt::format(
      "{} failed. Finished points are kept, and the same command goes on from them", words[0]));
}

std::optional<int> number_after(std::string_view text, std::string_view name) {
  const std::size_t named = text.find(name);
  if (named == text.npos) return {};
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" =", named + name.size())));
  int number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc{}) return {};
  return number;
}

// The job's number, or nothing once all its tasks have left the queue.
std::string queued_job(const std::string& name) {
  const std::string jobs = slurm_command(
      {"squeue", "--noheader", "--all", "--states=PENDING,CONFIGURING,RUNNING,SUSPENDED,COMPLETING",
       "--format=%F", fmt::format("--user={}", getuid()), "--name=" + name});
  return jobs.substr(0, jobs.find('\n'));
}

// The controller is asked less often as time goes on. Returns whether the job ended.
bool wait_for_job(const GridSweep& sweep, const std::string& name, const SweepWatcher& watcher) {
  constexpr std::chrono::milliseconds kNap{100};
  constexpr int kMostNaps = 300;
  const auto points = static_cast<double>(sweep.unfinished().size());
  for (int naps = 3;; naps = std::min(kMostNaps, naps + 1 + naps / 8)) {
    for (int i = 0; i < naps && !watcher.stopped(); ++i) std::this_thread::sleep_for(kNap);
    if (watcher.stopped()) break;
    if (queued_job(name).empty()) return true;
    watcher.progress(1 - static_cast<double>(sweep.unfinished().size()) / std::max(1.0, points));
  }
  watcher.tell(fmt::format(
      "The job goes on. The same command collects it, and scancel --name={} ends it.", name));
  return false;
}

// Paths in --vary start from the working folder, so a task starts there too.
std::string task_script(const Path& job_file, const Path& folder) {
  return fmt::format("#!/bin/sh\ncd {} &&\n  exec {} --task \"$SLURM_ARRAY_TASK_ID\"\n",
                     shell_word(std::filesystem::current_path().string()),
                     shell_command({std::filesystem::canonical(detail::this_program()).string(),
                                    "sweep", job_file.string(), "--out", folder.string()}));
}

// Slurm expands % in a log's path, unless the path has a backslash, which it then drops.
std::string log_pattern(const Path& folder) {
  std::string pattern;
  for (const char letter : folder.string()) {
    if (letter == '\\')
      throw InputError(
          "--out", "has a backslash, which Slurm cannot write logs under; choose another folder");
    pattern.append(letter == '%' ? 2 : 1, letter);
  }
  return pattern + "/%A_%a.log";
}

}  // namespace

int array_limit(std::string_view config) {
  constexpr int kSlurmDefault = 1001;
  const int size = number_after(config, "MaxArraySize").value_or(kSlurmDefault);
  if (size == 0)
    throw InputError(
        "--slurm",
        "this cluster allows no job arrays; run the sweep without --slurm, inside one job");
  return std::clamp(number_after(config, "max_array_tasks").value_or(size), 1, size);
}

void run_on_slurm(const GridSweep& sweep, const SlurmSettings& settings,
                  const SweepWatcher& watcher) {
  if (sweep.unfinished().empty()) return;
  const std::string name = "moesim-" + sweep.identity();
  if (const std::string earlier = queued_job(name); !earlier.empty()) {
    watcher.tell(
        fmt::format("Waiting for Slurm job {}, which is already running this sweep.", earlier));
    if (!wait_for_job(sweep, name, watcher)) return;
  }
  const std::vector<std::size_t> points = sweep.unfinished();
  if (points.empty()) return;

  SlurmJob job{sweep.grid(),
               {points.begin(), points.end()},
               array_limit(slurm_command({"scontrol", "show", "config"}))};
  job.tasks = std::min(job.tasks, static_cast<int>(points.size()));
  if (settings.most_tasks > 0) job.tasks = std::min(job.tasks, settings.most_tasks);
  const Path files = sweep.folder() / "slurm";
  const Path job_file = files / (name + ".json");
  const Path script = files / (name + ".sh");
  write_file(job_file, to_json_text(job));
  write_file(script, task_script(job_file, sweep.folder()));

  std::vector<std::string> sbatch{"sbatch", "--ntasks=1", "--cpus-per-task=1",
                                  "--output=" + log_pattern(files)};
  sbatch.insert(sbatch.end(), settings.sbatch_options.begin(), settings.sbatch_options.end());
  sbatch.insert(sbatch.end(), {"--parsable", "--job-name=" + name,
                               fmt::format("--array=0-{}", job.tasks - 1), script.string()});
  const std::string reply = slurm_command(sbatch);
  const std::string number = reply.substr(0, reply.find('\n'));
  watcher.tell(fmt::format("Slurm job {} runs {} points in {} tasks. Its logs go to {}.", number,
                           points.size(), job.tasks, files.string()));
  wait_for_job(sweep, name, watcher);
}

void run_slurm_task(const Path& job_file, int task, const Path& folder) {
  const auto job = from_json_text<SlurmJob>(read_file(job_file), Place{job_file});
  if (task >= job.tasks)
    throw InputError("--task", fmt::format("must be under the job's {} tasks", job.tasks));
  PointStore store(folder);
  for (std::size_t i = task; i < job.points.size(); i += job.tasks) {
    const Scenario scenario = job.grid.scenario_at(job.points[i]);
    // Slurm may have requeued this task.
    if (!store.has_ended({.fingerprint = store.fingerprint(scenario)}))
      store.run(scenario, [] { return false; });
  }
}

}  // namespace moesim
