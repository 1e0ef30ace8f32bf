"""Simulate clusters that serve Mixture-of-Experts models.

Each function is the moesim command of its name. It takes dicts or paths, and returns the
command's JSON as a dict:

    result = moesim.run(moesim.SCENARIOS / "quickstart.json", set={"workload.rate_per_s": 20})
    result["latency_ms"]["ttft"]["p95"]
"""

from pathlib import Path as _Path

from moesim import _core
from moesim._balancer import Balancer, Rank, Request
from moesim._commands import compare, fit, frontier, plan, run, sweep, validate
from moesim._errors import InputError, ResultWarning
from moesim._results import Comparison, Frontier, Plan, Result, Run, Sweep, Validation

__version__ = _core.version

SCENARIOS = _Path(_core.__file__).absolute().parent / "scenarios"
"""The folder of example scenarios."""

__all__ = [
    "SCENARIOS",
    "Balancer",
    "Comparison",
    "Frontier",
    "InputError",
    "Plan",
    "Rank",
    "Request",
    "Result",
    "ResultWarning",
    "Run",
    "Sweep",
    "Validation",
    "compare",
    "fit",
    "frontier",
    "plan",
    "run",
    "sweep",
    "validate",
]
