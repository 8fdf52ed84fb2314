"""From plans and infrastructure code to the answer of `check`."""

import logging
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from analysis.gate.inputs.request import Request, Target
from analysis.gate.inputs.subject import subject_of
from analysis.gate.judgement import Judgement, Subject
from analysis.gate.result import Change, CheckAnswer, CheckProblem, Checks, Outcome, SharedLimit
from analysis.gate.shared import Demand, Reserved, concurrency_of, shared_uses
from analysis.gate.wording import changes
from analysis.gate.wording.consumer import described, outcome
from analysis.gate.wording.shared import headline, shared_limit, unsized_database, without_plans
from analysis.reports.wording import listed, printable
from analysis.sizing.inputs.options import SizeTable
from experiment.errors import Exit, InputError, explained, gravest
from experiment.infrastructure.files import Infrastructure
from experiment.infrastructure.mapping import FoundMapping, MappingResource, Unknown, one_line

log = logging.getLogger(__name__)

_MAX_THREADS = 4  # the engine runs outside Python's lock, but the work around it does not


@dataclass
class _Progress:
    """How far one plan got. One that fails after it has named its mapping still counts as that mapping's plan."""

    source: str
    target: Target | None = None
    answer: CheckAnswer | None = None
    demand: Demand | None = None
    problem: CheckProblem | None = None


def check_one(source: str, request: Request) -> CheckAnswer:
    return _judge(request.target(source), request)[0]


def alone(answer: CheckAnswer, request: Request) -> Checks:
    """One plan's answer, in the form that the Markdown and JUnit files take."""
    return _together([answer], [], changed=None if request.base is None else [answer.change] if answer.change else [])


def refused(error: Exception) -> Checks:
    """What the Markdown and JUnit files hold when an error leaves no answer."""
    message, code = explained(error)
    return _together([], [CheckProblem(code="unreadable", plans=[], message=message, exit_code=code)])


def check_many(sources: Sequence[str], request: Request, *, require_plans: bool, together: bool) -> Checks:
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as pool:
        every = list(pool.map(partial(_attempt, request=request), sources))
    demands = [one.demand for one in every if one.demand]
    # A calibration may lie among the plans, under any name.
    named = [Path(one.plan).parent / path for one in demands for path in one.table.measured]
    measured = set(map(os.path.realpath, [*request.measured, *named]))
    every = [one for one in every if one.answer or os.path.realpath(one.source) not in measured]
    checks = sorted((one.answer for one in every if one.answer), key=lambda one: not one.cause)
    problems = [one.problem for one in every if one.problem]
    planned = {one.target.mapping.id for one in every if one.target and one.target.mapping}
    against = request.against
    unplanned = [one_line(one.id) for one in against.mappings if one.id not in planned] if against else []
    declared, notes = _reservations(against) if against else ([], [])
    shared, before = [], _reservations(request.base)[0] if request.base else None
    for use in shared_uses(demands, declared, before, request.account_concurrency, together=together):
        plans = [one.plan for one in demands if (one.function if use.code == "reservations" else one.plan) in use.parts]
        if use.allowed is None:
            problems += refused(InputError(unsized_database(use))).problems
            continue
        shared.append(limit := shared_limit(use, plans))
        if use.is_exceeded:
            problems.append(CheckProblem(code=use.code, plans=plans, message=limit.message, exit_code=Exit.MISSED))
    if require_plans and unplanned:
        message = without_plans(unplanned)
        problems.append(CheckProblem(code="unplanned", plans=[], message=message, exit_code=Exit.MISSED))
    if request.base_error:
        problems += refused(request.base_error).problems
    if shared and (unplanned or len(checks) < len(every)):
        notes.append("The peaks and the databases' connections leave out the mappings that were not judged.")
    return _together(checks, problems, unplanned, shared, _every_change(every, request), notes)


def _together(
    checks: list[CheckAnswer],
    problems: list[CheckProblem],
    unplanned: Sequence[str] = (),
    shared: Sequence[SharedLimit] = (),
    changed: list[Change] | None = None,
    notes: Sequence[str] = (),
) -> Checks:
    kinds = {one.evidence for one in checks}
    return Checks(
        evidence="emulated" if "emulated" in kinds else "aws" if kinds == {"aws"} else "documented",
        exit_code=gravest([*(one.exit_code for one in problems), *(Exit.MISSED for one in checks if one.cause)]),
        headline=headline(checks, problems, len(unplanned), changed),
        checks=checks,
        unplanned=list(unplanned),
        problems=problems,
        shared=list(shared),
        changes=changed,
        notes=list(notes),
    )


def _attempt(source: str, request: Request) -> _Progress:
    progress = _Progress(source)
    try:
        progress.target = request.target(source)
        progress.answer, progress.demand = _judge(progress.target, request)
    except Exception as error:  # whatever goes wrong with one plan must not hide the others
        log.info("a plan was not judged", exc_info=True)
        message, code = explained(error)
        message = printable(f"{source}: {message.removeprefix(f'{source}: ')}")
        progress.problem = CheckProblem(code="not_judged", plans=[source], message=message, exit_code=code)
    return progress


def _judge(target: Target, request: Request) -> tuple[CheckAnswer, Demand]:
    """With no infrastructure code, it judges the plan's own setting."""
    found = request.found(request.against, target.mapping, target) if request.against and target.mapping else None
    subject = subject_of(target, found, request)
    gate = subject.gate
    verdict = gate.explained(subject.deployment)
    nearest = gate.nearest(subject.deployment, subject.planned) if verdict.cause else None
    answer = described(target.source, subject, verdict, nearest)
    if found and request.base:
        answer = _with_base(answer, found, target, request)
    return answer, _demand(target, subject, verdict)


def _demand(target: Target, subject: Subject, verdict: Judgement) -> Demand:
    table, found = target.table, subject.found
    names = (table.resource, table.function, table.queue)
    mapping = found.id if found else str(names) if any(names) else target.source
    return Demand(
        target.source,
        mapping,
        (found and found.function_id) or table.function or (found.id if found else target.source),
        found.region if found else "",
        verdict.deployment.reserved_concurrency,
        subject.planned.reserved_concurrency,
        *concurrency_of(verdict, subject.gate.scenario),
        SizeTable.model_validate(target.plan.sizing),
        table.account_limit,
    )


def _reservations(against: Infrastructure) -> tuple[list[Reserved], list[str]]:
    """The reserved concurrency of each function, and notes on what could not be read."""
    values = [(function, against.reserved(function)) for function in against.functions]
    known = [
        Reserved(one_line(one.id), one.region, value) for one, value in values if isinstance(value, int) and value > 0
    ]
    unknown = [one_line(one.id) for one, value in values if isinstance(value, Unknown)]
    uncounted = f"The reserved concurrency of {listed(unknown)} is not known before deployment, and was not counted."
    return known, [*against.remarks, *([uncounted] if unknown else [])]


def _with_base(answer: CheckAnswer, found: FoundMapping, target: Target, request: Request) -> CheckAnswer:
    """The answer, with what the same plan says of the mapping before the change."""
    assert request.base
    if not (mapping := request.in_base(target)):
        return answer.model_copy(update={"change": changes.added(found.id, found, answer)})
    try:
        before = request.found(request.base, mapping, target)
    except InputError as error:
        return answer.model_copy(update={"change": changes.not_compared(found.id, str(error))})
    if before == found:
        return answer.model_copy(update={"base": Outcome.model_validate(dict(answer))})
    try:
        subject = subject_of(target, before, request)
        old = outcome(subject.gate, subject.gate.explained(subject.deployment))
    except InputError:
        old = None
    return answer.model_copy(update={"base": old, "change": changes.changed(before, found, old, answer)})


def _every_change(every: list[_Progress], request: Request) -> list[Change] | None:
    """The change to every mapping in either file, with or without a plan. The largest change of cost is first."""
    against, base = request.against, request.base
    if not (against and base):
        return None
    judged = [(one.target, one.answer) for one in every if one.target and one.answer]
    found = {answer.change.resource: answer.change for _, answer in reversed(judged) if answer.change}
    done = {target.mapping.id for target, _ in judged if target.mapping}
    paired = {mapping.id for target, _ in judged if (mapping := request.in_base(target))}
    old = {mapping.id: mapping for mapping in base.mappings}
    others = [_unjudged_change(against, one, base, old.get(one.id)) for one in against.mappings if one.id not in done]
    kept = paired | {one.id for one in against.mappings}
    gone = [changes.removed(one_line(one.id), _known(base, one)) for one in base.mappings if one.id not in kept]
    listing = [*found.values(), *filter(None, others), *gone]
    return sorted(listing, key=lambda one: (-abs(one.usd_month or 0), one.resource))


def _unjudged_change(
    against: Infrastructure, new: MappingResource, base: Infrastructure, old: MappingResource | None
) -> Change | None:
    name, after = one_line(new.id), _known(against, new)
    if not old:
        return changes.added(name, after, None)
    if not (after and (before := _known(base, old))):
        return changes.not_compared(name, "its setting cannot be told before deployment")
    return changes.changed(before, after, None, None)


def _known(infrastructure: Infrastructure, mapping: MappingResource) -> FoundMapping | None:
    try:
        return infrastructure.found(mapping)
    except InputError:
        return None
