"""Opens what version 0.1.0 stored, in the working folder, with the moesim that is the argument.

A file opens whole if each of its settings reaches the simulation unchanged, and each key of an old
result is in the new one. The figures may differ: predictions improve.
"""

import csv
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def moesim(*words: object) -> Any:
    command = [sys.argv[1], *map(str, words), "--json"]
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    if ended.returncode != 0:
        sys.exit(f"FAILED: {' '.join(command)}: {ended.stderr}")
    return json.loads(ended.stdout)


def load(file: Path) -> Any:
    return json.loads(file.read_text())


def losses(old: Any, new: Any, place: str, *, values: bool) -> Iterator[str]:
    """What `new` lacks of `old`: keys, and with `values` also their values."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old:
            if key in new:
                yield from losses(old[key], new[key], f"{place}.{key}", values=values)
            else:
                yield f"{place}.{key} is gone"
    elif isinstance(old, list) and isinstance(new, list) and (len(old) == len(new) or not values):
        for index, pair in enumerate(zip(old, new)):
            yield from losses(*pair, f"{place}[{index}]", values=values)
    elif values and old != new:
        yield f"{place} was {old!r:.80}, and is {new!r:.80}"


def files(pattern: str) -> list[Path]:
    found = sorted(Path().glob(pattern))
    if not found:
        sys.exit(f"FAILED: nothing matches {pattern}")
    return found


def table(file: str) -> list[dict[str, str]]:
    return list(csv.DictReader(Path(file).read_text().splitlines()))


SHORT = ("--set=workload.requests=20", "--set=workload.duration_s=null")


def scenarios() -> Iterator[str]:
    for file in files("scenarios/**/*.json"):
        if "reference-1.8t" in file.parts:  # each takes seconds to simulate, so it is only loaded
            moesim("launch", file)
            continue
        old = load(Path("results", *file.parts[1:]))
        new = moesim("run", file, *SHORT, "--no-remedies")
        for key in ("workload", "slo", "capacity", "faults"):  # the rest has defaults that evolve
            kept = old["scenario"].get(key), new["scenario"].get(key)
            yield from losses(*kept, f"{file}: {key}", values=True)


def results() -> Iterator[str]:
    for file in [*files("results/**/*.json"), *files("sweep/points/*.json")]:
        old, new = load(file), moesim("run", file, "--no-remedies")
        yield from losses(old["scenario"], new["scenario"], f"{file}: scenario", values=True)
        yield from losses(old, new, f"{file}: result", values=False)
        yield from losses(old["tokens"], new["tokens"], f"{file}: tokens", values=True)


def plan() -> Iterator[str]:
    best = Path("plan/best.json")
    yield from losses(load(best), moesim("run", best)["scenario"], f"{best}: scenario", values=True)


def profiles() -> Iterator[str]:
    for file in files("profiles/*.json"):
        old = load(file)
        deployment = {"engine": old["engine"], "profile": str(file)}
        scenario = {"model": "olmoe-1b-7b", "deployment": deployment}
        scenario |= {"cluster": {"node": f"hgx-{old['gpu']}"}, "workload": {"requests": 2}}
        Path("profiled.json").write_text(json.dumps(scenario))
        new = moesim("run", "profiled.json")["scenario"]["deployment"]["profile"]
        if isinstance(old["engine_costs"], str):  # the name of built-in costs, which a run fills in
            del old["engine_costs"]
        yield from losses(old, new, f"{file}: profile", values=True)


def sweep() -> Iterator[str]:
    """Another moesim runs the points again, beside the old ones."""
    old_rows = table("sweep/sweep.csv")
    old_points = {file: file.read_bytes() for file in files("sweep/points/*")}
    vary = "--vary=workload.rate_per_s=5,10"
    moesim("sweep", "scenarios/quickstart.json", *SHORT, vary, "--out=sweep")
    for old, new in zip(old_rows, table("sweep/sweep.csv"), strict=True):
        yield from losses(list(old), list(new)[: len(old)], "sweep.csv: columns", values=True)
        for column in ("workload.rate_per_s", "status", "requests.completed"):
            yield from losses(old[column], new[column], f"sweep.csv: {column}", values=True)
    yield from (f"{file} changed" for file, old in old_points.items() if file.read_bytes() != old)


if __name__ == "__main__":
    lost = [*scenarios(), *results(), *plan(), *profiles(), *sweep()]
    sys.exit("\n".join(["FAILED:", *lost]) if lost else 0)
