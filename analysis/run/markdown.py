"""`summary.md`, for a pull request or a job summary."""

from analysis.reports.markdown import answer_blocks, escape, markdown_table
from analysis.reports.tables import Background
from analysis.reports.wording import EVIDENCE, statuses
from analysis.result import Result
from analysis.run.report import answer_of, backgrounds
from analysis.search.report import SearchView
from experiment.plan.plans import Plan


def summary_markdown(result: Result, plan: Plan, search: SearchView | None = None) -> str:
    label, meaning = EVIDENCE[result.evidence]
    blocks = [
        f"> **{label}**: {meaning}.",
        f"## pollerbench: {'; '.join(text for text, _ in statuses(result))}",
        *answer_blocks(answer_of(result, search.deploy if search else None)),
        *(block for background in backgrounds(result, plan) for block in _background(background)),
        escape(f"Run {result.run_id}, {result.region}, pollerbench {result.tool_version}."),
    ]
    return "\n\n".join(block for block in blocks if block) + "\n"


def _background(background: Background) -> list[str | None]:
    return [
        f"### {background.title}",
        *map(escape, background.introduction),
        background.formula and f"```text\n{background.formula}\n```",
        markdown_table(background.table) if background.table else None,
        *map(escape, background.remarks),
        background.link and "Source: [{}]({}).".format(*background.link),
    ]
