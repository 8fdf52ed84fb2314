"""Whether a function or a queue that exists in AWS is the one that some infrastructure code declares."""

import glob
import re
from fnmatch import fnmatchcase
from typing import NamedTuple

_UNKNOWN = re.compile(r"\$\{\d+\}")
# CloudFormation calls a resource with no name STACK-LOGICALID-RANDOM, and cuts the first two parts short to fit.
_GENERATED = re.compile(r"(?P<stack>.+)-(?P<id>[A-Za-z0-9]+)-[A-Za-z0-9]{12,13}(\.fifo)?")
_MAY_BE_CUT = 63  # characters; a function's name may have 64, and a queue's 80


class SpelledName(NamedTuple):
    text: str  # with `${n}` for each part that is known only at deployment; empty if all of it is

    def likeness(self, name: str) -> int | None:
        """How many characters are known to match `name`, or None if the resource cannot have that name."""
        parts = _UNKNOWN.split(self.text)
        return len("".join(parts)) if fnmatchcase(name, "*".join(map(glob.escape, parts)) or "*") else None


class GeneratedName(NamedTuple):
    logical_id: str
    stack: str  # how its stack's name starts; empty if that is not known
    nested: bool  # a nested stack's name is generated too, so it continues past `stack`

    def likeness(self, name: str) -> int | None:
        if not (parts := _GENERATED.fullmatch(name)):
            return None
        is_cut, stack = len(name) >= _MAY_BE_CUT, parts["stack"]
        same_id = self.logical_id.startswith(parts["id"]) if is_cut else self.logical_id == parts["id"]
        same_stack = (
            self.stack in ("", stack)
            or (is_cut and self.stack.startswith(stack))
            or (self.nested and stack.startswith(self.stack))
        )
        return len(parts["id"]) if same_id and same_stack else None


DeclaredName = SpelledName | GeneratedName


class Names(NamedTuple):
    """The names that a mapping's function and queue may have in AWS."""

    functions: list[DeclaredName]
    queues: list[DeclaredName]

    def likeness(self, function: str | None, queue: str | None) -> int:
        """How well the names match: 0 if the function or the queue cannot have its name, or if nothing is known."""
        total = 0
        for declared, name in ((self.functions, function), (self.queues, queue)):
            if name and declared:
                if not (fits := [fit for one in declared if (fit := one.likeness(name.strip())) is not None]):
                    return 0
                total += max(fits)
        return total
