"""Helpers for reading and patching moto, whose state is global."""

import time
from collections.abc import Callable
from functools import wraps
from typing import Any

from moto.core.models import DEFAULT_ACCOUNT_ID

TRANSITION_S = 0.3
_pending: list[tuple[float, Callable[[], object]]] = []


def later(finish: Callable[[], object]) -> None:
    """Have `settle` call `finish` after TRANSITION_S, for a change that takes a moment on AWS."""
    _pending.append((time.monotonic() + TRANSITION_S, finish))


def settle() -> None:
    while _pending and _pending[0][0] <= time.monotonic():
        _pending.pop(0)[1]()


def around(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Replace one of moto's functions by one that is given the original as its first argument."""

    def replace(ours: Callable[..., Any]) -> None:
        original = getattr(owner, name)
        setattr(owner, name, wraps(original)(lambda *args, **options: ours(original, *args, **options)))

    return replace


def regions(backends: Any) -> list[Any]:
    return list(backends[DEFAULT_ACCOUNT_ID].values())


def name_of(arn: str) -> str:
    return arn.rpartition(":")[2]
