"""What the terminal and the page show of an audit: the short answer, and each mapping in full."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from analysis.audit.result import Audit, MappingAudit
from analysis.audit.wording.answer import STATUSES, findings, in_short, scope, title
from analysis.audit.wording.incidents import incident_words, replay_words, scaling_words
from analysis.reports.answer import WARNINGS_TITLE, Answer, Bullets, marked
from analysis.reports.tables import Cell, Table, Toned
from analysis.reports.wording import NO_VALUE, plural, rounded_money
from experiment.plan.slo import Slo

_MAX_INCIDENTS = 5  # of one mapping, in the terminal


def answer_of(audit: Audit, options: Sequence[str] = ()) -> Answer:
    """`options` are those of this audit that `size --mapping` needs too, in order to judge the same period."""
    next_step, commands = _next_step(audit, options)
    working = [Bullets(heading(one), [*findings(one), *_incident_lines(one), *one.notes]) for one in audit.mappings]
    return Answer(
        headline=marked(audit.headline, audit.evidence),
        points=audit.summary.points,
        parts=[
            _overview(audit),
            Bullets("", list(filter(None, map(in_short, audit.mappings)))),
            Bullets(WARNINGS_TITLE, audit.summary.warnings),
        ],
        next_step=next_step,
        commands=commands,
        working=[*working, Bullets("About this audit", audit.notes)],
    )


def heading(mapping: MappingAudit) -> str:
    return f"{title(mapping)}: {STATUSES[mapping.status][0]}"


def _overview(audit: Audit) -> Table:
    columns = ["Queue", "Status", "Setting", "Monthly cost", "Recommended", "New cost"]
    return Table(f"SQS mappings in {scope(audit)}", columns, list(map(_row, audit.mappings)))


def _row(mapping: MappingAudit) -> list[Cell]:
    cost, saving, recommended = mapping.cost_usd_month, mapping.saving_usd_month, mapping.recommended
    is_changed = recommended not in (None, mapping.setting)
    return [
        mapping.queue or mapping.uuid[:80],
        Toned(*STATUSES[mapping.status]),
        scaling_words(mapping.setting),
        rounded_money(cost or 0) if mapping.usd_month else f"{rounded_money(cost)} or more" if cost else NO_VALUE,
        scaling_words(recommended) if is_changed else "no change" if recommended else NO_VALUE,
        rounded_money(cost - saving) if is_changed and cost is not None and saving is not None else NO_VALUE,
    ]


def _incident_lines(mapping: MappingAudit) -> Iterator[str]:
    worst = sorted(mapping.incidents, key=lambda incident: -incident.max_age_s)[:_MAX_INCIDENTS]
    for one in sorted(worst, key=lambda one: one.start):
        yield f"{incident_words(one)} {replay_words(one)}".rstrip()
    if rest := len(mapping.incidents) - len(worst):
        yield f"--html and --json give the {plural(rest, 'milder incident')} too."


def _next_step(audit: Audit, options: Sequence[str]) -> tuple[str, list[str]]:
    changed = next((one for one in audit.mappings if one.recommended not in (None, one.setting) and one.slo), None)
    if changed:
        slo, plan = Slo.parse(changed.slo or ""), f"{changed.queue}-{changed.uuid[:8]}.toml"
        if changed.slo_source != "option":  # the SLO of `size` counts the queue's delay, and this limit does not
            slo = replace(slo, seconds=slo.seconds + (changed.delay_s or 0))
        size = ["pollerbench", "size", "--mapping", changed.uuid, "--slo", str(slo), *options, "--plan", plan]
        return f"Write a plan for {changed.queue}, and prove the setting before you deploy it.", [shlex.join(size)]
    if audit.plans_folder:
        return "Judge the plans in your pull requests.", [shlex.join(["pollerbench", "check", audit.plans_folder])]
    if any(one.status in ("at_risk", "unknown") for one in audit.mappings):
        return "Look into the mappings above. --html FILE draws each incident.", []
    return ("Add --plans DIR to write plans that `pollerbench check` can judge." if audit.mappings else ""), []
