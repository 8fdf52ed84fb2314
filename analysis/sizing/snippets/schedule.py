"""A scheduled minimum as EventBridge Scheduler's schedules, to follow the text that sets the high minimum.

Each schedule calls UpdateEventSourceMapping as a universal target, whose input spells UUID as `Uuid`. The mapping's own
declaration keeps the high minimum, so a deployment can cost an hour of idle pollers, but never leaves a peak short.
"""

import json
import shlex
import textwrap

from pydantic.alias_generators import to_snake

from analysis.sizing.result import Snippets
from analysis.sizing.timetable import LEAD_S, Change, Timetable

_TARGET = "scheduler:::aws-sdk:lambda:updateEventSourceMapping"
_ACTION, _PRINCIPAL = "lambda:UpdateEventSourceMapping", "scheduler.amazonaws.com"
_RETRY_S = LEAD_S - 300  # a call that meets a mapping in transition is retried, but not into the next period
_RETRIES = 20


def schedule_snippets(timetable: Timetable) -> Snippets:
    remark = (
        f"The schedule, in {timetable.zone} time. Leave MinimumPollers at {timetable.high} above: a deployment then"
        f" never lowers it during a peak, and the hourly schedule brings it back to {timetable.low} afterwards. Each"
        " call also sets MaximumPollers, so change that here too if you change it. Delete the schedules before you"
        " turn provisioned mode off, or they turn it on again."
    )
    head = "\n" + "".join(f"# {line}\n" for line in textwrap.wrap(remark, 110))
    forms = {"cdk": _cdk, "cloudformation": _cloudformation, "terraform": _terraform, "cli": _cli}
    return Snippets(**{name: head + form(timetable) for name, form in forms.items()})


def _input(timetable: Timetable, change: Change, uuid: str) -> str:
    pollers = {"MinimumPollers": change.min_pollers, "MaximumPollers": timetable.max_pollers}
    return json.dumps({"Uuid": uuid, "ProvisionedPollerConfig": pollers})


def _cdk(timetable: Timetable) -> str:
    rows = "".join(f'    ("{one.name}", "{one.cron}", {one.min_pollers}),\n' for one in timetable.changes)
    return f"""\
from aws_cdk import aws_iam as iam, aws_scheduler as scheduler

own_account = {{"StringEquals": {{"aws:SourceAccount": self.account}}}}
schedule_role = iam.Role(
    self, "PollerScheduleRole", assumed_by=iam.ServicePrincipal("{_PRINCIPAL}", conditions=own_account)
)
schedule_role.add_to_policy(
    iam.PolicyStatement(actions=["{_ACTION}"], resources=[mapping.attr_event_source_mapping_arn])
)
for name, expression, minimum in [
{rows}]:
    pollers = {{"MinimumPollers": minimum, "MaximumPollers": {timetable.max_pollers}}}
    scheduler.CfnSchedule(
        self,
        f"Pollers{{name}}",
        schedule_expression=expression,
        schedule_expression_timezone="{timetable.zone}",
        flexible_time_window=scheduler.CfnSchedule.FlexibleTimeWindowProperty(mode="OFF"),
        target=scheduler.CfnSchedule.TargetProperty(
            arn=f"arn:{{self.partition}}:{_TARGET}",
            role_arn=schedule_role.role_arn,
            input=self.to_json_string({{"Uuid": mapping.ref, "ProvisionedPollerConfig": pollers}}),
            retry_policy=scheduler.CfnSchedule.RetryPolicyProperty(
                maximum_event_age_in_seconds={_RETRY_S}, maximum_retry_attempts={_RETRIES}
            ),
        ),
    )
"""


def _cloudformation(timetable: Timetable) -> str:
    text = f"""\
  PollerScheduleRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {{Service: {_PRINCIPAL}}}
            Action: sts:AssumeRole
            Condition: {{StringEquals: {{"aws:SourceAccount": !Ref "AWS::AccountId"}}}}
      Policies:
        - PolicyName: SetMinimumPollers
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: {_ACTION}
                Resource: !GetAtt Mapping.EventSourceMappingArn
"""
    for change in timetable.changes:
        text += f"""\
  Pollers{change.name}:
    Type: AWS::Scheduler::Schedule
    Properties:
      ScheduleExpression: {change.cron}
      ScheduleExpressionTimezone: {timetable.zone}
      FlexibleTimeWindow: {{Mode: "OFF"}}
      Target:
        Arn: !Sub "arn:${{AWS::Partition}}:{_TARGET}"
        RoleArn: !GetAtt PollerScheduleRole.Arn
        Input: !Sub '{_input(timetable, change, "${Mapping}")}'
        RetryPolicy: {{MaximumEventAgeInSeconds: {_RETRY_S}, MaximumRetryAttempts: {_RETRIES}}}
"""
    return text


def _terraform(timetable: Timetable) -> str:
    rows = "".join(
        f'    {to_snake(one.name).replace("_", "-")} = {{ at = "{one.cron}", minimum = {one.min_pollers} }}\n'
        for one in timetable.changes
    )
    return f"""\
# Add this to your aws_lambda_event_source_mapping, so that an apply leaves the minimum to the schedule:
#   lifecycle {{
#     ignore_changes = [provisioned_poller_config[0].minimum_pollers]
#   }}
data "aws_caller_identity" "poller_schedule" {{}}
data "aws_partition" "poller_schedule" {{}}

resource "aws_iam_role" "poller_schedule" {{
  name_prefix = "poller-schedule-"
  assume_role_policy = jsonencode({{
    Version = "2012-10-17"
    Statement = [{{
      Effect    = "Allow"
      Principal = {{ Service = "{_PRINCIPAL}" }}
      Action    = "sts:AssumeRole"
      Condition = {{ StringEquals = {{ "aws:SourceAccount" = data.aws_caller_identity.poller_schedule.account_id }} }}
    }}]
  }})
}}

resource "aws_iam_role_policy" "poller_schedule" {{
  role = aws_iam_role.poller_schedule.id
  policy = jsonencode({{
    Version = "2012-10-17"
    Statement = [{{
      Effect   = "Allow"
      Action   = "{_ACTION}"
      Resource = aws_lambda_event_source_mapping.consumer.arn
    }}]
  }})
}}

resource "aws_scheduler_schedule" "pollers" {{
  for_each = {{
{rows}  }}
  name                         = "${{aws_lambda_event_source_mapping.consumer.uuid}}-${{each.key}}"
  schedule_expression          = each.value.at
  schedule_expression_timezone = "{timetable.zone}"
  flexible_time_window {{
    mode = "OFF"
  }}
  target {{
    arn      = "arn:${{data.aws_partition.poller_schedule.partition}}:{_TARGET}"
    role_arn = aws_iam_role.poller_schedule.arn
    input = jsonencode({{
      Uuid                    = aws_lambda_event_source_mapping.consumer.uuid
      ProvisionedPollerConfig = {{ MinimumPollers = each.value.minimum, MaximumPollers = {timetable.max_pollers} }}
    }})
    retry_policy {{
      maximum_event_age_in_seconds = {_RETRY_S}
      maximum_retry_attempts       = {_RETRIES}
    }}
  }}
}}
"""


def _cli(timetable: Timetable) -> str:
    def with_variables(document: object) -> str:
        """The document as one quoted shell word, in which each <NAME> expands to the shell variable NAME."""
        return shlex.quote(json.dumps(document)).replace("<", "'\"${").replace(">", ":?}\"'")

    def policy(**statement: object) -> str:
        return with_variables({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", **statement}]})

    own_account = {"StringEquals": {"aws:SourceAccount": "<ACCOUNT>"}}
    trust = policy(Principal={"Service": _PRINCIPAL}, Action="sts:AssumeRole", Condition=own_account)
    role = '--role-name "pollers-${MAPPING_UUID:?}"'
    text = f"""\
MAPPING_ARN=$(
  aws lambda get-event-source-mapping --uuid "${{MAPPING_UUID:?}}" --query EventSourceMappingArn --output text)
PARTITION=$(echo "$MAPPING_ARN" | cut -d: -f2)
ACCOUNT=$(echo "$MAPPING_ARN" | cut -d: -f5)
ROLE_ARN=$(aws iam create-role {role} --query Role.Arn --output text \\
  --assume-role-policy-document {trust})
aws iam put-role-policy {role} --policy-name SetMinimumPollers \\
  --policy-document {policy(Action=_ACTION, Resource="<MAPPING_ARN>")}
sleep 15  # a new role takes some seconds to reach Scheduler
"""
    for change in timetable.changes:
        target = {
            "Arn": f"arn:<PARTITION>:{_TARGET}",
            "RoleArn": "<ROLE_ARN>",
            "Input": _input(timetable, change, "<MAPPING_UUID>"),
            "RetryPolicy": {"MaximumEventAgeInSeconds": _RETRY_S, "MaximumRetryAttempts": _RETRIES},
        }
        text += f"""\
aws scheduler create-schedule --name "${{MAPPING_UUID:?}}-{change.name}" --flexible-time-window '{{"Mode": "OFF"}}' \\
  --schedule-expression '{change.cron}' --schedule-expression-timezone {timetable.zone} \\
  --target {with_variables(target)}
"""
    return text
