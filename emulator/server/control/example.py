"""Create the queues, functions and mappings of the example consumers in moto."""

import time

from moto.awslambda.models import lambda_backends
from moto.core.models import DEFAULT_ACCOUNT_ID
from moto.iam.models import iam_backends
from moto.sqs.models import sqs_backends

from emulator.model.example import EXAMPLES, TIMEOUT_S

_REGION = "us-east-1"
_AGE_S = 30 * 86_400  # of the mappings, since `audit` is wary of a setting that has just changed


def create_examples() -> None:
    functions, queues = lambda_backends[DEFAULT_ACCOUNT_ID][_REGION], sqs_backends[DEFAULT_ACCOUNT_ID][_REGION]
    role = iam_backends[DEFAULT_ACCOUNT_ID]["aws"].create_role("example", "{}", "/", None, "", [], None)
    for one in EXAMPLES:
        assert one.config.pollers
        code = {"Code": {"ZipFile": ""}, "Runtime": "python3.13", "Handler": "index.handler"}
        functions.create_function(code | {"FunctionName": one.name, "Role": role.arn, "Timeout": TIMEOUT_S})
        mapping = functions.create_event_source_mapping(
            {
                "EventSourceArn": queues.create_queue(one.name).queue_arn,
                "FunctionName": one.name,
                "BatchSize": one.config.batch,
                "ProvisionedPollerConfig": dict(
                    zip(("MinimumPollers", "MaximumPollers"), one.config.pollers, strict=True)
                ),
                "MetricsConfig": {"Metrics": ["EventCount"]},
            }
        )
        # The history's metrics are filed under the example's own UUID.
        functions._event_source_mappings[one.uuid] = functions._event_source_mappings.pop(mapping.uuid)
        mapping.uuid, mapping.last_modified = one.uuid, time.time() - _AGE_S
