"""An `Advice`, and two alarms to add, as CDK, CloudFormation, Terraform and AWS CLI text.

No text holds a whole mapping, which would replace the user's filters and partial batch responses. The CLI and
CloudFormation clear a setting only when given an empty one, which AWS may refuse on creation; Terraform clears a block
that is removed. If the mapping was not read, a change that it only might need is left as a comment.
"""

import json
import textwrap
from collections.abc import Callable, Iterator

from pydantic.alias_generators import to_snake

from analysis.live import LiveDeployment
from analysis.sizing.advice import Advice
from analysis.sizing.alarms import PERIOD_S, Alarm, age_alarm, pollers_alarm
from analysis.sizing.result import Snippets
from analysis.sizing.snippets.edit import (
    ANY_S,
    DEFAULTS_S,
    POLLERS,
    SCALING,
    VISIBILITY,
    Edit,
    Value,
    comments,
    edit_of,
    if_in_force,
)
from analysis.sizing.snippets.schedule import schedule_snippets
from analysis.sizing.snippets.shell import cli, cli_alarms
from analysis.sizing.timetable import Timetable

# The title of each form, keyed by the fields of `Snippets`.
FORMS = {"cdk": "CDK", "cloudformation": "CloudFormation", "terraform": "Terraform", "cli": "AWS CLI"}

_TERRAFORM_MAX_POLLERS = 2_000


def snippets(advice: Advice, live: LiveDeployment | None, timetable: Timetable | None = None) -> Snippets:
    edit = edit_of(advice, live)
    alarms = (pollers_alarm(advice, timetable and timetable.low), age_alarm(advice))
    schedule = dict(schedule_snippets(timetable)) if timetable else {}
    texts = {
        "cdk": _cdk(edit, alarms),
        "cloudformation": _cloudformation(edit, alarms),
        "terraform": _terraform(edit, alarms, advice),
        "cli": cli(advice, live) + cli_alarms(alarms),
    }
    return Snippets(**{form: text + schedule.get(form, "") for form, text in texts.items()})


def _others(edit: Edit, function: str, queue: str, line: Callable[[str, int], str]) -> str:
    """The settings of the function and of the queue, each under a heading that says where they go."""
    text = ""
    for place, values in ((function, edit.function), (queue, edit.queue)):
        if values:
            text += f"\n# Set {'these' if len(values) > 1 else 'this'} in {place}"
            if values.keys() & DEFAULTS_S and not edit.is_live:  # a resource that states none has AWS's default
                text += ", but keep a longer timeout if it has one" + (
                    f", up to {edit.longest_s} s" * bool(edit.longest_s)
                )
                defaults = {name: min(DEFAULTS_S[name], edit.longest_s or ANY_S) for name in values.keys() & DEFAULTS_S}
                values = {name: max(value, defaults.get(name, 0)) for name, value in values.items()}
            text += ":\n" + "".join(f"{line(name, value)}\n" for name, value in values.items())
    return text


def _empty_pollers_remarks(edit: Edit) -> Iterator[str]:
    if edit.changes.get(POLLERS) == {} or POLLERS in edit.maybe_clear:
        yield "The empty poller setting turns provisioned mode off, which leaving it out may not do. Remove it once it"
        yield "is deployed, as AWS refuses it on a new mapping."
        if edit.changes.get(SCALING):
            yield "Deploy it together with the cap, so that the function is never uncapped; ignore cfn-lint's E3002."


def _cdk(edit: Edit, alarms: tuple[Alarm, Alarm]) -> str:
    def line(name: str, value: Value) -> str:
        if not isinstance(value, dict):
            return f"mapping.{to_snake(name)} = {json.dumps(value)}"
        arguments = ", ".join(f"{to_snake(key)}={number}" for key, number in value.items())
        return f"mapping.{to_snake(name)} = Mapping.{name}Property({arguments})"

    def other(resource: str, name: str, value: int) -> str:
        target = f"{resource}.{to_snake(name)}"
        wanted = f"max({value}, {target} or {DEFAULTS_S[name]})" if name in DEFAULTS_S else value
        return f"{target} = {f'min({edit.longest_s}, {wanted})' if edit.longest_s and name in DEFAULTS_S else wanted}\n"

    text = """\
# Python, at the end of the stack that has `queue` and its mapping.
from aws_cdk import Duration, aws_cloudwatch as cloudwatch, aws_lambda as lambda_

# The L1 resource, because the L2 refuses more than 2,000 pollers.
Mapping = lambda_.CfnEventSourceMapping
(mapping,) = [c for c in self.node.find_all() if isinstance(c, Mapping) and c.event_source_arn == queue.queue_arn]
"""
    text += comments(*edit.remarks)
    text += "".join(f"{line(name, value)}\n" for name, value in edit.changes.items())
    text += if_in_force(edit, lambda name: line(name, {})) + comments(*_empty_pollers_remarks(edit))
    if edit.function:
        text += """
# If the mapping invokes an alias, name its function's L1 resource here. Change an imported one where it is declared.
functions = [c for c in self.node.find_all() if isinstance(c, lambda_.CfnFunction)]
(consumer,) = [c for c in functions if self.resolve(c.ref) == self.resolve(mapping.function_name)]
"""
        text += "".join(other("consumer", name, value) for name, value in edit.function.items())
    if edit.queue:
        text += "\n# Change an imported queue where it is declared.\nsource = queue.node.default_child\n"
        text += "".join(other("source", name, value) for name, value in edit.queue.items())
    for alarm, value in zip(alarms, ("mapping.ref", "queue.queue_name"), strict=True):
        text += f"""
cloudwatch.Metric(
    namespace="{alarm.namespace}",
    metric_name="{alarm.metric}",
    dimensions_map={{"{alarm.dimension}": {value}}},
    statistic="Maximum",
    period=Duration.seconds({PERIOD_S}),
).create_alarm(
    self,
    "{alarm.name}Alarm",
    alarm_description="{alarm.description}",
    comparison_operator=cloudwatch.ComparisonOperator.{to_snake(alarm.comparison).upper()},
    threshold={alarm.threshold},
    evaluation_periods={alarm.periods},
    treat_missing_data=cloudwatch.TreatMissingData.NOT_BREACHING,
)
"""
    return text


def _cloudformation(edit: Edit, alarms: tuple[Alarm, Alarm]) -> str:
    text = comments(*edit.remarks)
    if edit.changes:
        text += comments("Set these in your mapping's Properties, and keep all the others:")
        text += "".join(f"      {name}: {json.dumps(value)}\n" for name, value in edit.changes.items())
    text += if_in_force(edit, lambda name: f"{name}: {{}}") + comments(*_empty_pollers_remarks(edit))
    text += _others(edit, "your function's Properties", "your queue's Properties", "      {}: {}".format)
    text += "\n# Add these to Resources, with your own logical IDs for Mapping and Queue:\n"
    for alarm, value in zip(alarms, ("!Ref Mapping", "!GetAtt Queue.QueueName"), strict=True):
        text += f"""\
  {alarm.name}Alarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: {alarm.description}
      Namespace: {alarm.namespace}
      MetricName: {alarm.metric}
      Dimensions: [{{Name: {alarm.dimension}, Value: {value}}}]
      Statistic: Maximum
      Period: {PERIOD_S}
      EvaluationPeriods: {alarm.periods}
      ComparisonOperator: {alarm.comparison}
      Threshold: {alarm.threshold}
      TreatMissingData: notBreaching
"""
    return text


def _terraform(edit: Edit, alarms: tuple[Alarm, Alarm], advice: Advice) -> str:
    def removal(name: str) -> str:
        return f"Delete the {to_snake(name)} block."

    def argument(name: str, value: int) -> str:
        return f"  {to_snake(name)}{'_seconds' if name == VISIBILITY else ''} = {value}"

    text = comments(*edit.remarks)
    if edit.changes:
        text += comments("Set these in your aws_lambda_event_source_mapping, in one apply, and keep all the rest:")
    for name, value in edit.changes.items():
        if not isinstance(value, dict):
            lines = f"{to_snake(name)} = {json.dumps(value)}\n"
        elif value:
            arguments = "".join(f"  {to_snake(key)} = {number}\n" for key, number in value.items())
            lines = f"{to_snake(name)} {{\n{arguments}}}\n"
        else:
            lines = comments(removal(name))
        text += textwrap.indent(lines, "  ")
    if POLLERS in edit.changes and (advice.mapping.max_pollers or 0) > _TERRAFORM_MAX_POLLERS:
        text += comments(f"If your provider refuses more than {_TERRAFORM_MAX_POLLERS:,} pollers, use the AWS CLI.")
    text += if_in_force(edit, removal)
    text += _others(edit, "your aws_lambda_function", "your aws_sqs_queue", argument)
    text += "\n# Add these, with your own names for the mapping (consumer) and the queue (queue):"
    references = ("aws_lambda_event_source_mapping.consumer.uuid", "aws_sqs_queue.queue.name")
    for alarm, reference in zip(alarms, references, strict=True):
        text += f"""
resource "aws_cloudwatch_metric_alarm" "{alarm.name.lower()}" {{
  alarm_name          = "${{aws_sqs_queue.queue.name}}-{alarm.name.lower()}"
  alarm_description   = "{alarm.description}"
  namespace           = "{alarm.namespace}"
  metric_name         = "{alarm.metric}"
  dimensions          = {{ {alarm.dimension} = {reference} }}
  statistic           = "Maximum"
  period              = {PERIOD_S}
  evaluation_periods  = {alarm.periods}
  comparison_operator = "{alarm.comparison}"
  threshold           = {alarm.threshold}
  treat_missing_data  = "notBreaching"
}}
"""
    return text
