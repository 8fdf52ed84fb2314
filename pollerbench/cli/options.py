"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Annotated, Any

import typer

from experiment import defaults
from experiment.plan.units import format_duration

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document on stdout, and the text on stderr.")]
Explain = Annotated[bool, typer.Option("--explain", help="Show the working behind the answer too.")]
AwsProfile = Annotated[str | None, typer.Option("--profile", metavar="NAME", help="The AWS profile to use.")]
Region = Annotated[str | None, typer.Option("--region", metavar="NAME", help="The AWS Region to use.")]
Wait = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="How long to wait for late logs and metrics.  [default: 15m, or 20s locally]"),
]
AWS_WAIT, LOCAL_WAIT = format_duration(defaults.WAIT_S), "20s"
Assume = Annotated[
    list[str] | None,
    typer.Option(metavar="KEY=VALUE", help="State one of AWS's behaviours, like scale_lag=1s. Repeatable."),
]

Command = Callable[..., None]


def gathering(
    name: str, gather: Callable[..., object], shared: Iterable[inspect.Parameter], *, first: bool = False
) -> Callable[[Command], Command]:
    """A decorator that adds the `shared` options to a command, and passes it `gather(**values)` as `name`.

    They follow the command's own options, unless `first`. A shared option that the command declares itself, such as
    `region`, is passed both ways.
    """
    options = {option.name: option for option in shared}

    def decorate(command: Command) -> Command:
        declared = inspect.signature(command).parameters
        own = [one.replace(kind=one.KEYWORD_ONLY) for one in declared.values() if one.name != name]
        added = [one for one in options.values() if one.name not in declared]

        @functools.wraps(command)
        def call(**values: Any) -> None:
            gathered = gather(**{key: values[key] for key in options})
            command(**{one.name: values[one.name] for one in own}, **{name: gathered})

        call.__signature__ = inspect.Signature(added + own if first else own + added)  # type: ignore[attr-defined]
        return call

    return decorate


def as_words(given: Iterable[tuple[str, object]]) -> list[str]:
    """The options that have a value, as the words of a command that an answer suggests."""
    return [word for name, value in given if value for word in (name, str(value))]
