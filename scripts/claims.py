#!/usr/bin/env python3
"""Runs each claim about the 1.8T reference deployment, and writes docs/claims.md."""

import json
import os
import subprocess
import textwrap
import tomllib
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
FOLDER = ROOT / "scenarios" / "reference-1.8t"

Table = dict[str, Any]


@cache
def simulate(scenario: str, settings: tuple[str, ...]) -> Table:
    command = [str(ROOT / "build" / "moesim"), "run", str(FOLDER / scenario), "--json"]
    command.append("--no-remedies")
    for setting in settings:
        command += ["--set", setting]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    if run.returncode != 0:
        raise SystemExit(f"{' '.join(command)}\n{run.stderr}")
    result: Table = json.loads(run.stdout)
    return result


def result_of(claim: Table, run: Table) -> Table:
    settings = (*claim.get("set", ()), *run.get("set", ()))
    return simulate(run.get("scenario", claim.get("scenario", "baseline.json")), settings)


def cell(result: Table, figure: Table) -> str:
    value: Any = result
    for part in figure["key"].split("."):
        value = value[int(part) if part.isdigit() else part]
    return str(figure["format"].format(value))


def section(claim: Table, figures: Table, pool: ThreadPoolExecutor) -> str:
    shown = [figures[name] for name in claim["figures"]]
    rows = [["", *(figure["title"] for figure in shown)], ["---", *["---:"] * len(shown)]]
    results = pool.map(lambda run: result_of(claim, run), claim["runs"])
    for run, result in zip(claim["runs"], results, strict=True):
        rows.append([run["name"], *(cell(result, figure) for figure in shown)])
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    parts = [f"## {claim['title']}", f"> {claim['claim']}", table, textwrap.fill(claim["why"], 100)]
    return "\n\n".join(parts)


def main() -> None:
    subprocess.run([ROOT / "scripts" / "build", "moesim"], check=True)
    page = tomllib.loads((FOLDER / "claims.toml").read_text())
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        sections = [section(claim, page["figures"], pool) for claim in page["claims"]]
    (ROOT / "docs" / "claims.md").write_text("\n\n".join([page["head"].strip(), *sections]) + "\n")


if __name__ == "__main__":
    main()
