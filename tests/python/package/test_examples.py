"""The notebook and the manual's examples run, and a type checker understands the package."""

import json
import re
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest

import moesim


def test_the_notebook_ends_in_a_purchase_that_serves_its_log(root, tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook = nbformat.read(root / "python/examples/log_to_purchase.ipynb", as_version=4)
    nbclient.execute(notebook)
    outputs = [each.get("data", {}) for cell in notebook.cells for each in cell.get("outputs", [])]
    assert any("<iframe srcdoc=" in output.get("text/html", "") for output in outputs)

    assert json.loads(Path("purchase/plan.json").read_text())["best"]
    replay = json.loads(Path("replay/result.json").read_text())
    logged = len(Path("gateway.jsonl").read_text().splitlines())
    assert replay["requests"]["completed"] == 4 * logged
    assert replay["slo"]["met"]


@pytest.mark.filterwarnings("ignore::moesim.ResultWarning")
def test_the_manuals_examples_run_and_check(root):
    blocks = re.findall(r"```python\n(.*?)```", (root / "docs/python.md").read_text(), re.DOTALL)
    assert len(blocks) > 2
    exec("".join(blocks), {})  # noqa: S102

    Path("mistakes.py").write_text(
        "".join(blocks)
        + "moesim.run(3)\n"
        + "moesim.run({}, balancer=len)\n"
        + "moesim.plan({}).requests\n"
    )
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "--ignore-missing-imports", "mistakes.py"],
        capture_output=True,
        text=True,
        check=False,
    )
    errors = re.findall(r"error: .*\[(.*)\]", checked.stdout)
    assert errors == ["arg-type", "arg-type", "attr-defined"], checked.stdout


def test_the_command_is_of_the_packages_version():
    printed = subprocess.check_output([sys.executable, "-m", "moesim", "--version"], text=True)
    assert printed == f"moesim {moesim.__version__}\n"
