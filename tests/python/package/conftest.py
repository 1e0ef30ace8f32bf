"""These tests are of the installed package. tests/system/python.sh installs it and runs them."""

import json
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest


@pytest.fixture(autouse=True)
def outside_the_checkout(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def root() -> Path:
    return Path(__file__).parents[3]


@pytest.fixture
def small() -> dict[str, Any]:
    """A scenario that takes a moment to run or to search. scenario.json holds it too."""
    scenario = {
        "name": "small",
        "model": "olmoe-1b-7b",
        "cluster": {"node": "hgx-h100", "nodes": 1},
        "deployment": {"engine": "vllm", "replicas": 2, "tp": 1},
        "workload": {"rate_per_s": 20, "requests": 200, "input_tokens": 256, "output_tokens": 16},
        "slo": {"ttft_p95_ms": 1000},
        "planning": {"nodes": ["hgx-h100"], "max_gpus": 8, "seeds": 2, "attempts": 1},
    }
    Path("scenario.json").write_text(json.dumps(scenario))
    return scenario


@pytest.fixture
def command() -> Callable[..., Any]:
    """What the package's moesim command prints with --json."""

    def run(*words: object) -> Any:
        return json.loads(subprocess.check_output(["moesim", *map(str, words), "--json"]))

    return run
