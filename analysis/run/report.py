"""What a run's reports show, whatever their format."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from analysis.calibration.wording import behaviour_table
from analysis.capacity import report as capacity
from analysis.reports.answer import WARNINGS_TITLE, Answer, Bullets, Code
from analysis.reports.tables import Background, Cell, Table
from analysis.reports.wording import count, dollars, listed
from analysis.result import Costs, Result, TrialResult
from analysis.search import report as search
from analysis.spike import report as spike
from experiment.plan.plans import Plan
from experiment.plan.trial import Trial
from experiment.store.folder import RunFolder

_PROBLEMS_TITLE = "Invalid trials, which give no figure"

Pairs = list[tuple[Trial, TrialResult]]

# What the reports show of each kind of trial. These modules have the same functions, which take that kind alone.
KINDS: dict[str, Any] = {"capacity": capacity, "spike": spike}


@dataclass(frozen=True)
class Recipe:
    """What it takes to repeat a run, beyond what its result holds."""

    plan: Plan
    command: list[str]
    account: str
    unreserved_concurrency: int | None
    read_back: dict[str, dict[str, Any]]  # each trial's settings as AWS reported them, by the trial's id
    redacted: bool = False

    @classmethod
    def of(cls, folder: RunFolder) -> "Recipe":
        record = folder.record
        read_back = {trial.id: trial.read_back for trial in record.trials}
        return cls(folder.plan, record.command, record.account, record.unreserved_concurrency, read_back)


def pairs_of(result: Result, plan: Plan) -> Pairs:
    """Each result, with the trial that it came from."""
    return [(attempt.trial, found) for attempt, found in zip(plan.attempts, result.trials, strict=True)]


def pairs_by_kind(pairs: Pairs) -> dict[str, Any]:
    return {kind: group for kind in KINDS if (group := [pair for pair in pairs if pair[1].kind == kind])}


def answer_of(result: Result, deploy: Mapping[str, str] | None = None) -> Answer:
    """`deploy` is the code for a proved setting, by the name of its form."""
    summary, (tables, more_tables) = result.summary, _tables(result)
    return Answer(
        headline=result.headline,
        tone="bad" if result.exit else "plain",
        points=summary.points | {"This run": cost_line(result)},
        parts=[*tables, Bullets(_PROBLEMS_TITLE, _problem_lines(result)), Bullets(WARNINGS_TITLE, summary.warnings)],
        next_step=result.next_step,
        working=[
            *(Code(f"Deploy it with {form}", text) for form, text in (deploy or {}).items()),
            Bullets("Findings", [line for line in result.explanation if line not in summary.lines]),
            *more_tables,
        ],
    )


def _tables(result: Result) -> tuple[list[Table], list[Table]]:
    """The tables of the short answer, and those of the working. Each fits 100 columns."""
    if result.search:  # a shortened trial's own percentiles would mislead, so a search has a table of its own
        return [], [search.trials_table([trial for trial in result.trials if trial.kind == "spike"])]
    if calibration := result.calibrated:
        return [behaviour_table(calibration, only_news=True)], [behaviour_table(calibration)]
    groups = [(KINDS[kind], those) for kind in KINDS if (those := [one for one in result.trials if one.kind == kind])]
    return (
        [table for kind, trials in groups for table in kind.answer_tables(trials)],
        [table for kind, trials in groups for table in kind.working_tables(trials)],
    )


def backgrounds(result: Result, plan: Plan) -> list[Background]:
    if result.search:  # its explanation has the workload and the cost
        return []
    groups = pairs_by_kind(pairs_of(result, plan))
    if result.calibration:  # its spikes have no SLO to explain
        groups.pop("spike", None)
    return [KINDS[kind].background(group, result.evidence) for kind, group in groups.items()]


def facts(trial: TrialResult) -> list[tuple[str, str]]:
    """A trial's findings beyond its row in the tables, each as a label and a phrase."""
    totals = trial.messages.model_dump()
    messages = [f"{count(n)} {key.replace('_', ' ')}" for key, n in totals.items() if n or key in ("sent", "missing")]
    invocations = (
        f"{count(trial.peak_concurrency)} at once at the peak; cold starts: {count(trial.cold_starts)};"
        f" throttles: {count(trial.throttles)}"
    )
    return [*KINDS[trial.kind].facts(trial), ("Messages", ", ".join(messages)), ("Invocations", invocations)]


def _problem_lines(result: Result) -> list[str]:
    """One line for each problem, which names its trials."""
    names = defaultdict(list)
    for trial in result.trials:
        for problem in trial.problems:
            names[problem.message].append(trial.name)
    return [f"{listed(those, max_named=None)}: {message}" for message, those in names.items()]


def cost_table(result: Result) -> Table:
    def row(name: str, cost: Costs) -> list[Cell]:
        return [name, *map(dollars, (cost.pollers, cost.sqs, cost.function, cost.logs, cost.total))]

    rows = [*(row(trial.name, trial.cost_usd) for trial in result.trials), row("The whole run", result.cost_usd)]
    return Table("Cost of what was used", ["Trial", "Pollers", "SQS", "Lambda", "Logs", "Total"], rows)


def cost_line(result: Result) -> str:
    total = dollars(result.cost_usd.total)
    if result.evidence == "emulated":
        return f"It cost nothing. The same usage on AWS would cost about {total}."
    return f"It cost about {total}, at us-east-1 list prices."
