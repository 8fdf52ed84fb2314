"""Failures that a user can act on, and the exit codes that go with them."""

import difflib
from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import TypeVar

from experiment.scrubbing import quote, scrub

T = TypeVar("T")


class Exit(IntEnum):
    PASSED = 0
    MISSED = 1
    BAD_INPUT = 2
    INVALID = 3
    AWS_FAILED = 4
    STILL_BILLING = 5
    INTERRUPTED = 130


_GRAVEST_FIRST = (Exit.STILL_BILLING, Exit.INTERRUPTED, Exit.AWS_FAILED, Exit.INVALID, Exit.BAD_INPUT, Exit.MISSED)


def gravest(codes: Iterable[Exit]) -> Exit:
    present = set(codes)
    return next((code for code in _GRAVEST_FIRST if code in present), Exit.PASSED)


class UserError(Exception):
    """Shown as its message alone, with no traceback and no secret."""

    exit: Exit = Exit.AWS_FAILED

    def __str__(self) -> str:
        return scrub(super().__str__())


class InputError(UserError, ValueError):
    """Bad input. The message names the input and the fix. It is a ValueError, so pydantic validators can raise it."""

    exit = Exit.BAD_INPUT


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a message that refuses an unknown word."""
    known = list(known)
    close = difflib.get_close_matches(word.lower()[:60], known, n=1)
    return f"; did you mean {close[0]}?" if close else f"; use one of {', '.join(known)}"


class AwsError(UserError):
    """AWS failed, or could not be reached."""


class StillBillingError(UserError):
    """A mapping is not known to be gone. The message says how to end its bill."""

    exit = Exit.STILL_BILLING


def own_fault(error: BaseException | None) -> str:
    return f"pollerbench itself failed, with {type(error).__name__}: {quote(error)}. Please report this, with the log."


def explained(error: BaseException) -> tuple[str, Exit]:
    """Any failure as a sentence, with its exit code."""
    if isinstance(error, UserError):
        return str(error), error.exit
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error), Exit.BAD_INPUT
    return own_fault(error), Exit.AWS_FAILED


def parsed(option: str, text: str, parse: Callable[[str], T]) -> T:
    """Parse an option's text, and put the option's name in front of any error."""
    try:
        return parse(text)
    except InputError as error:
        raise InputError(f"{option}: {error}") from error
