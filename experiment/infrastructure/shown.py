"""The resources in what `terraform show -json` prints: their values, and which refers to which."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from experiment.infrastructure.mapping import Unresolved

TerraformResource = dict[str, Any]
# A resource in the configuration: the names of its modules, and its address in the innermost one, without any index.
_Place = tuple[tuple[str, ...], str]

_INDEX = re.compile(r'\[(\d+|"(?:[^"\\]|\\.)*")\]')


class Shown:
    def __init__(self, document: dict[str, Any]) -> None:
        values = document.get("planned_values") or document.get("values") or {}
        changes = (change for change in document.get("resource_changes", []) if "deposed" not in change)
        self._changes = {change["address"]: change["change"] for change in changes}
        self._configuration = document.get("configuration", {}).get("root_module", {})
        self._instances: dict[_Place, list[tuple[str, TerraformResource]]] = defaultdict(list)
        self._by_type: dict[str, list[TerraformResource]] = defaultdict(list)
        self._by_value: dict[tuple[str, str], dict[str, list[TerraformResource]]] = {}
        self._named: dict[tuple[str, str, str], list[TerraformResource]] = {}
        for resource in _managed(values.get("root_module", {})):
            self._by_type[resource["type"]].append(resource)
            self._instances[_place(resource)].append((_module_instance(resource), resource))

    def of_type(self, kind: str) -> list[TerraformResource]:
        return self._by_type[kind]

    def by_value(self, kind: str, attribute: str) -> dict[str, list[TerraformResource]]:
        """The resources of that type, by the attribute's value. Those whose value is not known yet are under `""`."""
        if (kind, attribute) not in self._by_value:
            index = self._by_value[kind, attribute] = {}
            for resource in self.of_type(kind):
                index.setdefault(resource["values"].get(attribute) or "", []).append(resource)
        return self._by_value[kind, attribute]

    def value(self, resource: TerraformResource, *path: str | int, advice: str = "") -> Any:
        """An attribute's value. One that the code leaves for AWS to fill in is "unknown" in a plan, and None here."""
        name = ".".join(part for part in path if isinstance(part, str))
        change = self._changes.get(resource["address"], {})
        if _marked(change.get("after_unknown"), path):
            block = _at(self._source(resource), ["expressions", *path[:-1]])  # a dynamic block is not listed
            if not isinstance(block, dict) or path[-1] in block:
                raise Unresolved(f"{name} is known only after apply{advice}")
            return None
        value = _at(resource["values"], path)
        if value is not None and any(
            _marked(marks, path) for marks in (resource.get("sensitive_values"), change.get("after_sensitive"))
        ):
            raise Unresolved(f"{name} is sensitive, and is not read unless it is wrapped in nonsensitive()")
        return value

    def has_block(self, resource: TerraformResource, name: str) -> bool:
        if _at(self._changes, [resource["address"], "after_unknown", name]) is True:
            raise Unresolved(f"{name} is known only after apply")
        return bool(resource["values"].get(name))

    def named_by(self, resource: TerraformResource, attribute: str, kind: str) -> list[TerraformResource]:
        """The instances of that type that the attribute's expression may refer to."""
        if (key := (resource["address"], attribute, kind)) not in self._named:
            self._named[key] = self._referred(resource, attribute, kind)
        return self._named[key]

    def _referred(self, resource: TerraformResource, attribute: str, kind: str) -> list[TerraformResource]:
        source = self._source(resource)
        references = _at(source, ["expressions", attribute, "references"]) or []
        paired = "each.key" in references or "count.index" in references  # as in aws_sqs_queue.these[each.key]
        each = _at(source, ["for_each_expression", "references"]) or []
        if "each.value" in references and any(name.startswith(f"{kind}.") for name in each):
            references, paired = [*references, *each], True
        places = dict.fromkeys(self._places(_place(resource)[0], references, set()))
        found = [pair for place in places if place[1].startswith(f"{kind}.") for pair in self._instances[place]]
        # In a module that is called many times, each instance refers to its own resources.
        module = _module_instance(resource)
        if not (own := [other for its_module, other in found if its_module == module]):
            return [other for _, other in found]
        if spelled := [other for other in own if "index" in other and other["address"][len(module) :] in references]:
            return spelled
        if paired:
            return [other for other in own if other.get("index") == resource.get("index")] or own
        return own

    def _module(self, modules: Sequence[str]) -> Any:
        return _at(self._configuration, [part for name in modules for part in ("module_calls", name, "module")]) or {}

    def _source(self, resource: TerraformResource) -> Any:
        modules, address = _place(resource)
        listed = self._module(modules).get("resources", [])
        return next(({"expressions": {}} | item for item in listed if item["address"] == address), None)

    def _places(self, modules: tuple[str, ...], references: list[str] | None, seen: set[_Place]) -> Iterator[_Place]:
        """The resources referred to, directly or through variables and module outputs. A plan does not show locals."""
        for reference in references or []:
            if (modules, reference) in seen:
                continue
            seen.add((modules, reference))
            match _INDEX.sub("", reference).split("."):
                case ["var", name, *_] if modules:
                    call = _at(self._module(modules[:-1]), ["module_calls", modules[-1], "expressions", name])
                    yield from self._places(modules[:-1], _at(call, ["references"]), seen)
                case ["module", name, output, *_]:
                    inner = (*modules, name)
                    given = _at(self._module(inner), ["outputs", output, "expression", "references"])
                    yield from self._places(inner, given, seen)
                case [kind, name, *_]:
                    yield modules, f"{kind}.{name}"


def _managed(module: dict[str, Any]) -> Iterator[TerraformResource]:
    for resource in module.get("resources", []):
        if resource.get("mode") != "data" and "deposed_key" not in resource:
            yield {"values": {}} | resource
    for child in module.get("child_modules", []):
        yield from _managed(child)


def _place(resource: TerraformResource) -> _Place:
    parts = _INDEX.sub("", resource["address"]).split(".")
    return tuple(parts[1:-2:2]), ".".join(parts[-2:])


def _module_instance(resource: TerraformResource) -> str:
    return str(resource["address"]).rpartition(f"{resource['type']}.")[0]


def _marked(marks: Any, path: Sequence[str | int]) -> bool:
    """Whether a tree such as `after_unknown` marks the value at `path`, anything that contains it, or an item of it."""
    own = _at(marks, path)
    return any(_at(marks, path[:end]) is True for end in range(len(path) + 1)) or (
        isinstance(own, list) and True in own
    )


def _at(node: Any, path: Any) -> Any:
    for part in path:
        try:
            node = node[part]
        except (LookupError, TypeError):
            return None
    return node
