"""How the engine is compiled by numba, and the plain data that compiled code can hold."""

import hashlib
import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event

log = logging.getLogger(__name__)

F = TypeVar("F", bound=Callable[..., Any])

# The engine allocates nothing, and counting references to its arrays would take most of its time.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_PART_OPTIONS: dict[str, Any] = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}
# Every file whose code or constants are compiled into the engine.
SOURCES = [
    *(Path(__file__).with_stem(name) for name in ("compiled", "containers", "engine", "state")),
    *(Path(__file__).parents[2] / "experiment" / name for name in ("behaviours.py", "limits.py")),
]


def compiled(function: F) -> F:
    """Compiles a part of the engine, which only other compiled functions can call."""
    return cast(F, numba.njit(**_PART_OPTIONS)(function))


def entry_point(function: F) -> F:
    """Compiles a function for Python to call, on first use. It is cached beside the source or in the user's cache."""
    # numba names its cache after the function, and would notice a change only in the function's own file.
    function.__qualname__ += "_" + hashlib.sha256(b"".join(map(Path.read_bytes, SOURCES))).hexdigest()[:16]
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    try:
        dispatcher.enable_caching()
        notice = "Compiling the simulation. This takes some seconds, and happens only once."
    except RuntimeError:
        notice = "Compiling the simulation. To do that only once, set NUMBA_CACHE_DIR to a folder that can be written."

    class Notice(event.Listener):
        def on_start(self, compiling: Any) -> None:
            if compiling.data["dispatcher"] is dispatcher:
                log.info(notice, extra={"for_user": True})

        def on_end(self, compiling: Any) -> None:
            pass

    event.register("numba:compile", Notice())  # type: ignore[no-untyped-call]
    return cast(F, dispatcher)


def records(kind: type, count: int) -> Any:
    """An array of zeroed records, with the fields that `kind` annotates."""
    return np.zeros(count, _dtype(kind))


@cache
def _dtype(kind: type) -> np.dtype[Any]:
    return np.dtype(list(kind.__annotations__.items()), align=True)
