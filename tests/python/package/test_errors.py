"""Bad input is an InputError that names its place, and doubts are warnings."""

import subprocess

import pytest

import moesim


def test_the_message_is_the_commands(small):
    words = ["moesim", "run", "scenario.json", "--set=deployment.tpp=2"]
    failed = subprocess.run(words, capture_output=True, text=True, check=False)
    with pytest.raises(moesim.InputError) as caught:
        moesim.run("scenario.json", set={"deployment.tpp": 2})
    assert failed.returncode == 2
    assert failed.stderr == f"moesim: {caught.value}\n"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda small: moesim.run(small | {"modle": 1}), '^scenario: modle.*"model"'),
        (lambda small: moesim.run(small | {"model": "deepseek-v3"}), "GB"),
        (lambda small: moesim.run("--missing.json"), "^--missing.json: "),
        (lambda small: moesim.run(3), "^scenario: .*int; give a path or a dict"),
        (lambda small: moesim.run(small | {"seed": {1}}), "^scenario: a set is not JSON"),
        (lambda small: moesim.run(small, set={"seed": float("nan")}), "^seed: .*finite"),
        (lambda small: moesim.run(small, set="seed=2"), "^set: .*write set={"),
        (lambda small: moesim.run(small, out=True), "^out: .*give a path"),
        (lambda small: moesim.run(small, timeline=3), "^timeline: .*give a path"),
        (lambda small: moesim.run(small, window=(0, 1)), "timeline"),
        (lambda small: moesim.run(small, balancer="random"), "^balancer: .*load_balancer"),
        (lambda small: moesim.compare([small, {"cluster": 1}]), "^plan-2: "),
        (lambda small: moesim.compare([]), "usage"),
        (lambda small: moesim.plan(small, set={"planning.nodes": ["hgx-h101"]}), "hgx-h100"),
        (lambda small: moesim.frontier({}), "^scenario: model"),
        (lambda small: moesim.sweep(small, ["seed"]), "^vary: .*write vary={"),
        (lambda small: moesim.sweep(small, {"seed": []}), "seed"),
        (lambda small: moesim.sweep(small, {"seed": [1]}, max_tasks=2), "needs --slurm"),
        (lambda small: moesim.sweep(small, {"seed": [1]}, slurm=True), "^out: is missing"),
        (lambda small: moesim.fit("missing.csv", out="out.json"), "^missing.csv: "),
        (lambda small: moesim.validate("missing.csv", hold_out="modles"), "models"),
    ],
)
def test_bad_input(small, call, message):
    with pytest.raises(moesim.InputError, match=message):
        call(small)


def test_a_warning_points_at_the_caller(small):
    with pytest.warns(moesim.ResultWarning) as caught:
        result = moesim.run(small, set={"workload.rate_per_s": 5000}, remedies=False)
    assert [str(each.message) for each in caught] == result["warnings"]
    assert {each.filename for each in caught} == {__file__}
