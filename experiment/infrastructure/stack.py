"""One CloudFormation stack, and what its intrinsic functions evaluate to before it is deployed."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from experiment.errors import InputError
from experiment.infrastructure.mapping import NO_DEFAULT, Unresolved

_VARIABLE = re.compile(r"\$\{([^!{}][^{}]*)\}")
_EVERYWHERE_ALIKE = [{"Ref": f"AWS::{name}"} for name in ("AccountId", "Partition", "Region")]
# Evaluation has a budget of steps. A step is one resource, one expression, or some characters of text.
_STEPS = 100_000
_STEPS_PER_RESOURCE = 100  # added for each resource that a file declares, so that a large app is not refused
_CHARACTERS_PER_STEP = 20


@dataclass(eq=False)
class SharedByStacks:
    """What the stacks that are read together share."""

    stacks: list["Stack"] = field(default_factory=list)
    unknowns: dict[str, int] = field(default_factory=dict)  # a number for each expression that cannot be resolved
    steps_left: int = _STEPS

    def allow_for(self, template: dict[str, Any]) -> dict[str, Any]:
        self.steps_left += _STEPS_PER_RESOURCE * len(template.get("Resources") or {})
        return template

    def spend(self, steps: int = 1, characters: int = 0) -> None:
        self.steps_left -= steps + characters // _CHARACTERS_PER_STEP
        if self.steps_left < 0:
            raise InputError("its expressions or nested stacks multiply, and take too many steps to work out")


class Resource(NamedTuple):
    stack: "Stack"
    id: str

    @property
    def body(self) -> dict[str, Any]:
        return dict(self.stack.section("Resources")[self.id])

    @property
    def type(self) -> str:
        return str(self.body.get("Type"))

    @property
    def properties(self) -> Any:
        return self.body.get("Properties") or {}

    @property
    def full_id(self) -> str:
        return f"{self.stack.name}/{self.id}".removeprefix("/")

    @property
    def left_out(self) -> bool:
        """Whether its condition is known to be false."""
        with suppress(Unresolved):
            return "Condition" in self.body and not self.stack.holds(self.body["Condition"])
        return False


@dataclass(eq=False)
class Stack:
    name: str  # prefixed with its parents' names; empty for a lone template
    template: dict[str, Any]
    arguments: dict[str, Any]  # for its parameters
    shared: SharedByStacks
    parent: "Stack | None" = None
    deployed_name: str | None = None  # CloudFormation's name for it, which only a cloud assembly gives
    region: str = ""  # the account and Region, which only a cloud assembly gives
    nested: dict[str, "Stack"] = field(default_factory=dict)
    # Each condition's value, or a string that says why it cannot be resolved.
    _conditions: dict[str, bool | str] = field(default_factory=dict)

    def section(self, name: str) -> dict[str, Any]:
        return self.template.get(name) or {}

    def resources(self) -> list[Resource]:
        return [Resource(self, name) for name in self.section("Resources") if not name.startswith("Fn::")]

    def field(self, holder: Any, name: str) -> Any:
        """One property's value, or None. The holder's other properties may stay unresolved."""
        with depending(name):
            return self.value(self.chosen(holder).get(name))

    def chosen(self, holder: Any) -> dict[str, Any]:
        """Resolve a node to an object, leaving the object's values unresolved."""
        return dict(self.outer(holder) or {})

    def outer(self, node: Any) -> Any:
        """Resolve only the outermost level of a node: an object's or a list's items are left as they are."""
        node = self.branch(node)
        return self.value(node) if is_call(node) else node

    def branch(self, node: Any) -> Any:
        """The expression that Fn::If picks."""
        match _call(node):
            case "Fn::If", [condition, then, otherwise]:
                return self.branch(then if self.holds(condition) else otherwise)
        return node

    def holds(self, condition: str) -> bool:
        if condition not in self.section("Conditions"):
            raise Unresolved(f"the condition {condition}, which is not defined")
        if condition not in self._conditions:
            try:
                self._conditions[condition] = _text(self.value(self.section("Conditions")[condition])) == "true"
            except Unresolved as error:
                self._conditions[condition] = str(error)
        if isinstance(known := self._conditions[condition], str):
            raise Unresolved(known)
        return known

    def value(self, node: Any) -> Any:
        """Resolve a node in full. None stands for AWS::NoValue, and `Unresolved` names what could not be resolved."""
        self.shared.spend(characters=len(node) if isinstance(node, str) else 0)
        match _call(node):
            case None if isinstance(node, dict):
                return {key: self.value(item) for key, item in node.items()}
            case None if isinstance(node, list):
                return [self.value(item) for item in node]
            case None:
                return _static(node)
            case "Ref", name:
                return self._parameter(self.value(name))
            case "Condition", name:
                return self.holds(name)
            case "Fn::If", [condition, then, otherwise]:
                return self.value(then if self.holds(condition) else otherwise)
            case "Fn::Equals", [one, other]:
                return _text(self._unprinted(one)) == _text(self._unprinted(other))
            case "Fn::Not", [condition]:
                return not self.value(condition)
            case ("Fn::And" | "Fn::Or") as name, conditions:
                return self._settled(conditions, by=name == "Fn::Or")
            case "Fn::FindInMap", [name, top, second, *default]:
                return self._found([_text(self.value(key)) for key in (name, top, second)], default)
            case "Fn::Select", [index, items]:
                return self.value(items)[int(self.value(index))]
            case "Fn::Split", [mark, text]:
                return _text(self.value(text)).split(mark)
            case "Fn::Join", [mark, items]:
                return _static(self._joined(mark, [_text(item) for item in self.value(items) if item is not None]))
            case "Fn::Sub", argument:
                text, variables = _substitutions(argument)
                return _static(_VARIABLE.sub(lambda match: _text(self.value(variables[match[1]])), text))
        if source := self._output(node):
            return source[0].value(source[1])
        raise Unresolved("{} of {!s:.80}, which is known only at deployment".format(*_call(node) or ()))

    def spelled(self, node: Any, secret_too: bool = True) -> str:
        """A name or an ARN, with `${n}` for each part that is unknown, so that two spellings can be compared.

        With `secret_too` it may hold a NoEcho parameter's value, and is not for printing.
        """
        self.shared.spend()
        with suppress(Unresolved):
            node = self.branch(node)
            if source := self._output(node):
                return source[0].spelled(source[1], secret_too)
            match _call(node):
                case "Ref", str(name) if (
                    secret_too and self.parent and name in self.arguments and not self._is_stored(name)
                ):
                    return self.parent.spelled(self.arguments[name])
                case "Fn::Join", [mark, list(items)]:
                    return self._joined(mark, [self.spelled(item, secret_too) for item in items])
                case "Fn::Sub", argument:
                    text, variables = _substitutions(argument)
                    return _VARIABLE.sub(lambda match: self.spelled(variables[match[1]], secret_too), text)
            value = self._unprinted(node) if secret_too else self.value(node)
            return "" if value is None else _text(value)
        key = f"{'' if node in _EVERYWHERE_ALIKE else self.name} {node}"
        self.shared.spend(characters=len(key))
        return f"${{{self.shared.unknowns.setdefault(key, len(self.shared.unknowns))}}}"

    def resources_in(self, node: Any) -> Iterator[Resource | None]:
        """The resources that an expression refers to, through parameters, outputs and exports.

        None stands for a branch of Fn::If that may be taken and refers to no resource.
        """
        self.shared.spend()
        if source := self._output(node):
            yield from source[0].resources_in(source[1])
            return
        match _call(node):
            case None if isinstance(node, list):
                for item in node:
                    yield from self.resources_in(item)
            case "Ref", str(name) if self.parent and name in self.arguments:
                yield from self.parent.resources_in(self.arguments[name])
            case (("Ref" | "Fn::GetAtt"), str(name) | [str(name), _]):
                if (name := name.partition(".")[0]) in self.section("Resources"):
                    yield Resource(self, name)
            case "Fn::If", [condition, then, otherwise]:
                try:
                    branches = [then if self.holds(condition) else otherwise]
                except Unresolved:
                    branches = [then, otherwise]
                for branch in branches:
                    yield from list(self.resources_in(branch)) or [None] * (len(branches) - 1)
            case "Fn::Sub", argument:
                yield from self.resources_in(list(_substitutions(argument)[1].values()))
            case _, arguments:
                yield from self.resources_in(arguments)

    def _settled(self, conditions: list[Any], by: bool) -> bool:
        """Fn::Or is settled by one true condition, and Fn::And by one false, whatever the others are."""
        unresolved = None
        for condition in conditions:
            try:
                if (_text(self.value(condition)) == "true") == by:
                    return by
            except Unresolved as error:
                unresolved = unresolved or error
        if unresolved:
            raise unresolved
        return not by

    def _joined(self, mark: str, items: list[str]) -> str:
        self.shared.spend(characters=(len(mark) + 1) * len(items) + sum(map(len, items)))
        return mark.join(items)

    def _unprinted(self, node: Any) -> Any:
        """A value that is only compared, and so may be a NoEcho parameter's."""
        match _call(node):
            case "Ref", str(name):
                return self._parameter(name, secret_too=True)
        return self.value(node)

    def _is_stored(self, name: str) -> bool:
        return str(self.section("Parameters").get(name, {}).get("Type")).startswith("AWS::SSM::Parameter::Value")

    def _parameter(self, name: str, secret_too: bool = False) -> Any:
        if name == "AWS::NoValue":
            return None
        parameter = self.section("Parameters").get(name)
        if parameter is None:
            raise Unresolved(f"{name}, which is known only at deployment")
        if _text(parameter.get("NoEcho")).lower() == "true" and not secret_too:
            raise Unresolved(f"the parameter {name}, which is NoEcho, and the answer would show its value")
        source, advice = (self.parent, "") if self.parent else (self, f"; give --parameter {name}=VALUE")
        value = (source._unprinted if secret_too else source.value)(self.arguments.get(name))
        if self._is_stored(name) and (self.parent or value is None):
            raise Unresolved(f"the parameter {name}, which is read from Parameter Store{advice}")
        if value is None and (value := parameter.get("Default")) is None:
            raise Unresolved(f"the parameter {name}, {NO_DEFAULT}{advice}")
        self.shared.spend(characters=len(text := _text(value)))
        _static(text)
        return [item.strip() for item in text.split(",")] if "List" in str(parameter.get("Type")) else value

    def _found(self, keys: list[str], default: list[Any]) -> Any:
        found = self.section("Mappings")
        for key in keys:
            self.shared.spend(characters=len(found))
            entries = {_text(known): item for known, item in found.items()}
            if key not in entries:
                if default and "Fn::Transform" not in entries:
                    return self.value(default[0]["DefaultValue"])
                raise Unresolved(f"the entry {'.'.join(keys)}, which Mappings lacks")
            found = entries[key]
        return self.value(found)

    def _output(self, node: Any) -> "tuple[Stack, Any] | None":
        """The stack and the expression behind another stack's output, if that stack was read too."""
        outputs = []
        match _call(node):
            case "Fn::GetAtt", str(path) | ([str(), str()] as path):
                name, _, output = (path if isinstance(path, str) else ".".join(path)).partition(".Outputs.")
                if name in self.nested:
                    outputs = [(self.nested[name], self.nested[name].section("Outputs")[output])]
            case "Fn::ImportValue", name:
                every = [
                    (stack, output) for stack in self.shared.stacks for output in stack.section("Outputs").values()
                ]
                self.shared.spend(characters=len(every))
                outputs = [(stack, output) for stack, output in every if output.get("Export") == {"Name": name}]
            case "Fn::GetStackOutput", {"StackName": stack_name, "OutputName": output}:
                wanted = self.spelled(stack_name)
                stacks = [stack for stack in self.shared.stacks if stack.deployed_name == wanted]
                found = [(stack, stack.section("Outputs").get(self.spelled(output))) for stack in stacks]
                outputs = [(stack, output) for stack, output in found if output]
        return (outputs[0][0], outputs[0][1]["Value"]) if len(outputs) == 1 else None


@contextmanager
def depending(name: str) -> Iterator[None]:
    try:
        yield
    except Unresolved as error:
        raise Unresolved(f"{name} depends on {error}") from error


def is_call(node: Any) -> bool:
    return _call(node) is not None


def _call(node: Any) -> tuple[str, Any] | None:
    if not isinstance(node, dict):
        return None
    return next(((key, node[key]) for key in node if key in ("Ref", "Condition") or str(key).startswith("Fn::")), None)


def _text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _static(value: Any) -> Any:
    if isinstance(value, str) and "{{resolve:" in value:
        raise Unresolved("a dynamic reference, which is looked up at deployment")
    return value


def _substitutions(argument: Any) -> tuple[str, dict[str, Any]]:
    """Fn::Sub's text, and the expression for each variable in it."""
    text, given = (argument, {}) if isinstance(argument, str) else argument
    return text, {
        name: given.get(name, {"Fn::GetAtt" if "." in name else "Ref": name}) for name in _VARIABLE.findall(text)
    }
