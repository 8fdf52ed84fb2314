"""A bound on message age, from `SentTimestamp` to the end of processing."""

import re
from dataclasses import dataclass, replace

from experiment.errors import InputError
from experiment.plan.units import format_duration, parse_decimal, parse_duration

DEFAULT_WINDOW_S = 3600


@dataclass(frozen=True)
class Slo:
    percentile: float  # 100 is the maximum
    seconds: float
    window: int = DEFAULT_WINDOW_S  # the bound must hold for the messages sent in any span of this many seconds
    # Messages a second before and after the judged traffic. A window may include them, and they count as on time.
    before: float = 0
    after: float = 0

    @classmethod
    def parse(cls, text: str) -> "Slo":
        bound, over, span = text.strip().lower().partition("over")
        match = re.fullmatch(r"(max|p\s?\d{1,3}(?:[.,]\d{1,6})?)\s*(?:<=|<|≤)(.+)", bound)
        if match:
            percentile = 100.0 if match[1] == "max" else parse_decimal(match[1][1:].replace(",", "."))
            seconds, window = parse_duration(match[2]), parse_duration(span) if over else float(DEFAULT_WINDOW_S)
            if window < 1 or not window.is_integer():
                raise InputError(f'{text[:40]!r}: the window must be whole seconds, at least one, like "over 5m"')
            if 0 < percentile <= 100 and seconds > 0:
                return cls(percentile, seconds, int(window))
        raise InputError(f'{text[:40]!r} is not an SLO: write it like "p99 < 10s", "p99.9 < 1m over 5m" or "max < 30s"')

    def amid(self, baseline: float) -> "Slo":
        return replace(self, before=baseline, after=baseline)

    @property
    def late_share(self) -> float:
        """The share of a window's messages that may be older than the bound."""
        return 1 - self.percentile / 100

    @property
    def statistic(self) -> str:
        return "max" if self.percentile == 100 else f"p{self.percentile:.9g}"

    def __str__(self) -> str:
        over = "" if self.window == DEFAULT_WINDOW_S else f" over {format_duration(self.window)}"
        return f"{self.statistic} < {format_duration(self.seconds)}{over}"
