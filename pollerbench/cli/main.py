"""The entry point: gather the commands, run one, and turn what went wrong into a sentence and an exit code."""

import functools
import gc
import importlib
import inspect
import itertools
import logging
import os
import platform
import shlex
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

import typer

from experiment.errors import Exit, UserError, explained, gravest, own_fault
from experiment.scrubbing import scrub
from pollerbench.cli import commands
from pollerbench.cli.log import flush_output, saved_log, show_log, start_log
from pollerbench.cli.output import emit_json, note
from pollerbench.cli.overview import COMMANDS, Overview
from pollerbench.cli.signals import interrupt_on_signals
from pollerbench.cli.streams import streams

log = logging.getLogger(__name__)

_Verbose = Annotated[bool, typer.Option("--verbose", help="Show the log on stderr, with AWS's replies and tracebacks.")]


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's idle threads spin, and no matrix here is large
    gc.set_threshold(50_000)  # by default, collecting takes half of the time in which a large XML reply is parsed
    streams.install()
    start_log()
    interrupt_on_signals()
    code = _run()
    streams.hurried |= code == Exit.INTERRUPTED
    try:
        if code == Exit.AWS_FAILED and (path := saved_log()):
            note(f"The log is in {path}")
        if error := streams.deliver_answer():
            note(f"pollerbench: the answer could not be written to stdout: {error.strerror}")
            code = gravest([code, Exit.BAD_INPUT])
    except KeyboardInterrupt:
        code = gravest([code, Exit.INTERRUPTED])
    with suppress(KeyboardInterrupt):
        log.info("exit %d", code)
        flush_output()
    gc.freeze()  # or Python's last collection would take a tenth of a second over what is about to go anyway
    sys.exit(code)


def _run() -> Exit:
    try:
        build_app()(prog_name="pollerbench")
    except SystemExit as end:
        return Exit(int(end.code or 0))
    except KeyboardInterrupt:
        return Exit.INTERRUPTED
    except BaseException as error:  # a panic in a library's Rust is no Exception
        return _report_error(error)
    return Exit.PASSED


def build_app() -> typer.Typer:
    app = typer.Typer(
        cls=Overview,
        help="Find the cheapest SQS event source mapping for AWS Lambda that meets your SLO, and prove it by trials.",
        epilog="Trials run on a local emulator unless you give --aws. COMMAND --help lists its options.",
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for name, example in COMMANDS.items():
        command = getattr(importlib.import_module(f"{commands.__name__}.{name}"), name)
        app.command(name, epilog=f"\b\nExample:\n  {example}")(_logged(command))  # \b keeps Click from wrapping it
    app.callback()(_common_options)
    return app


def _version() -> str:
    from importlib.metadata import version

    return f"pollerbench {version('pollerbench')}"


def _show_version(wanted: bool) -> None:
    if wanted:
        print(_version())
        raise typer.Exit


def _common_options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    pass


def _logged(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap a command so that it takes --verbose, and logs how it was called."""

    @functools.wraps(command)
    def run(*, verbose: bool, **options: Any) -> None:
        if verbose:
            show_log()
        log.info("%s, Python %s, %s: %s", _version(), platform.python_version(), sys.platform, _command_line())
        try:
            command(**options)
        except (EOFError, BrokenPipeError) as error:  # Typer would exit 1, which reads as a missed SLO
            raise UserError(own_fault(error)) from error

    own = inspect.signature(command)
    added = inspect.Parameter("verbose", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=_Verbose)
    run.__signature__ = own.replace(parameters=[*own.parameters.values(), added])  # type: ignore[attr-defined]
    return run


def _command_line() -> str:
    """The command line without the values of a template's parameters, any of which may be a secret."""
    has_parameters = any(word.startswith("--parameter") for word in sys.argv)
    return shlex.join(
        "[parameter]" if before == "--parameter" or (has_parameters and "=" in word) else word
        for before, word in itertools.pairwise(sys.argv)
    )


def _report_error(error: BaseException) -> Exit:
    log.error("the command failed", exc_info=error)
    message, code = explained(error)
    note(f"pollerbench: {message}")
    if "--json" in sys.argv:
        emit_json({"error": scrub(message), "exit_code": code})
    return code
