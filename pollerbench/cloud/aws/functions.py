"""Read a function's configuration, and look up the user's own. Every call here only reads."""

import json
import shlex
from typing import Any

from experiment import limits
from experiment.errors import InputError
from experiment.plan.mapping import Reply
from experiment.plan.own_function import TAG_KEY, TAG_VALUE, FunctionName, OwnFunction
from pollerbench.cloud.aws.account import Account, explained

_CAPACITY_PROVIDER = "CapacityProviderConfig"


def read_function(account: Account, name: str) -> Reply:
    """GetFunctionConfiguration, including CapacityProviderConfig, which the pinned botocore is too old to know."""
    events = account.lambda_.meta.events
    events.register("before-parse.lambda.GetFunctionConfiguration", _keep_capacity_provider, unique_id=__name__)
    return account.lambda_.get_function_configuration(FunctionName=name)


def on_managed_instances(function: Reply) -> bool:
    """Whether the function runs on Lambda Managed Instances, which scale and bill by the instance."""
    return bool(function.get(_CAPACITY_PROVIDER))


def _keep_capacity_provider(response_dict: Reply, customized_response_dict: dict[str, Any], **_: object) -> None:
    if _CAPACITY_PROVIDER.encode() in response_dict["body"] and response_dict["status_code"] == 200:
        customized_response_dict[_CAPACITY_PROVIDER] = json.loads(response_dict["body"]).get(_CAPACITY_PROVIDER)


@explained(before_deploying=True)
def find_function(account: Account, function: FunctionName) -> OwnFunction:
    """Look up the user's own function, and refuse it if the relay is not allowed to invoke it or could not."""
    client, here = account.lambda_, f"account {account.id} in {account.region}"
    if (function.account or account.id, function.region or account.region) != (account.id, account.region):
        raise InputError(
            f"function: {function.qualified} is not in {here}, where the trial would run: choose its account and"
            " Region with --profile and --region. Nothing was deployed."
        )
    # Tags and reserved concurrency are the function's own: an alias or a version has neither.
    arn = f"arn:{client.meta.partition}:lambda:{account.region}:{account.id}:function:{function.name}"
    try:
        if client.list_tags(Resource=arn).get("Tags", {}).get(TAG_KEY) != TAG_VALUE:
            tag = ["aws", "lambda", "tag-resource", "--region", account.region, "--resource", arn]
            raise InputError(
                f"function: {function.name} lacks the tag {TAG_KEY} = {TAG_VALUE}, so nothing was deployed or sent. A"
                " trial invokes it for every message, with all of its side effects. If that is safe, allow it with:"
                f" {shlex.join([*tag, '--tags', f'{TAG_KEY}={TAG_VALUE}'])}"
            )
        found = read_function(account, function.qualified)
        reserved = client.get_function_concurrency(FunctionName=function.name).get("ReservedConcurrentExecutions")
    except client.exceptions.ResourceNotFoundException:
        raise InputError(
            f"function: there is no {function.qualified} in {here}: check its name, --profile and --region. Nothing"
            " was deployed."
        ) from None
    if on_managed_instances(found):
        raise InputError(
            f"function: {function.qualified} runs on Lambda Managed Instances, which scale and bill by the instance, so"
            " a trial could bound neither its cost nor its share of the account. Leave out `function`, and give its"
            " `duration` instead. Nothing was deployed."
        )
    if found["Timeout"] > limits.MAX_TIMEOUT_S:
        raise InputError(
            f"function: {function.qualified} has a timeout of {found['Timeout']:,} s, but the relay that invokes it can"
            f" wait only {limits.MAX_TIMEOUT_S} s, so name a version with a timeout of at most that. Nothing was"
            " deployed."
        )
    state = found.get("State", "Active")
    if reserved == 0 or state != "Active":
        cause = "its reserved concurrency is 0" if reserved == 0 else f"it is {state}, not Active"
        raise InputError(f"function: {function.qualified} cannot be invoked now: {cause}. Nothing was deployed.")
    return OwnFunction.model_validate(
        {
            "timeout": f"{found['Timeout']}s",
            "memory": found["MemorySize"],
            "x86": "arm64" not in found.get("Architectures", []),
            "reserved_concurrency": reserved,
        }
    )
