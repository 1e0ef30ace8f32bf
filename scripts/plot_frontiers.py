#!/usr/bin/env python3
"""Lays DeepSeek-R1's simulated frontiers over published runs, for docs/frontier.md.

Needs Matplotlib. It writes docs/frontier-N.svg for each prompt length, and prints the page's table.
"""

import argparse
import csv
import json
import statistics
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.ticker import NullFormatter, ScalarFormatter

ROOT = Path(__file__).resolve().parent.parent
PROMPTS = (1024, 8192)
REPLY = 1024
COLOURS = {"hgx-b200": "#009e73", "gb200-nvl72": "#e69f00", "mi355x": "#d55e00"}  # as in reports
SPEED, OUTPUT = "user_tokens_per_s", "output_tokens_per_s_per_gpu"

Point = tuple[float, float]


def simulated(moesim: Path, prompt: int) -> dict[str, list[Any]]:
    lengths = f"workload.input_tokens.uniform=[{int(0.8 * prompt)},{prompt}]"
    scenario = ROOT / "scenarios/deepseek-r1-frontier.json"
    output = subprocess.check_output([moesim, "frontier", scenario, "--json", "--set", lengths])
    return {curve["node"]: curve["points"][::-1] for curve in json.loads(output)["curves"]}


def point_of(row: dict[str, str]) -> Point:
    """Where a run gives no throughput, its clients and latencies do, by Little's law."""
    tpot_s = float(row["tpot_mean_ms"] or row["tpot_p50_ms"]) / 1000
    if row["output_tokens_per_s"]:
        return 1 / tpot_s, float(row["output_tokens_per_s"]) / int(row["gpus"])
    reply = REPLY * (1 + float(row["min_length_ratio"])) / 2
    request_s = float(row["ttft_mean_ms"]) / 1000 + tpot_s * (reply - 1)
    return 1 / tpot_s, int(row["concurrency"]) * reply / request_s / int(row["gpus"])


def measured(table: Path, node: str, prompt: int) -> list[Point]:
    with table.open(newline="") as file:
        return [
            point_of(row)
            for row in csv.DictReader(file)
            if row["series"].startswith("DeepSeek-R1/")
            and (row["node"], row["input_tokens"]) == (node, str(prompt))
            and row["output_tokens"] == str(REPLY)
            and row["kind"] != "offline"  # such a run has no latencies
        ]


def table_row(node: str, prompt: int, points: list[Any], runs: list[Point]) -> str:
    """Sets the runs that no other run beats against the curve, at their own speed."""

    def curve_at(speed: float, end: str | None = None) -> float:
        x, y = (
            [point["intervals"][key][end] if end else point[key] for point in points]
            for key in (SPEED, OUTPUT)
        )
        return float(np.exp(np.interp(np.log(speed), np.log(x), np.log(y))))

    best = [run for run in runs if not any(x > run[0] and y > run[1] for x, y in runs)]
    ratios = [output / curve_at(speed) for speed, output in best]
    inside = sum(curve_at(x, "low") <= y <= curve_at(x, "high") for x, y in best)
    above = sum(y > curve_at(x, "high") for x, y in runs)
    return (
        f"| {node} | {prompt:,} | {len(runs)} | {above} | {len(best)} | {inside} "
        f"| {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}) |"
    )


def draw(moesim: Path, table: Path, prompt: int) -> None:
    figure, panels = plt.subplots(
        1, 3, figsize=(10, 3.9), sharex=True, sharey=True, layout="constrained"
    )
    for axes, (node, points) in zip(panels, simulated(moesim, prompt).items(), strict=True):
        runs = measured(table, node, prompt)
        ends = [(point, "low") for point in points] + [(point, "high") for point in points[::-1]]
        band = ([point["intervals"][key][end] for point, end in ends] for key in (SPEED, OUTPUT))
        axes.fill(*band, color=COLOURS[node], alpha=0.18, linewidth=0, label="80% interval")
        line = ([point[key] for point in points] for key in (SPEED, OUTPUT))
        axes.plot(*line, color=COLOURS[node], linewidth=2, label="simulated frontier")
        axes.plot(
            *zip(*runs, strict=True), "o", color="#39424e", markersize=3, label="measured runs"
        )
        axes.set(title=node, xscale="log", xlabel="Tokens/s for one user")
        axes.set_xticks([10, 20, 50, 100, 200])
        axes.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
        axes.grid(alpha=0.25)
        print(table_row(node, prompt, points, runs))
    panels[0].set(ylabel="Output tokens/s for each GPU", ylim=(0, None))
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
    )
    figure.suptitle(f"DeepSeek-R1, up to {prompt:,} tokens in and {REPLY:,} out")
    figure.savefig(ROOT / f"docs/frontier-{prompt}.svg", metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="the public data's 2026/serving.csv")
    parser.add_argument("--moesim", type=Path, default=ROOT / "build/moesim")
    arguments = parser.parse_args()
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "moesim"})
    for prompt in PROMPTS:
        draw(arguments.moesim, arguments.table, prompt)


if __name__ == "__main__":
    main()
