"""Turns Python's arguments into a command's words, runs it, and turns its output into a result."""

import json
import os
import re
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from moesim import _core
from moesim._balancer import Balancer, maker_of
from moesim._errors import InputError, ResultWarning
from moesim._progress import Progress, watching
from moesim._results import Result

PROGRAM = Path(_core.__file__).absolute().parent / "bin" / "moesim"
_BAD_INPUT = 2  # the exit status

FilePath = str | os.PathLike[str]
Source = FilePath | Mapping[str, Any]
Settings = Mapping[str, Any]
_Kind = TypeVar("_Kind", bound=Result)


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    if hasattr(value, "tolist"):  # NumPy's and pandas's
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} is not JSON")


def _json_of(value: Any, place: str) -> str:
    try:
        return json.dumps(value, default=_plain, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{place}: {error}; use only dicts, lists, text, finite numbers, True, False and None"
        ) from None


def _word_of(value: Any, place: str) -> str:
    """A value of --set or --vary. A plain name needs no quotes, and tables show it without."""
    bare = isinstance(value, str) and re.fullmatch(r"(?!(true|false|null)$)[a-zA-Z][\w.-]*", value)
    return value if bare else _json_of(value, place)


def _path_of(path: Any, place: str, or_else: str = "") -> str:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"{place}: is of type {type(path).__name__}; give a path{or_else}")
    return os.fsdecode(path)


def _items_of(mapping: Any, place: str, example: str) -> Iterable[tuple[Any, Any]]:
    if not isinstance(mapping, Mapping):
        raise InputError(f"{place}: is of type {type(mapping).__name__}; write {place}={example}")
    return mapping.items()


def listed(given: Any) -> list[Any]:
    """One thing, or several."""
    several = isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping)
    return list(given) if several else [given]


class Command:
    """One call of a command. Dicts, and outputs that were given no place, are files in `scratch`."""

    def __init__(self, name: str, scratch: Path) -> None:
        self._words = [name]
        self._operands: list[str] = []
        self._scratch = scratch
        self._folder: Path | None = None

    def file_of(self, source: Source, name: str, *, scenario: bool = True) -> str:
        if not isinstance(source, Mapping):
            return _path_of(source, name, " or a dict")
        text = _json_of(source, name).encode()
        file = self._scratch / name
        file.write_bytes(_core.with_absolute_paths(text) if scenario else text)
        return str(file)

    def operand(self, file: str) -> None:
        self._operands.append(file)

    def options(self, **values: object) -> None:
        """None and False leave an option out, and True makes it a flag."""
        for name, value in values.items():
            option = "--" + name.replace("_", "-")
            if value is True:
                self._words.append(option)
            elif value is not None and value is not False:
                self._words.append(f"{option}={value}")

    def paths(self, **values: FilePath | None) -> None:
        for name, value in values.items():
            if value is not None:
                self.options(**{name: _path_of(value, name)})

    def set(self, settings: Settings | None) -> None:
        if settings is not None:
            for key, value in _items_of(settings, "set", "{'workload.rate_per_s': 20}"):
                self.options(set=f"{key}={_word_of(value, key)}")

    def vary(self, grid: Mapping[str, Iterable[Any]]) -> None:
        for key, values in _items_of(grid, "vary", "{'workload.rate_per_s': [5, 10, 20]}"):
            self.options(vary=f"{key}={','.join(_word_of(each, key) for each in listed(values))}")

    def out_folder(self, folder: FilePath | None) -> None:
        self._folder = self._scratch / "out" if folder is None else Path(_path_of(folder, "out"))
        self.paths(out=self._folder)

    def run(self, kind: type[_Kind], progress: Progress, balancer: Balancer | None = None) -> _Kind:
        call = _core.Call(os.fsencode(PROGRAM))
        status, failure = self._wait_for(call, progress, balancer)
        if failure is not None:
            message = f"{self._shown(failure)}\n\n{self._shown(call.text())}".rstrip()
            raise InputError(message) if status == _BAD_INPUT else RuntimeError(message)
        result = kind(json.loads(self._shown(call.json())))
        result.text = self._shown(call.text())
        if self._folder:
            result.html = self._shown((self._folder / "report.html").read_bytes())
            if result._csv_file:
                result._csv = self._hide_scratch((self._folder / result._csv_file).read_bytes())
        for warning in call.warnings():
            warnings.warn(self._shown(warning), ResultWarning, stacklevel=3)
        return result

    def _wait_for(
        self, call: _core.Call, progress: Progress, balancer: Balancer | None
    ) -> tuple[int, bytes | None]:
        """The command has a thread of its own, so that this one is free to take Ctrl-C."""
        words = [os.fsencode(word) for word in [*self._words, "--", *self._operands]]
        make_balancer = None if balancer is None else maker_of(balancer)
        with watching(progress) as show, ThreadPoolExecutor(1, "moesim") as thread:
            try:
                ending = thread.submit(call.run, words, make_balancer)
                while not wait([ending], timeout=0.1).done:
                    stage, share = call.progress()
                    if stage:
                        show(stage, share)
            except BaseException:
                call.cancel()
                raise
        return ending.result()

    def _hide_scratch(self, output: bytes) -> bytes:
        return output.replace(os.fsencode(self._scratch) + b"/", b"")

    def _shown(self, output: bytes) -> str:
        scratch = re.escape(os.fsencode(self._scratch))
        output = re.sub(b"\nWrote " + scratch + b".*", b"", output)  # files that are about to go
        return self._hide_scratch(output).decode(errors="replace")


@contextmanager
def command_named(name: str) -> Iterator[Command]:
    with tempfile.TemporaryDirectory(prefix="moesim-") as scratch:
        yield Command(name, Path(scratch).resolve())
