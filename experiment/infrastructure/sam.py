"""A SAM template's functions, as AWS's own translator expands them.

The translator is given only what bears on a consumer. The rest would need packaged code, parameters' values or, for an
application from the Serverless Application Repository, a call to AWS.
"""

from copy import deepcopy
from types import SimpleNamespace
from typing import Any

from experiment.errors import InputError

_FUNCTION = "AWS::Serverless::Function"
_ATTRIBUTES = ("Type", "Condition", "Metadata", "IgnoreGlobals")
_PROPERTIES = ("FunctionName", "Timeout", "MemorySize", "ReservedConcurrentExecutions", "CapacityProviderConfig")
_EVENTS = ("SQS", "SNS")  # those that can make a mapping on a queue
_STAND_INS = {"InlineCode": "-", "Handler": "-", "Runtime": "-", "Role": "-"}
# Without a session, the translator would look for the user's. The Region only picks a partition.
_SESSION = SimpleNamespace(region_name="us-east-1")
_MAX_FUNCTIONS = 500  # CloudFormation's limit on a template's resources


def expanded(template: dict[str, Any]) -> dict[str, Any]:
    """The template with its SAM functions expanded. A template that has none is returned as it is."""
    resources = template.get("Resources") or {}
    if not (functions := _of_type(resources, _FUNCTION)):
        return template
    if len(functions) > _MAX_FUNCTIONS:
        raise InputError(f"it has more than the {_MAX_FUNCTIONS} resources that CloudFormation takes")
    every_global = template.get("Globals") or {}
    shared = every_global.get("Function") or {}
    given = {name: _function(body) for name, body in functions.items()} | _of_type(resources, "AWS::SNS::Topic")
    made = _translated({"Globals": {"Function": _properties(shared)}, "Resources": given})
    for name, body in functions.items():  # keep each macro call, so that what it may change stays unknown
        properties = body.get("Properties") or {}
        made[name]["Properties"] |= _macros(every_global) | _macros(shared) | _macros(properties)
        events = properties.get("Events") or {}
        for holder in (properties, events, *(event for event in events.values() if isinstance(event, dict))):
            made |= {f"{macro} in {name}": call for macro, call in _macros(holder).items()}
    return template | {"Resources": resources | made}


def _translated(template: dict[str, Any]) -> dict[str, Any]:
    from samtranslator.model.exceptions import InvalidDocumentException
    from samtranslator.parser.parser import Parser
    from samtranslator.translator.translator import Translator

    translator = Translator({}, Parser(), boto_session=_SESSION)
    try:
        return dict(translator.translate(deepcopy(template), {}, passthrough_metadata=True)["Resources"])
    except InvalidDocumentException as error:
        raise InputError(f"SAM would not deploy it: {error.causes[0].message:.400}") from error
    finally:
        translator.metrics.publish()  # this publishes nothing, but stops the translator from logging a warning


def _of_type(resources: dict[str, Any], kind: str) -> dict[str, Any]:
    return {name: body for name, body in resources.items() if isinstance(body, dict) and body.get("Type") == kind}


def _function(body: dict[str, Any]) -> dict[str, Any]:
    properties = body.get("Properties") or {}
    events = {name: event for kind in _EVENTS for name, event in _of_type(properties.get("Events") or {}, kind).items()}
    function = {key: body[key] for key in _ATTRIBUTES if key in body}
    if isinstance(ignored := body.get("IgnoreGlobals"), list):
        function["IgnoreGlobals"] = [name for name in ignored if name in _PROPERTIES]
    return function | {"Properties": _properties(properties) | _STAND_INS | {"Events": events}}


def _properties(written: dict[str, Any]) -> dict[str, Any]:
    kept = {name: written[name] for name in _PROPERTIES if name in written}
    if isinstance(alias := written.get("AutoPublishAlias"), str):  # other resources may name the alias that it makes
        kept["AutoPublishAlias"] = alias
    return kept


def _macros(holder: dict[str, Any]) -> dict[str, Any]:
    return {key: call for key, call in holder.items() if str(key).startswith("Fn::")}
