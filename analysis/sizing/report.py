"""What the terminal and the page show of a sizing: the short answer, and the working behind it."""

from collections.abc import Iterator

from analysis.reports.answer import WARNINGS_TITLE, Answer, Bullets, Code, Part, marked
from analysis.sizing.result import Diagnosis, Sizing
from analysis.sizing.snippets.forms import FORMS
from analysis.sizing.tables import cost_table, settings_table
from analysis.sizing.wording.terms import facts


def answer_of(sizing: Sizing, *, code: tuple[Code, ...] = (), more: tuple[Code, ...] = ()) -> Answer:
    """`code` is shown with the short answer, and `more` at the end of the working."""
    summary, (next_step, commands) = sizing.summary, _next_step(sizing)
    parts: list[Part] = [
        Bullets("What else would help" if sizing.recommended else "What would help", sizing.remedies),
        Bullets(WARNINGS_TITLE, summary.warnings),
        Bullets("About the plan", sizing.plan.notes if sizing.plan else []),
    ]
    return Answer(
        headline=marked(summary.headline, sizing.evidence),
        tone="plain" if sizing.recommended else "bad",
        points=summary.points,
        parts=[*parts, *code],
        next_step=next_step,
        commands=commands,
        working=[*_working(sizing), *more],
    )


def terminal_answer(sizing: Sizing, form: str | None, *, is_scheduled: bool) -> Answer:
    """`form` is a key of `Sizing.snippets`, or `all`. A schedule that was asked for is shown even without it."""
    code = tuple(Code(f"The setting as {FORMS[k]}", text) for k, text in sizing.snippets or () if form in (k, "all"))
    more: tuple[Code, ...] = ()
    if sizing.snippets and not form:
        more = (Code(f"The setting as {FORMS['cli']}", sizing.cli_without_alarms),)
    if is_scheduled and sizing.scheduled and not form:
        code, more = more, ()
    if plan := sizing.plan:
        title = "To try this one setting without a search, on the emulator and then on AWS"
        more += (Code(title, f"{plan.run_locally}\n{plan.run_on_aws}"),) if plan.prove else ()
    return answer_of(sizing, code=code, more=more)


def _next_step(sizing: Sizing) -> tuple[str, list[str]]:
    plan = sizing.plan
    if sizing.is_proven and sizing.evidence == "aws":
        return "Deploy it, and run `pollerbench check` on the plan in your pull requests.", []
    if not sizing.recommended and (not plan or sizing.default_mode == Diagnosis.SLOW_FUNCTION):
        change = "Make one of those changes" if sizing.remedies else "Relax the SLO or lower the peak"
        return f"{change}, and run `pollerbench size` again.", []
    on_aws = sizing.batching.workload.is_playable_on_aws
    if not plan:
        command = f"pollerbench {'prove' if sizing.slo else 'run'} plan.toml {'--aws' if on_aws else '--simulate'}"
        return f"Add --plan plan.toml, and test the setting with `{command}`.", []
    commands = [plan.prove or plan.run_locally, *[plan.prove_on_aws or plan.run_on_aws] * on_aws]
    if not sizing.recommended:
        return "Make one of those changes, or see whether real trials do better than the simulation.", commands
    return f"{'Prove' if plan.prove else 'Try'} it on the emulator{', then on AWS' * on_aws}.", commands


def _working(sizing: Sizing) -> Iterator[Part]:
    yield Bullets("What was sized", [sizing.workload, f"Traffic: {sizing.traffic}."])
    said = " ".join([*sizing.summary.points.values(), *sizing.summary.warnings])
    reasons = [sizing.fares, sizing.diagnosis, *sizing.reasons, *sizing.conditions, *facts(sizing)]
    yield Bullets("How the setting was chosen", [line for line in reasons if line and line not in said])
    yield settings_table(sizing)
    yield Bullets("About the alternatives", sizing.alternative_notes)
    if sizing.recommended:
        yield cost_table(sizing.recommended)
    yield Bullets("How the figures were worked out", sizing.notes)
