"""An `Advice` as AWS CLI commands."""

import json
import shlex

from pydantic.alias_generators import to_snake

from analysis.live import LiveDeployment
from analysis.sizing.advice import Advice
from analysis.sizing.alarms import PERIOD_S, Alarm
from analysis.sizing.snippets.edit import (
    RESERVED,
    TIMEOUT,
    VISIBILITY,
    Edit,
    Value,
    comments,
    edit_of,
    if_in_force,
)
from analysis.sizing.snippets.schedule import schedule_snippets
from analysis.sizing.timetable import Timetable

VARIABLES = ("MAPPING_UUID", "QUEUE_NAME")  # the shell variables that the commands read


def cli(advice: Advice, live: LiveDeployment | None, timetable: Timetable | None = None) -> str:
    """The commands that deploy the advice, without its alarms."""

    def flag(name: str, value: Value) -> str:
        return f"--{to_snake(name).replace('_', '-')} {shlex.quote(json.dumps(value))}"

    edit = edit_of(advice, live)
    if live:
        names = (live.uuid, live.queue)
        text = "".join(f"{variable}={shlex.quote(name)}\n" for variable, name in zip(VARIABLES, names, strict=True))
    else:
        text = "# Set MAPPING_UUID and QUEUE_NAME first.\n"
    text += comments(*edit.remarks)
    text += _cli_queue(edit) + _cli_function(edit)
    update = 'aws lambda update-event-source-mapping --uuid "${MAPPING_UUID:?}"'
    if edit.changes:
        text += " \\\n  ".join([update, *(flag(name, value) for name, value in edit.changes.items())]) + "\n"
    text += if_in_force(edit, lambda name: f"{'add' if edit.changes else update} {flag(name, {})}")
    return text + schedule_snippets(timetable).cli if timetable else text


def _cli_queue(edit: Edit) -> str:
    """The queue's commands. They come first: Lambda refuses a function timeout above the visibility timeout."""
    if not (seconds := edit.queue.get(VISIBILITY)):
        return ""
    queue = '--queue-url "${QUEUE_URL:?}"'
    return 'QUEUE_URL=$(aws sqs get-queue-url --queue-name "${QUEUE_NAME:?}" --output text)\n' + _cli_timeout(
        edit,
        seconds,
        read=f"aws sqs get-queue-attributes {queue} --attribute-names {VISIBILITY} --query Attributes.{VISIBILITY}",
        write=f"aws sqs set-queue-attributes {queue} --attributes {VISIBILITY}=",
    )


def _cli_function(edit: Edit) -> str:
    if not edit.function:
        return ""
    function = '--function-name "${FUNCTION_NAME:?}"'
    text = """\
FUNCTION_NAME=$(
  aws lambda get-event-source-mapping --uuid "${MAPPING_UUID:?}" --query FunctionArn --output text | cut -d: -f7)
"""
    if reserved := edit.function.get(RESERVED):
        text += f"aws lambda put-function-concurrency {function} --reserved-concurrent-executions {reserved}\n"
    if seconds := edit.function.get(TIMEOUT):
        text += comments(
            "If the mapping invokes an alias, a new timeout takes effect once you publish a version for it."
        )
        text += _cli_timeout(
            edit,
            seconds,
            read=f"aws lambda get-function-configuration {function} --query {TIMEOUT}",
            write=f"aws lambda update-function-configuration {function} --timeout ",
        )
    return text


def _cli_timeout(edit: Edit, seconds: int, *, read: str, write: str) -> str:
    """Commands that set a timeout unless it is already within bounds. `write` is a command that lacks its number."""
    if seconds == edit.longest_s:
        return f"{write}{seconds}\n"
    text = f'TODAY=$({read} --output text)\nif [ "$TODAY" -lt {seconds} ]; then\n  {write}{seconds}\n'
    if edit.longest_s:
        text += f'elif [ "$TODAY" -gt {edit.longest_s} ]; then\n  {write}{edit.longest_s}\n'
    return f"{text}fi\n"


def cli_alarms(alarms: tuple[Alarm, Alarm]) -> str:
    text = comments("Each of these replaces any alarm of the same name, with its actions.")
    for alarm, variable in zip(alarms, VARIABLES, strict=True):
        text += f"""\
aws cloudwatch put-metric-alarm --alarm-name "${{QUEUE_NAME:?}}-{alarm.name.lower()}" \\
  --alarm-description {shlex.quote(alarm.description)} \\
  --namespace {alarm.namespace} --metric-name {alarm.metric} \\
  --dimensions "Name={alarm.dimension},Value=${{{variable}:?}}" \\
  --statistic Maximum --period {PERIOD_S} --evaluation-periods {alarm.periods} --treat-missing-data notBreaching \\
  --comparison-operator {alarm.comparison} --threshold {alarm.threshold}
"""
    return text
