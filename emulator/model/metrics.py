"""CloudWatch's one-minute statistics."""

from dataclasses import dataclass
from typing import NamedTuple


class MetricSource(NamedTuple):
    """What a metric is about: a namespace and one dimension, or none for the whole Region."""

    namespace: str
    dimension: str = ""
    value: str = ""


@dataclass(slots=True)
class Point:
    count: int
    sum: float
    minimum: float
    maximum: float


MetricValue = tuple[MetricSource, str, float, Point]  # the source, the metric's name, the minute and its statistics


class Meter:
    """The metrics of one source, by name and by the epoch second at which their minute starts."""

    def __init__(self) -> None:
        self.points: dict[tuple[str, float], Point] = {}
        self._minute = self._minute_end = 0.0
        self._open: dict[str, Point] = {}  # the points of the minute last written to, where most values go

    def record(self, metric: str, at: float, value: float, times: int = 1) -> None:
        if not self._minute <= at < self._minute_end:
            self._minute, self._minute_end, self._open = at - at % 60, at - at % 60 + 60, {}
        point = self._open.get(metric)
        if point is None:
            point = self._open[metric] = self.points.setdefault((metric, self._minute), Point(0, 0, value, value))
        point.count += times
        point.sum += times * value
        if value > point.maximum:
            point.maximum = value
        elif value < point.minimum:
            point.minimum = value
