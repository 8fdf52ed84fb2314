"""Text, lists and tables in GitHub's Markdown, with users' text kept as text."""

import re
from collections.abc import Iterator, Sequence

from analysis.reports.answer import Answer, Bullets, Code, Part
from analysis.reports.tables import Table
from analysis.reports.wording import printable

# What GitHub's Markdown would act on, and no more, so that the file stays readable as plain text.
_MARKUP = re.compile(
    r"""
    [\\`*\[\]|~$]
    | (?<![^\W_])_ | _(?![^\W_])   # an underscore inside a word is inert
    | :(?=\S) | (?<=www)\.         # links and emoji
    | ^[-+=>\#]                    # what opens a block
    """,
    re.VERBOSE,
)
_WORD_JOINER = "\u2060"  # invisible; a backslash does not stop a mention or a link to an issue


def escape(text: str) -> str:
    text = _MARKUP.sub(r"\\\g<0>", printable(text).strip())
    text = re.sub(r"^(\d+)([.)] )", r"\1\\\2", text)
    text = re.sub(r"[@#](?=\w)", rf"\g<0>{_WORD_JOINER}", text)
    return re.sub(r"<(?! )", "&lt;", text.replace("&", "&amp;"))


def bullets(lines: Sequence[str]) -> str:
    return "\n".join(f"- {escape(line)}" for line in lines)


def markdown_table(table: Table) -> str:
    rule = [":--", *["--:"] * (len(table.columns) - 1)]
    rows = [table.columns, rule, *([escape(str(cell)) for cell in row] for row in table.rows)]
    terms = [f"- **{term}**: {escape(meaning)}" for term, meaning in table.terms.items()]
    return "\n".join([*(f"| {' | '.join(row)} |" for row in rows), "", *terms]).rstrip()


def answer_blocks(answer: Answer) -> Iterator[str]:
    """The paragraphs of an answer, in the terminal's order, with its working."""
    yield f"**{escape(answer.headline)}**"
    if answer.points:
        yield "\n".join(f"- **{label}:** {escape(text)}" for label, text in answer.points.items())
    yield from map(_part, filter(None, answer.parts))
    if answer.next_step:
        yield f"**Next:** {escape(answer.next_step)}"
    yield from map(_part, filter(None, answer.working))


def _part(part: Part) -> str:
    if isinstance(part, Code):
        return f"<details><summary>{part.title}</summary>\n\n```text\n{part.text.rstrip()}\n```\n\n</details>"
    body = bullets(part.lines) if isinstance(part, Bullets) else markdown_table(part)
    return f"### {escape(part.title)}\n\n{body}" if part.title else body
