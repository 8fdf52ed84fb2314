"""The mappings of a CloudFormation or SAM template, or of a CDK cloud assembly, with their nested stacks."""

import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, NoReturn

from experiment.errors import InputError, suggest
from experiment.infrastructure.consumer import FUNCTION, found, names, reads_sqs, reservation, reserved
from experiment.infrastructure.documents import read_document
from experiment.infrastructure.mapping import FunctionResource, MappingResource, Part, Skipped, Unresolved
from experiment.infrastructure.sam import expanded
from experiment.infrastructure.stack import Resource, SharedByStacks, Stack

_NESTED = {"AWS::CloudFormation::Stack": "TemplateURL", "AWS::Serverless::Application": "Location"}
_MAPPING = "AWS::Lambda::EventSourceMapping"
_STEPS_PER_STACK = 50  # the cost of finding and opening a nested stack, in the steps that `SharedByStacks` counts

# A top-level stack: its name in our answers, its name in CloudFormation, its account and Region, and its template.
_Root = tuple[str, str | None, str, Path]


def template_mappings(path: Path, template: dict[str, Any], parameters: dict[str, str], spare: bool) -> list[Part]:
    return _mappings(
        [("", None, "", path)], parameters, spare, lambda file: template if file == path else read_document(file)
    )


def assembly_mappings(folder: Path, parameters: dict[str, str], spare: bool) -> list[Part]:
    """Read only the stacks that the manifest lists, since the folder keeps the templates of removed stacks."""
    return _mappings(list(_listed_stacks(folder, set())), parameters, spare, read_document)


def _listed_stacks(folder: Path, seen: set[Path]) -> Iterator[_Root]:
    seen.add(folder.resolve())
    for name, artifact in read_document(folder / "manifest.json").get("artifacts", {}).items():
        properties = artifact.get("properties", {})
        if artifact["type"] == "aws:cloudformation:stack":
            template = folder / properties["templateFile"]
            region = str(artifact.get("environment", "")).removeprefix("aws://")
            yield artifact.get("displayName", name), properties.get("stackName", name), region, template
        elif artifact["type"] == "cdk:cloud-assembly":  # a Stage
            stage = folder / properties["directoryName"]
            if stage.resolve() not in seen:
                yield from _listed_stacks(stage, seen)


def _mappings(
    roots: list[_Root], parameters: dict[str, str], spare: bool, read: Callable[[Path], dict[str, Any]]
) -> list[Part]:
    shared = SharedByStacks()
    load = cache(lambda path: shared.allow_for(expanded(read(path))))
    known = [name for *_, path in roots for name in load(path).get("Parameters") or {}]
    for name in () if spare else parameters.keys() - known:
        raise InputError(f"--parameter: there is no parameter {name[:80]!r}{suggest(name, known) if known else ''}")
    for name, deployed_name, region, path in roots:
        _add(Stack(name, load(path), parameters, shared, deployed_name=deployed_name, region=region), path.parent, load)
    return [part for stack in shared.stacks for part in _parts_of(stack)]


def _add(stack: Stack, folder: Path, load: Callable[[Path], dict[str, Any]]) -> None:
    stack.shared.stacks.append(stack)
    stack.shared.spend(_STEPS_PER_STACK + len(stack.section("Resources")))
    for resource in stack.resources():
        if resource.type in _NESTED and not resource.left_out and (path := _nested_template(resource, folder, load)):
            arguments = resource.properties.get("Parameters") or {}
            nested = Stack(resource.full_id, load(path), arguments, stack.shared, parent=stack, region=stack.region)
            stack.nested[resource.id] = nested
            _add(nested, path.parent, load)


def _nested_template(resource: Resource, folder: Path, load: Callable[[Path], dict[str, Any]]) -> Path | None:
    """A nested stack's local template: a path, as before `aws cloudformation package`, or a CDK asset found by hash."""
    location = resource.properties.get(_NESTED[resource.type])
    if isinstance(location, str) and "://" not in location:
        return folder / location
    for digest in re.findall(r"[0-9a-f]{64}", str(location)):
        for assets in folder.glob("*.assets.json"):
            if asset := load(assets).get("files", {}).get(digest):
                return folder / str(asset["source"]["path"])
    return None


def _parts_of(stack: Stack) -> Iterator[Part]:
    for name, body in stack.section("Resources").items():
        if name.startswith("Fn::ForEach"):
            stack.shared.spend(characters=len(text := str(body)))
            if re.search("EventSourceMapping|'SQS'|SqsSubscription", text):
                yield MappingResource(Resource(stack, name).full_id, _made_later, _made_later)
        elif name.startswith("Fn::"):
            yield Skipped(Resource(stack, name).full_id, "CloudFormation makes these resources at deployment")
    for resource in stack.resources():
        if resource.type == FUNCTION and not resource.left_out:
            yield FunctionResource(resource.full_id, stack.region, partial(reserved, resource))
        unread = resource.type in _NESTED and resource.id not in stack.nested
        if not unread and not (resource.type == _MAPPING and reads_sqs(resource)):
            continue
        name, path = resource.full_id, (resource.body.get("Metadata") or {}).get("aws:cdk:path", "")
        if resource.left_out:
            reason = f"it is not deployed, because the condition {resource.body['Condition']} is false"
            yield Skipped(name, f"{reason}; --parameter gives a parameter another value", False, path)
        elif unread:
            yield Skipped(name, "this nested stack's template is not a local file", True, path)
        else:
            yield MappingResource(
                name, partial(found, resource), partial(reservation, resource), path, partial(names, resource)
            )


def _made_later() -> NoReturn:
    raise Unresolved("CloudFormation makes these resources at deployment; check the processed template")
