"""The user's own function, and the relay that takes the test function's place to invoke it."""

import re
from typing import Annotated, Any, NamedTuple

from pydantic import PlainValidator

from experiment import limits
from experiment.errors import InputError
from experiment.plan.fields import Count, Keys, WholeSeconds

TAG_KEY, TAG_VALUE = "pollerbench:target", "true"  # the owner sets this tag to allow pollerbench to invoke a function

RELAY_MEMORY_MB = 512  # Lambda gives CPU in step with memory, and the relay's time counts against the function
RELAY_MARGIN_S = 15  # the relay's timeout exceeds the function's by this, as the function's cold start may add 10 s

_NAME = re.compile(
    r"(?:(?:arn:aws[a-z-]*:lambda:(?P<region>[a-z0-9-]+):)?(?P<account>\d{12}):function:)?"
    r"(?P<name>[\w-]{1,64})(?::(?P<qualifier>\$LATEST(?:\.PUBLISHED)?|[\w-]{1,128}))?",
    re.ASCII,
)


class FunctionName(NamedTuple):
    region: str | None
    account: str | None
    name: str
    qualifier: str | None  # an alias or a version

    @classmethod
    def parse(cls, text: str) -> "FunctionName":
        if match := _NAME.fullmatch(text):
            return cls(**match.groupdict())
        raise InputError(f'{text[:100]!r} is not the name or ARN of a function: write it like "orders:staging"')

    @property
    def qualified(self) -> str:
        return f"{self.name}:{self.qualifier}" if self.qualifier else self.name


def _checked(value: Any) -> str:
    text = value.strip() if isinstance(value, str) else f"<{value}>"
    FunctionName.parse(text)
    return text


FunctionText = Annotated[str, PlainValidator(_checked)]


class OwnFunction(Keys):
    """The user's own function, as preflight found it in the account."""

    timeout: WholeSeconds
    memory: Count  # megabytes
    x86: bool = False
    reserved_concurrency: Count | None = None

    @property
    def billed_memory(self) -> float:
        """The megabytes of one Arm function that would cost as much as this one and its relay."""
        dearer = limits.X86_PRICES.lambda_gb_second / limits.Prices().lambda_gb_second if self.x86 else 1
        return RELAY_MEMORY_MB + self.memory * float(dearer)
