"""What the reports show of spikes: the load, the setting, and what became of the messages."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from analysis.budget.demand import floor_usd_month
from analysis.reports.charts import BLUE, GREEN, GREY, ORANGE, RED, Chart, Plotly, axis, level, trial_axis
from analysis.reports.tables import Background, Cell, Table, Toned
from analysis.reports.timeline import TimelineView
from analysis.reports.wording import NO_VALUE, count, dollars, figure, named, outcome, plural, seconds
from analysis.result import Ages, SpikeResult
from analysis.spike import wording as words
from analysis.spike.candidates import Spiked, workload_key
from experiment import limits
from experiment.plan.trial import Spike

_MAX_RECEIVES_LISTED = 5
_AGES = {"p50": GREEN, "p99": BLUE, "max": ORANGE}
# A bar of zero is the good news, and needs its number to be seen.
_COUNTED = {"texttemplate": "%{x:,}", "textposition": "outside", "cliponaxis": False}


def answer_tables(trials: Sequence[SpikeResult]) -> list[Table]:
    return [_age_table(trials), *([_delivery_table(trials)] if _shows_harm(trials) else [])]


def working_tables(trials: Sequence[SpikeResult]) -> list[Table]:
    return [] if _shows_harm(trials) else [_delivery_table(trials)]


def _shows_harm(trials: Sequence[SpikeResult]) -> bool:
    return any(trial.messages.dead_lettered or trial.messages.missing or trial.throttles for trial in trials)


def background(pairs: Sequence[Spiked], _: str) -> Background:
    trials = list({id(trial): trial for trial, result in pairs}.values())  # repeats share one
    workloads: dict[Hashable, list[Spike]] = defaultdict(list)
    for trial in trials:
        workloads[workload_key(trial), trial.batch].append(trial)
    lines = []
    for group in workloads.values():
        whose = f" of {named(trial.name for trial in group)}" if len(workloads) > 1 else ""
        lines.append(f"The workload{whose}: {words.workload(group[0])}")
    rows: list[list[Cell]] = [[trial.name, words.setting(trial), dollars(floor_usd_month(trial))] for trial in trials]
    table = Table("Each setting, and its cost", ["Trial", "Setting", "Monthly cost of the minimum"], rows)
    cost = (
        f"That keeps MinimumPollers ready for {limits.HOURS_PER_MONTH} hours, at us-east-1 list prices."
        " Pollers above the minimum, SQS and Lambda are billed by use on top; pollerbench size estimates them."
    )
    return Background("What was tried", lines, table=table, remarks=[cost])


def description(trial: Spike) -> str:
    return f"{words.setting(trial)}. {words.workload(trial)}"


def facts(trial: SpikeResult) -> Iterator[tuple[str, str]]:
    if trial.over_slo is not None:
        yield f"SLO {trial.slo}", words.slo_words(trial)
    if worst := trial.worst_10s:
        yield "Worst 10 s of sending", f"from second {count(worst.start_s)}, with ages of {_ages(worst.age_s)}"
    if trial.peak_backlog is not None:
        recovery = f"; it lasted {seconds(trial.recovery_s)}" if trial.recovery_s else ""
        yield "Peak backlog", f"{plural(trial.peak_backlog, 'message')}{recovery}"
    if model := trial.model:
        expected = f"a backlog of {count(model.peak_backlog)} and a longest wait of {seconds(model.max_wait_s)}"
        if model.slo_age_s is not None:
            expected += f"; for the SLO, a likely {seconds(model.slo_age_s)}"
        if model.slo_age_random_s is not None:
            expected += f", or a cautious {seconds(model.slo_age_random_s)}"
        yield "AWS's limits predict", expected
    if ramp := words.ramp_words(trial):
        yield "Scaling", ramp
    if trial.disorder_s:
        yield "Delivered out of order by", _ages(trial.disorder_s)
    if trial.receive_counts:
        counts = sorted(trial.receive_counts.items())
        shown = [f"{count(messages)} on receive {receive}" for receive, messages in counts[:_MAX_RECEIVES_LISTED]]
        if later := sum(messages for _, messages in counts[_MAX_RECEIVES_LISTED:]):
            shown.append(f"{count(later)} later")
        yield "Processed", ", ".join(shown)
    if error := trial.load_error:
        yield "Reached SQS late by", _ages(error.lateness_s)
    if sending := trial.sending:
        sent = f"{count(sending.sent)} of {count(sending.planned)} sent"
        yield "Load generator", f"{sent}, 99% of them within {figure(sending.lateness_ms.p99)} ms of their time"


def timeline_charts(trial: Spike, _: SpikeResult, timeline: TimelineView) -> list[Chart]:
    slo = [level(trial.slo.seconds, f"SLO {trial.slo}", RED)] if trial.slo else []
    return [
        timeline.chart("Message age", "seconds", ["age_max", "age_p99", "age_p50"], slo),
        timeline.chart("Backlog", "messages", ["backlog", "model_backlog"], []),
        timeline.chart("Rates", "messages a second", ["sent", "processed", "offered"], []),
        timeline.chart("Concurrency and pollers", "count", ["concurrency", "pollers"], []),
    ]


def overview_charts(pairs: Sequence[Spiked]) -> list[Chart]:
    """No chart for a single spike, whose timeline says more."""
    if len(pairs) < 2:
        return []
    trials = [result for _, result in pairs]
    ages = [
        _bars(name, [getattr(trial.age_s, name, None) for trial in trials], colour) for name, colour in _AGES.items()
    ]
    if any(bounds := [trial.slo and trial.slo.seconds for trial, _ in pairs]):
        marker = {"symbol": "line-ns-open", "size": 36, "color": RED, "line": {"width": 3}}
        ages.append({"name": "SLO", "x": bounds, "mode": "markers", "marker": marker})
    harm = [
        _bars("dead-lettered", [trial.messages.dead_lettered for trial in trials], RED) | _COUNTED,
        _bars("throttles", [trial.throttles for trial in trials], GREY) | _COUNTED,
    ]
    charts = []
    if any(trial.age_s for trial in trials):
        charts.append(_chart("Message age", "seconds", ages, trials))
    if any(trial.messages.dead_lettered or trial.throttles for trial in trials):
        charts.append(_chart("Dead letters and throttles", "count", harm, trials))
    return charts


def _bars(name: str, values: list[float | None], colour: str) -> Plotly:
    return {"type": "bar", "orientation": "h", "name": name, "x": values, "marker": {"color": colour}}


def _chart(title: str, unit: str, traces: list[Plotly], trials: list[SpikeResult]) -> Chart:
    layout = {"xaxis": axis(unit, rangemode="tozero"), "yaxis": trial_axis(trials), "hovermode": "y unified"}
    return Chart(title, traces, layout, height=170 + 56 * len(trials))


def _age_table(trials: Sequence[SpikeResult]) -> Table:
    def row(trial: SpikeResult) -> list[Cell]:
        age = trial.age_s
        ages = [seconds(value) for value in (age.p50, age.p99, age.max)] if age else [NO_VALUE] * 3
        return [trial.name, Toned(*outcome(trial)), trial.slo or NO_VALUE, *ages, count(trial.peak_backlog)]

    columns = ["Trial", "Result", "SLO", "p50", "p99", "Max", "Peak backlog"]
    return Table("Message age, from sent to processed", columns, [row(trial) for trial in trials])


def _delivery_table(trials: Sequence[SpikeResult]) -> Table:
    rows: list[list[Cell]] = [
        [
            trial.name,
            count(trial.messages.sent),
            _harm(trial.messages.dead_lettered),
            _harm(trial.messages.missing),
            _harm(trial.throttles),
            count(trial.peak_concurrency),
            count(max(trial.receive_counts, default=None)),
        ]
        for trial in trials
    ]
    columns = ["Trial", "Sent", "Dead letters", "Missing", "Throttles", "Peak concurrency", "Highest receive count"]
    return Table("What became of the messages", columns, rows)


def _harm(number: int) -> Cell:
    return Toned(count(number), "bad") if number else "0"


def _ages(ages: Ages) -> str:
    return f"p50 {seconds(ages.p50)}, p99 {seconds(ages.p99)}, max {seconds(ages.max)}"
