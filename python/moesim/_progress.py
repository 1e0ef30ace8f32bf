"""Progress on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Watcher = Callable[[str, float], object]
Progress = bool | Watcher


class _Display:
    """A terminal or a notebook gets a bar after a second. A log gets ever rarer lines."""

    def __init__(self) -> None:
        self._redraws = "ipykernel" in sys.modules or sys.stderr.isatty()
        self._start = time.monotonic()
        self._next_s = 1.0 if self._redraws else 5.0
        self._width = 0

    def show(self, stage: str, share: float) -> None:
        elapsed = time.monotonic() - self._start
        if elapsed < self._next_s:
            return
        if self._redraws:
            self._next_s = elapsed + 0.2
            self._draw(f"{stage} [{'#' * int(40 * share):40.40}] {share:4.0%}")
        else:
            self._next_s = elapsed + min(elapsed, 60)
            print(f"{stage}: {share:.0%} after {elapsed:.0f} s", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._width:
            self._draw("", end="\r")

    def _draw(self, line: str, end: str = "") -> None:
        self._width = max(self._width, len(line))
        print("\r" + line.ljust(self._width), end=end, file=sys.stderr, flush=True)


@contextmanager
def watching(progress: Progress) -> Iterator[Watcher]:
    if callable(progress):
        yield progress
    elif not progress:
        yield lambda stage, share: None
    else:
        display = _Display()
        try:
            yield display.show
        finally:
            display.clear()


def tell(news: bytes) -> None:
    """The compiled module calls this with news that cannot wait, such as a Slurm job's number."""
    print(news.decode(errors="replace"), file=sys.stderr, flush=True)
