"""The shape that every command's answer has, so that the terminal, the summaries and the pages share one order."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from analysis.reports.tables import Table
from analysis.reports.wording import Tone

WARNINGS_TITLE = "What could change this answer"


@dataclass(frozen=True)
class Bullets:
    title: str
    lines: Sequence[str]

    def __bool__(self) -> bool:
        return bool(self.lines)


@dataclass(frozen=True)
class Code:
    """Text to paste, which is never wrapped."""

    title: str
    text: str


Part = Table | Bullets | Code  # an empty table or list is false, and is not shown


@dataclass(frozen=True, kw_only=True)
class Answer:
    """The fields are shown in this order. The terminal shows `working` only with --explain."""

    headline: str  # one sentence
    tone: Tone = "plain"
    points: dict[str, str] = field(default_factory=dict)  # a sentence or two under each label, such as "Cost"
    parts: Sequence[Part] = ()  # what else the reader must see, including anything that could overturn the headline
    next_step: str = ""
    commands: Sequence[str] = ()  # that take the next step
    working: Sequence[Part] = ()


def marked(headline: str, evidence: str) -> str:
    """The headline, saying so if it is emulated, because it may be quoted without the rest of the answer."""
    return f"{headline.removesuffix('.')} (emulated, not measured on AWS)." if evidence == "emulated" else headline
