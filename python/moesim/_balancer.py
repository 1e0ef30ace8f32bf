"""A load balancer written in Python."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from moesim._errors import InputError


class Request(NamedTuple):
    """What a balancer knows of a request. As in a real one, that excludes the reply's length."""

    id: int
    arrival_s: float
    input_tokens: int
    conversation: int | None
    turn: int
    """From 0."""
    request_class: str
    priority: str
    """high, medium or low."""


class Rank(NamedTuple):
    """A place that could take the request: a replica, or one of its data-parallel ranks."""

    id: int
    """Stays the same when others fail or start, which its position in the list does not."""
    running: int
    waiting: int
    queued_tokens: int
    """Prompt tokens that it has yet to compute."""
    kv_used: float
    """The share of its KV memory that requests hold, from 0 to 1."""
    cached_tokens: int
    """Tokens of this request's prompt that it has cached."""


class _Chooser(Protocol):
    def __call__(self, request: Request, ranks: Sequence[Rank], /) -> int: ...


Balancer = Callable[[Request, Sequence[Rank]], int] | type[_Chooser]
"""Returns a position in the ranks. Of a class, each pool of each simulation gets an instance."""


def maker_of(balancer: Balancer) -> Callable[[], Callable[[Any, Any], int]]:
    """The balancer as the compiled module takes it, which passes plain tuples."""
    if not callable(balancer):
        raise InputError(
            f"balancer: {balancer!r} is not a function or a class; name a built-in balancer with "
            "set={'deployment.load_balancer': NAME}"
        )

    def make() -> Callable[[Any, Any], int]:
        choose = balancer() if isinstance(balancer, type) else balancer
        return lambda request, ranks: _position(
            choose(Request._make(request), [Rank._make(rank) for rank in ranks]), len(ranks)
        )

    return make


def _position(chosen: Any, ranks: int) -> int:
    if hasattr(chosen, "__index__") and 0 <= operator.index(chosen) < ranks:
        return operator.index(chosen)
    raise InputError(
        f"balancer: returned {chosen!r}; return a position in its ranks, from 0 to {ranks - 1}"
    )
