"""Tables and passages, as text. The terminal, the summary and the pages each only lay them out."""

from dataclasses import dataclass, field
from typing import NamedTuple

from analysis.reports.wording import Tone


class Toned(NamedTuple):
    """A cell that carries a judgement."""

    text: str
    tone: Tone

    def __str__(self) -> str:
        return self.text


Cell = str | Toned


@dataclass(frozen=True)
class Table:
    """A table whose first column names each row."""

    title: str
    columns: list[str]
    rows: list[list[Cell]]
    terms: dict[str, str] = field(default_factory=dict)  # what a column means, where its heading cannot say it all

    def __bool__(self) -> bool:
        return bool(self.rows)


@dataclass(frozen=True)
class Background:
    """What someone who has seen neither the plan nor the docs needs in order to read the findings."""

    title: str
    introduction: list[str]
    formula: str = ""
    table: Table | None = None
    remarks: list[str] = field(default_factory=list)
    link: tuple[str, str] | None = None  # its text and its address
