"""The answer of `check` for the terminal, as Markdown for a pull request, and as JUnit for CI."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from analysis.gate.result import CheckAnswer, Checks
from analysis.model.margin import HIGHEST
from analysis.reports.answer import WARNINGS_TITLE, Answer, Bullets, marked
from analysis.reports.markdown import answer_blocks
from analysis.reports.tables import Cell, Table, Toned
from analysis.reports.wording import NO_VALUE, listed, money, printable, span
from analysis.sizing.wording.terms import ONLY_EMULATED, basis_sentence, cost_words, margin_words
from experiment.errors import Exit

_FIX = "Make that change, and run `pollerbench check` again."
_AGAINST = "In a pull request, add --against with your template, cdk.out or Terraform plan."
_TERMS = {
    "Age": "The message age at the SLO's percentile. It is a cautious estimate, unless the plan has trials of it.",
    "Margins": "How many times the traffic, or the function's duration, can grow before the likely age misses the SLO.",
    "Monthly cost": "The likely cost of the pollers, SQS and Lambda.",
}


def answer_of_one(one: CheckAnswer, options: Sequence[str]) -> Answer:
    """`options` are those of this `check` that `size` needs in order to answer the same question."""
    cause, fix = one.advice or (None, None)
    unchanged = "Nothing that `check` reads has changed from the base." if one.base else None
    points = {
        "Why": cause,
        "Fix": fix,
        "Change": one.change.message if one.change else unchanged,
        "Margin": margin_words(one.margin) if not one.cause and one.margin.traffic and one.margin.duration else None,
        "Cost as it stands" if one.cause else "Cost": cost_words(one.usd_month) if one.usd_month else None,
        "Confidence": f"{basis_sentence(one.basis)} {one.age_basis}".rstrip(),
    }
    passed = "Nothing needs to change for this workload." if one.resource else _AGAINST
    if ONLY_EMULATED in one.notes:
        passed = "Run `pollerbench prove` on the plan with --aws. Then add --against to judge your template."
    return Answer(
        headline=marked(one.headline, one.evidence),
        tone="bad" if one.cause else "good",
        points={label: text for label, text in points.items() if text},
        parts=[Bullets(WARNINGS_TITLE, one.notes[1:])],
        next_step=(_FIX if one.nearest else "See what else would help.") if one.cause else passed,
        commands=[shlex.join(["pollerbench", "size", one.plan, *options])] if one.cause and not one.nearest else [],
        working=[Bullets("What it was judged on", one.notes[:1])],
    )


def answer_of_many(checks: Checks) -> Answer:
    """A note that several plans have is given once."""
    notes = _plans_by_text([(one.plan, note) for one in checks.checks for note in one.notes[1:]])
    warnings = [f"{listed(plans)}: {note}" for note, plans in notes.items() if note not in checks.notes]
    misses = [f"{one.plan}: {_miss(one)}" for one in checks.checks if one.cause]
    failures = [*(problem.message for problem in checks.problems), *misses]
    next_step = "Mend each failure above, and run `pollerbench check` again." if failures else ""
    return Answer(
        headline=marked(checks.headline, checks.evidence),
        tone="bad" if checks.exit_code else "good",
        points={"Confidence": " ".join(_bases(checks))} if checks.checks else {},
        parts=[
            _consumer_table(checks),
            Bullets("Failures", failures),
            Bullets("Changes from the base", [change.message for change in checks.changes or []]),
            Bullets("Mappings with no plan", checks.unplanned),
            Bullets(WARNINGS_TITLE, [*checks.notes, *warnings]),
        ],
        next_step=next_step or ("" if any(one.resource for one in checks.checks) else _AGAINST),
        working=[
            Bullets("Shared limits that hold", [one.message for one in checks.shared if one.used <= one.allowed]),
            Bullets("What each plan was judged on", [f"{one.plan}: {one.notes[0]}" for one in checks.checks]),
        ],
    )


def _consumer_table(checks: Checks) -> Table:
    blank = [NO_VALUE] * 5
    unjudged: list[list[Cell]] = [
        [problem.plans[0], Toned("ERROR", "bad"), *blank] for problem in checks.problems if problem.code == "not_judged"
    ]
    columns = ["Plan", "Result", "SLO", "Age", "Traffic margin", "Duration margin", "Monthly cost"]
    return Table("Consumers", columns, [*unjudged, *map(_row, checks.checks)], _TERMS)


def _row(one: CheckAnswer) -> list[Cell]:
    return [
        one.plan,
        Toned(f"MISS: {one.cause}", "bad") if one.cause else Toned("PASS", "good"),
        one.slo,
        NO_VALUE if one.age_s is None else span(one.age_s),
        *(_factor(one, factor) for factor in (one.margin.traffic, one.margin.duration)),
        money(one.usd_month.likely) if one.usd_month else NO_VALUE,
    ]


def _factor(one: CheckAnswer, factor: float | None) -> str:
    """A margin. One above 1 is left out for a consumer that fails, where it would read as good news."""
    if factor is None or (one.cause and factor >= 1):
        return NO_VALUE
    return f"{factor:g}x{'+' * (factor >= HIGHEST)}"


def _bases(checks: Checks) -> list[str]:
    """Where the figures come from. If the plans differ in that, each sentence names its plans."""
    plans = _plans_by_text([(one.plan, basis_sentence(one.basis)) for one in checks.checks])
    return list(plans) if len(plans) == 1 else [f"{listed(those)}: {text}" for text, those in plans.items()]


def _miss(one: CheckAnswer) -> str:
    likely = [one.age_basis] if one.age_s and one.margin.traffic and one.margin.traffic >= 1 else []
    return " ".join([one.headline.removeprefix("MISS: "), *one.advice, *likely])


def _plans_by_text(pairs: list[tuple[str, str]]) -> dict[str, list[str]]:
    plans = defaultdict(list)
    for plan, text in pairs:
        plans[text].append(plan)
    return plans


def write_files(checks: Checks, markdown_path: Path | None, junit_path: Path | None) -> None:
    """Each is written in place and not renamed, since it may be a device or a file that CI holds open."""
    for path, content in ((markdown_path, markdown), (junit_path, junit_xml)):
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content(checks))


def markdown(checks: Checks) -> bytes:
    title = f"## pollerbench check: {checks.headline.partition(':')[0]}"
    answer = answer_of_many(checks)
    answer = replace(answer, headline=answer.headline.partition(": ")[2])
    return ("\n\n".join([title, *answer_blocks(answer)]) + "\n").encode(errors="replace")


def junit_xml(checks: Checks) -> bytes:
    """One test case to a plan, to a shared limit, and to a mapping with no plan, which is skipped."""
    from junitparser import Error, Failure, Skipped, TestCase, TestSuite

    from analysis.reports.junit import junit_document

    # CI systems show cases apart from their suite, so each names its evidence too.
    title = f"{checks.evidence}.pollerbench.check"
    suite = TestSuite(title)
    suite.add_property("evidence", checks.evidence)
    suite.add_property("headline", printable(checks.headline))

    def case(name: str, group: str, result: list[Any], lines: list[str]) -> TestCase:
        made = TestCase(printable(name), classname=f"{title}.{group}")
        made.result = result
        made.system_out = "\n".join(map(printable, lines))
        return made

    cases = []
    for problem in checks.problems:
        kind = Failure if problem.exit_code == Exit.MISSED else Error
        name, group = (problem.plans[0], "plans") if problem.code == "not_judged" else (problem.code, "shared")
        cases.append(case(name, group, [kind(printable(problem.message), problem.code)], [problem.message]))
    for one in checks.checks:
        lines = [one.basis, one.headline, *one.advice, *([one.change.message] if one.change else []), *one.notes]
        cases.append(case(one.plan, "plans", [Failure(printable(_miss(one)), one.cause)] if one.cause else [], lines))
    cases += [case(one.code, "shared", [], [one.message]) for one in checks.shared if one.used <= one.allowed]
    cases += [case(name, "unplanned", [Skipped("No plan names this mapping.")], []) for name in checks.unplanned]
    suite.add_testcases(cases)
    return junit_document(suite)
