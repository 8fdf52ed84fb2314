"""A JSON or YAML file, with CloudFormation's short tags spelled out."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from experiment.errors import InputError
from experiment.plan.units import MB, format_size

MAX_BYTES = 100 * MB
MAX_YAML_BYTES = 2 * MB  # twice what CloudFormation takes

MAX_YAML_DEPTH = 200

FORMATS = (
    "give a CloudFormation template, a SAM template, a cdk.out folder, or the output of `terraform show -json` or of"
    " `aws lambda get-event-source-mapping`"
)


def read_document(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: larger than the limit of {format_size(MAX_BYTES)}")
    try:
        document = json.loads(content)
    except ValueError as error:
        if path.suffix.lower() == ".json" or len(content) > MAX_YAML_BYTES:
            raise InputError(f"{path}: not JSON that can be read ({error}); {FORMATS}") from error
        document = _yaml(path, content)
    if not isinstance(document, dict):
        raise InputError(f"{path}: {FORMATS}")
    return document


def _yaml(path: Path, content: bytes) -> Any:
    import yaml

    class Loader(yaml.CSafeLoader):  # type: ignore[misc]
        pass

    def intrinsic(loader: Loader, name: str, node: yaml.Node) -> dict[str, Any]:
        key = name if name in ("Ref", "Condition") else f"Fn::{name}"
        if isinstance(node, yaml.SequenceNode):
            return {key: loader.construct_sequence(node, deep=True)}
        return {key: loader.construct_mapping(node, deep=True) if isinstance(node, yaml.MappingNode) else node.value}

    Loader.add_multi_constructor("!", intrinsic)
    try:
        _refuse_endless(path, yaml.parse(content, Loader))
        return yaml.load(content, Loader)
    except InputError:
        raise
    except (yaml.YAMLError, ValueError) as error:
        reason = " ".join(str(error).replace('in "<byte string>", ', "at ").split())
        raise InputError(f"{path}: neither JSON nor YAML that can be read ({reason[:200]}); {FORMATS}") from error


def _refuse_endless(path: Path, events: Iterable[Any]) -> None:
    """Refuse YAML too large or deep to load: nested aliases can expand to gigabytes, and the C stack is small."""
    import yaml

    size = 0
    sizes: dict[str, int] = {}  # by anchor
    opened: list[tuple[str, int]] = []
    for event in events:
        if isinstance(event, yaml.AliasEvent):
            size += sizes.get(event.anchor, 0)
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = len(event.value) + 1
            size += sizes[event.anchor]
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, size))
            size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = size - start
        if size > MAX_YAML_BYTES:
            raise InputError(f"{path}: with its aliases written out, it is larger than {format_size(MAX_YAML_BYTES)}")
        if len(opened) > MAX_YAML_DEPTH:
            raise InputError(f"{path}: it is nested more than {MAX_YAML_DEPTH} levels deep")
