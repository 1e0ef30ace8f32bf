"""One function for each command, with its options as keywords."""

from collections.abc import Iterable, Mapping
from typing import Any

from moesim._balancer import Balancer
from moesim._call import Command, FilePath, Settings, Source, command_named, listed
from moesim._errors import InputError
from moesim._progress import Progress
from moesim._results import Comparison, Frontier, Plan, Result, Run, Sweep, Validation


def _on_scenario(
    command: Command, scenario: Source, settings: Settings | None, out: FilePath | None
) -> None:
    command.operand(command.file_of(scenario, "scenario"))
    command.set(settings)
    command.out_folder(out)


def _on_measurements(
    command: Command, files: Source | Iterable[Source], scenario: Source | None
) -> None:
    for number, file in enumerate(listed(files), 1):
        command.operand(command.file_of(file, f"measured-{number}.json", scenario=False))
    if scenario is not None:
        command.options(scenario=command.file_of(scenario, "scenario"))


def run(
    scenario: Source,
    *,
    set: Settings | None = None,
    out: FilePath | None = None,
    timeline: FilePath | None = None,
    window: tuple[float, float] | None = None,
    remedies: bool = True,
    balancer: Balancer | None = None,
    progress: Progress = True,
) -> Run:
    """Simulate a scenario: a dict, a file, or an earlier run.

    Args:
        set: Keys to change, such as {"workload.rate_per_s": 20}. None removes a key.
        out: A folder for result.json, requests.csv and report.html.
        timeline: A file for what each GPU and link did, to open in Perfetto.
        window: The simulated seconds that the timeline covers, from and to.
        remedies: Whether to simulate changes that might help an unhealthy run.
        balancer: Takes a Request and a list of Ranks, and returns a position in that list.
            The result then has no intervals and no remedies.
        progress: False for silence, or a function of the stage's name and the share done.
    """
    with command_named("run") as command:
        _on_scenario(command, scenario, set, out)
        command.paths(timeline=timeline)
        command.options(no_remedies=not remedies)
        if window is not None:
            command.options(window=",".join(map(str, listed(window))))
        return command.run(Run, progress, balancer)


def compare(
    scenarios: Iterable[Source],
    *,
    set: Settings | None = None,
    out: FilePath | None = None,
    progress: Progress = True,
) -> Comparison:
    """Set purchase plans side by side under the first one's workload, and say which to buy.

    A dict without a "name" is called plan-1, plan-2 and so on. The keywords are those of run().
    """
    with command_named("compare") as command:
        for number, scenario in enumerate(listed(scenarios), 1):
            command.operand(command.file_of(scenario, f"plan-{number}"))
        command.set(set)
        command.out_folder(out)
        return command.run(Comparison, progress)


def plan(
    scenario: Source,
    *,
    set: Settings | None = None,
    out: FilePath | None = None,
    exhaustive: bool = False,
    progress: Progress = True,
) -> Plan:
    """Find the cheapest hardware and layout that meet the SLO.

    The scenario's "planning" sets the search. With `exhaustive` it also simulates all that could
    be cheaper, which suits only a small search. The other keywords are those of run().
    """
    with command_named("plan") as command:
        _on_scenario(command, scenario, set, out)
        command.options(exhaustive=bool(exhaustive))
        return command.run(Plan, progress)


def frontier(
    scenario: Source,
    *,
    set: Settings | None = None,
    out: FilePath | None = None,
    progress: Progress = True,
) -> Frontier:
    """Trace throughput for each GPU against speed for one user, for each of planning.nodes.

    The keywords are those of run().
    """
    with command_named("frontier") as command:
        _on_scenario(command, scenario, set, out)
        return command.run(Frontier, progress)


def sweep(
    scenario: Source,
    vary: Mapping[str, Iterable[Any]],
    *,
    set: Settings | None = None,
    out: FilePath | None = None,
    slurm: bool = False,
    sbatch: Iterable[str] = (),
    max_tasks: int | None = None,
    progress: Progress = True,
) -> Sweep:
    """Simulate every combination of some changes to a scenario.

    Args:
        vary: Values for each key, such as {"workload.rate_per_s": [5, 10]}. Keys joined by a
            comma take each value together.
        out: A folder that keeps each point as it ends, so that a later call runs only the rest.
        slurm: Run the points as a Slurm job array, and wait for it.
        sbatch: Options for sbatch, such as ["--partition=cpu"].
        max_tasks: The most tasks in the job array.
    """
    if slurm and out is None:
        raise InputError("out: is missing; with slurm, name a folder that the nodes share")
    with command_named("sweep") as command:
        _on_scenario(command, scenario, set, out)
        command.vary(vary)
        command.options(slurm=bool(slurm), max_tasks=max_tasks)
        for option in listed(sbatch):
            command.options(sbatch=option)
        return command.run(Sweep, progress)


def fit(
    files: Source | Iterable[Source] = (),
    *,
    out: FilePath | None = None,
    scenario: Source | None = None,
    gpu: FilePath | None = None,
    twin: str | None = None,
    engine: str | None = None,
    backend: str | None = None,
    base: FilePath | None = None,
    node: FilePath | None = None,
    fabric: FilePath | None = None,
    model: FilePath | None = None,
    own_kernels: bool = False,
    evidence: bool = False,
    from_scratch: bool = False,
    progress: Progress = True,
) -> Result:
    """Fit a profile to timings or serving runs, or the router to a recording, and write `out`.

    A dict stands for a benchmark's JSON result. With only a scenario, this lists the benchmarks
    to run. `moesim fit --help` describes the other keywords.
    """
    with command_named("fit") as command:
        _on_measurements(command, files, scenario)
        command.paths(out=out, gpu=gpu, base=base, node=node, fabric=fabric, model=model)
        command.options(twin=twin, engine=engine, backend=backend, own_kernels=bool(own_kernels))
        command.options(evidence=bool(evidence), from_scratch=bool(from_scratch))
        return command.run(Result, progress)


def validate(
    files: Source | Iterable[Source],
    *,
    scenario: Source | None = None,
    set: Settings | None = None,
    out: FilePath | None = None,
    hold_out: str | None = None,
    after_one_run: bool = False,
    progress: Progress = True,
) -> Validation:
    """Simulate measured serving runs, and report the error.

    Args:
        files: Tables of runs, or a benchmark's results. A dict stands for one such result.
        scenario: What was deployed, if the files are a benchmark's results.
        hold_out: Predict each of the "families", "models", "gpus", "quarters" or "series" by a
            fit to the others.
        after_one_run: Fit each series to its middle run, and predict its others.
    """
    with command_named("validate") as command:
        _on_measurements(command, files, scenario)
        command.set(set)
        command.out_folder(out)
        command.options(hold_out=hold_out, after_one_run=bool(after_one_run))
        return command.run(Validation, progress)
