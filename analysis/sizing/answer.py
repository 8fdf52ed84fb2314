"""From a scenario to its whole answer: the decision, its words, the text to deploy it and the plan to prove it."""

from collections.abc import Callable
from pathlib import Path

from analysis.live import LiveMapping
from analysis.sizing.decision import decide
from analysis.sizing.deployment import Deployment
from analysis.sizing.inputs.live import with_production_first
from analysis.sizing.inputs.proof_table import with_proof
from analysis.sizing.plan_file import write_proof
from analysis.sizing.result import Sizing
from analysis.sizing.rules import breaches, mended
from analysis.sizing.scenario import Scenario
from analysis.sizing.snippets.forms import snippets
from analysis.sizing.snippets.shell import cli
from analysis.sizing.wording.answer import described
from analysis.sizing.wording.rules import breach_cause
from experiment.errors import InputError


def answer(
    scenario: Scenario,
    live: LiveMapping | None = None,
    plan: Path | None = None,
    *,
    working: bool = True,
    every_minimum: bool = False,
    on_try: Callable[[], object] = lambda: None,
) -> Sizing:
    """Writes the proof to `plan`, if that is given. `on_try` is called for each setting that the search simulates."""
    if not mended(asked := Deployment.of(scenario.consumer), scenario):
        raise InputError(f"no value that AWS accepts can fix this. {breach_cause(*next(breaches(asked, scenario)))}")
    scenario = with_production_first(with_proof(scenario))
    sizing = described(scenario, decide(scenario, working=working, every_minimum=every_minimum, on_try=on_try))
    if advice := sizing.advice:
        timetable = sizing.scheduled.timetable if sizing.scheduled else None
        sizing.snippets, sizing.cli_without_alarms = snippets(advice, live, timetable), cli(advice, live, timetable)
    if plan:
        sizing.plan = write_proof(scenario, sizing, plan)
        if not sizing.plan:
            sizing.notes.append("No plan was written, as there is no setting to prove.")
    return sizing
