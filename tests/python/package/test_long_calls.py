"""A long call shows progress, leaves other threads running, and stops on Ctrl-C."""

import io
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stderr

import pytest

import moesim

pytestmark = pytest.mark.filterwarnings("ignore::moesim.ResultWarning")

ENDLESS = {"workload.requests": 1_000_000_000}
SEARCH = moesim.SCENARIOS / "deepseek-r1-chat.json"


def press_ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)


@pytest.mark.parametrize(
    "call",
    [
        lambda small, **more: moesim.run(small, set=ENDLESS, **more),
        lambda small, **more: moesim.run(small, set=ENDLESS, balancer=lambda *_: 0, **more),
        lambda small, **more: moesim.sweep(small, {"seed": range(9)}, set=ENDLESS, **more),
        lambda small, **more: moesim.compare(moesim.SCENARIOS.glob("deepseek-v3-gpus/*"), **more),
        lambda small, **more: moesim.plan(SEARCH, **more),
        lambda small, **more: moesim.frontier(SEARCH, **more),
    ],
    ids=["run", "balancer", "sweep", "compare", "plan", "frontier"],
)
def test_ctrl_c_ends_the_work_and_the_next_call_is_whole(small, call):
    pressed = []

    def progress(stage, share):
        pressed.append(time.process_time())
        press_ctrl_c()

    with pytest.raises(KeyboardInterrupt):
        call(small, progress=progress)
    time.sleep(0.1)
    ended = time.process_time()  # unlike the time of day, this does not depend on other programs
    assert ended - pressed[0] < 2
    time.sleep(0.1)
    assert time.process_time() - ended < 0.05
    assert moesim.run(small)["requests"]["completed"] == 200


def test_python_runs_while_the_simulation_advances(small):
    shares = set()

    def progress(stage, share):
        assert stage == "Simulating"
        shares.add(share)
        if len(shares) == 3:
            raise StopIteration

    with pytest.raises(StopIteration):
        moesim.run(small, set=ENDLESS, progress=progress)
    assert 0 <= min(shares) < max(shares) < 1


class ImpatientTerminal(io.StringIO):
    """Its user presses Ctrl-C on seeing a bar."""

    def isatty(self):
        return True

    def flush(self):
        if self.getvalue().endswith("%"):
            press_ctrl_c()


def test_a_terminal_gets_a_bar_that_is_erased(small):
    with redirect_stderr(ImpatientTerminal()) as terminal, pytest.raises(KeyboardInterrupt):
        moesim.run(small, set=ENDLESS)
    _, bar, erased, _ = terminal.getvalue().split("\r")
    assert bar.startswith("Simulating [")
    assert erased == " " * len(bar)


def test_calls_in_threads_do_not_disturb_each_other(small):
    def run(seed):
        return moesim.run(small, set={"seed": seed})

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(run, range(4))) == [run(seed) for seed in range(4)]
