"""Take out of a run's reports whatever names the account or the person who ran it."""

import re
from dataclasses import replace
from itertools import pairwise
from pathlib import PureWindowsPath
from typing import Any

from analysis.result import Result
from analysis.run.report import Recipe
from experiment.plan.plans import Plan
from experiment.plan.trial import Trial
from experiment.store.folder import RunRecord

_REST = r"""[^\s"'<>]*[^\s"'<>.,;:)]"""  # up to a space or a quote, less the punctuation of the sentence around it
_PORT = r":\d+$"
_SHAPES = {
    rf"arn:aws[a-z-]*:{_REST}": "[ARN]",
    rf"\b[a-z][a-z0-9]{{1,9}}://{_REST}": "[URL]",
    r"(?<![\w.-])[\w.-]+_[0-9a-f]{32}\b": "[host]",  # a Locust worker's id
    r"(?<=host=')[^']+": "[host]",  # as urllib3 names it
    r"(?<![\w.])(?:\d{1,3}(?:\.\d{1,3}){3}|\[[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:]*\])(?::\d+)?(?!\w)": "[host]",
    rf"(?:(?<![\w.<])/[\w.@-]+/|\b[A-Z]:\\){_REST}": "[path]",
    rf"(?<=--profile[ =]){_REST}": "[profile]",
    r"(?<![^\W_])(?<!\d\.)(?:\d{12}|\d{4}-\d{4}-\d{4})(?![^\W_])": "[account]",
}
# The fields that hold names and sentences. Programs read the rest, which a profile named "aws" must not spoil.
_PROSE = {"name", "candidate", "headline", "explanation", "next_step", "summary", "message", "detail"}


class Redactor:
    def __init__(self, record: RunRecord) -> None:
        self._arguments = [part for argument in record.command for part in _split_option(argument)]
        # The command's paths go first, and whole: one with a space in it does not have the shape of a path.
        paths = {rf"(?<!\w){re.escape(word)}(?:{_REST})?": "[path]" for word in self._arguments if _is_private(word)}
        profiles = {
            rf"(?<!\w){re.escape(name)}(?!\w)": "[profile]"
            for option, name in pairwise(self._arguments)
            if option == "--profile" and name not in ("", "default")
        }
        hosts = {
            rf"(?<![\w.]){re.escape(re.sub(_PORT, '', address.strip()))}(?::\d+)?(?!\w)": "[host]"
            for option, address in pairwise(self._arguments)
            if option == "--bind" and address.strip()
        }
        self._in_prose = paths | _SHAPES | profiles | hosts | {re.escape(record.account): "[account]"}

    def result(self, result: Result) -> Result:
        return Result.model_validate(self._within(result.model_dump(mode="json") | {"summary": dict(result.summary)}))

    def recipe(self, recipe: Recipe) -> Recipe:
        """The plan loses its whole `[aws]` table: tags and role names say as much about a company as ARNs do."""
        return replace(
            recipe,
            plan=Plan(tuple(map(self._trial, recipe.plan.trials))),
            command=self._within(self._arguments, prose=True),
            account="[account]",
            read_back=self._within(recipe.read_back),
            redacted=True,
        )

    def _trial(self, trial: Trial) -> Trial:
        payloads = trial.payloads and trial.payloads.model_copy(update={"path": "[path]"})
        names = self._within({"name": trial.name, "function": trial.function})
        return trial.model_copy(update=names | {"payloads": payloads})

    def _within(self, value: Any, *, prose: bool = False) -> Any:
        if isinstance(value, dict):
            return {key: self._within(item, prose=prose or key in _PROSE) for key, item in value.items()}
        if isinstance(value, list):
            return [self._within(item, prose=prose) for item in value]
        if isinstance(value, str):
            for pattern, mark in (self._in_prose if prose else _SHAPES).items():
                value = re.sub(pattern, mark, value)
        return value


def _split_option(argument: str) -> list[str]:
    return argument.split("=", 1) if argument.startswith("--") else [argument]


def _is_private(argument: str) -> bool:
    """Whether it is a path that leads out of the working folder."""
    path = PureWindowsPath(argument)  # reads both kinds of slash
    return len(path.parts) > 1 and (bool(path.root) or argument.startswith(("~", "..")))
