"""Each function answers as its command does."""

import html
import json
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import moesim

pytestmark = pytest.mark.filterwarnings("ignore::moesim.ResultWarning")


def test_run_takes_a_dict_a_path_or_an_earlier_run(small, command):
    expected = command("run", "scenario.json")
    result = moesim.run(small)
    assert result == expected
    assert moesim.run("scenario.json") == expected
    assert moesim.run(Path("scenario.json")) == expected
    assert moesim.run(result) == expected
    assert moesim.run(result["scenario"]) == expected


def test_settings_are_python_values(small, command):
    changes = {"name": "1", "workload.input_tokens": {"uniform": (10, 20)}, "slo": None}
    words = ['name="1"', 'workload.input_tokens={"uniform": [10, 20]}', "slo=null"]
    result = moesim.run(small, set=changes)
    assert result == command("run", "scenario.json", *(f"--set={word}" for word in words))
    assert result["scenario"]["name"] == "1"
    assert result.requests["input_tokens"].between(10, 20).all()


def test_paths_in_a_dict_start_from_the_working_folder(small):
    Path("log.csv").write_text("time_s,input_tokens,output_tokens\n0,100,5\n1,200,7\n")
    tokens = moesim.run(small | {"workload": {"trace": Path("log.csv")}})["tokens"]
    assert (tokens["input"], tokens["output"]) == (100 + 200, 5 + 7)
    assert moesim.run({"base": "scenario.json", "name": "small"}) == moesim.run(small)


def test_files_are_written_only_where_asked(small, tmp_path):
    assert "Wrote" not in moesim.run(small).text
    assert [file.name for file in tmp_path.iterdir()] == ["scenario.json"]
    result = moesim.run(small, out="out", timeline="steps.json", window=(1, 1.5))
    assert json.loads(Path("out/result.json").read_text()) == result
    assert Path("out/report.html").read_text() == result.html
    assert json.loads(Path("steps.json").read_text())["traceEvents"]


def test_a_later_call_may_replace_what_an_earlier_one_read(small):
    moesim.run(small, out="out")
    with pytest.raises(moesim.InputError, match="result.json"):
        moesim.run("out/result.json", set={"seed": 2}, out="out")
    assert moesim.run(small, set={"seed": 2}, out="out")["scenario"]["seed"] == 2


def test_frames_agree_with_the_summary(small):
    result = moesim.run(small)
    assert list(result.requests.index) == list(range(200))
    mean_ms = result["latency_ms"]["ttft"]["mean"]
    assert result.requests["ttft_ms"].mean() == pytest.approx(mean_ms, abs=1e-3)
    interval_s = result["series"]["interval_s"]
    assert list(result.series.index[:2]) == [0, interval_s]
    assert result.series["arrivals_per_s"].sum() * interval_s == pytest.approx(200, rel=0.02)


def test_only_frames_need_pandas(small, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    result = moesim.run(small)
    assert result["requests"]["completed"] == 200
    with pytest.raises(ImportError, match="pip install pandas"):
        _ = result.requests


def test_a_result_prints_shows_and_pickles(small):
    result = moesim.run(small)
    assert f"{result}\n" == subprocess.check_output(["moesim", "run", "scenario.json"], text=True)
    assert "<canvas" in result.html
    assert html.escape(result.html) in result._repr_html_()
    copy = pickle.loads(pickle.dumps(result))
    assert (copy, copy.html) == (result, result.html)
    assert copy.requests.equals(result.requests)


def test_compare(small, command):
    small["cost"] = {"rent_usd_per_gpu_hour": 2}
    dear = small | {"name": "dear", "cost": {"rent_usd_per_gpu_hour": 4}}
    Path("cheap.json").write_text(json.dumps(small))
    Path("dear.json").write_text(json.dumps(dear))
    result = moesim.compare([dear, "cheap.json"])
    assert result == command("compare", "dear.json", "cheap.json")
    assert result["winner"] == "small"  # the same hardware at half the rent
    assert list(result.plans["name"]) == ["dear", "small"]


def test_plan(small, command):
    result = moesim.plan(small, out="out")
    assert result == command("plan", "scenario.json")
    assert moesim.run("out/best.json")["slo"]["met"]
    assert result.frontier["usd_per_hour"].is_monotonic_increasing
    assert len(result.frontier) == len(result["frontier"]) > 0


def test_frontier(small, command):
    result = moesim.frontier(small)
    assert result == command("frontier", "scenario.json")
    (curve,) = result["curves"]
    speeds = [point["user_tokens_per_s"] for point in curve["points"]]
    assert list(result.points["user_tokens_per_s"]) == pytest.approx(speeds, rel=1e-5)
    assert len(speeds) > 1


def test_sweep_shares_its_folder_with_the_command(small, command):
    result = moesim.sweep(small, {"seed": range(1, 3), "deployment.tp,deployment.ep": [1, 2]})
    assert list(result.points["seed"]) == [1, 1, 2, 2]
    vary = ["--vary=seed=1,2", "--vary=deployment.tp,deployment.ep=1,2"]
    assert result == command("sweep", "scenario.json", *vary, "--out=grid")
    larger = {"seed": [1, 2, 3], "deployment.tp,deployment.ep": [1, 2]}
    assert moesim.sweep(small, larger, out="grid")["reused"] == 4


def test_fit_to_timings(small, command, root):
    timings = root / "tests/fuzz/samples/timings/gemm.csv"
    expected = command("fit", timings, "--out=node.json")
    profile = Path("node.json").read_text()
    Path("node.json").unlink()
    assert moesim.fit(timings, out="node.json") == expected
    assert Path("node.json").read_text() == profile


def test_a_fit_to_a_benchmark_brings_the_simulation_nearer(small):
    small["deployment"]["replicas"] = 1
    bench = {"max_concurrency": 4, "completed": 16, "mean_tpot_ms": 8}
    bench |= {"total_input_tokens": 1600, "total_output_tokens": 320}

    def error(settings):
        (row,) = moesim.validate(bench, scenario=small, set=settings)["rows"]
        return abs(row["predicted"]["tpot_mean_ms"] - 8)

    moesim.fit(bench, scenario=small, out="mine.json")
    assert error({"deployment.profile": "mine.json"}) < error({}) / 2


def test_validate(command, root):
    table = root / "tests/fuzz/samples/serving/table.csv"
    result = moesim.validate(table)
    assert result == command("validate", table)
    assert list(result.runs["id"]) == ["a", "b"]
