"""What the commands return."""

from __future__ import annotations

import html
import io
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pandas import DataFrame


def _pandas() -> ModuleType:
    try:
        import pandas
    except ImportError as error:
        raise ImportError("moesim's tables need pandas; run pip install pandas") from error
    module: ModuleType = pandas
    return module


def _rows(records: list[dict[str, Any]]) -> DataFrame:
    """Nested keys become columns such as cost.usd_per_hour."""
    return _pandas().json_normalize(records)


class Result(dict[str, Any]):
    """The command's JSON document. It prints as in a terminal; a notebook shows its report."""

    text: str = ""
    """What the command prints."""
    html: str | None = None
    """The report, as one page that needs no other file."""

    _csv_file: str | None = None
    _csv: bytes = b""

    def __repr__(self) -> str:
        return self.text.rstrip()

    def _repr_html_(self) -> str | None:
        # In a frame, the page's styles and scripts stay apart from the notebook's.
        return self.html and (
            f'<iframe srcdoc="{html.escape(self.html)}" title="moesim report" '
            'sandbox="allow-scripts" style="width: 100%; height: 720px; border: 0"></iframe>'
        )

    def _table(self) -> DataFrame:
        return _pandas().read_csv(io.BytesIO(self._csv), encoding_errors="replace")


class Run(Result):
    """One simulation."""

    _csv_file = "requests.csv"

    @property
    def requests(self) -> DataFrame:
        """A row for each request, by its id, with the columns of requests.csv."""
        return self._table().set_index("id").sort_index()

    @property
    def series(self) -> DataFrame:
        """Load and latency over time, by the second at which each interval starts."""
        series = self["series"]
        columns = {name: each for name, each in series.items() if isinstance(each, list) and each}
        frame = _pandas().DataFrame(columns)
        return frame.set_axis(frame.index * series["interval_s"]).rename_axis("time_s")


class Comparison(Result):
    """Purchase plans side by side."""

    @property
    def plans(self) -> DataFrame:
        """A row for each plan."""
        return _rows(self["plans"])


class Plan(Result):
    """The cheapest deployment that meets the SLO, and its alternatives."""

    @property
    def frontier(self) -> DataFrame:
        """Deployments that meet the SLO, each dearer and faster than the one before."""
        return _rows(self["frontier"])


class Frontier(Result):
    """Throughput for each GPU against speed for one user."""

    _csv_file = "frontier.csv"

    @property
    def points(self) -> DataFrame:
        """A row for each point of each curve, with the columns of frontier.csv."""
        return self._table()


class Sweep(Result):
    """A grid of simulations."""

    _csv_file = "sweep.csv"

    @property
    def points(self) -> DataFrame:
        """A row for each point, with the columns of sweep.csv."""
        return self._table()


class Validation(Result):
    """Simulated runs against measured ones."""

    @property
    def runs(self) -> DataFrame:
        """A row for each measured run."""
        return _rows(self["rows"])
