"""The times of day at which peaks come, and those at which a schedule raises and lowers the minimum for them."""

import math
import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Self
from zoneinfo import ZoneInfo, available_timezones

from experiment.errors import InputError, suggest

LEAD_S = 15 * 60  # how long before a known peak the minimum is raised; AWS does not say how soon pollers are ready
DAY_MINUTES = 24 * 60
_MAX_TIMES = 24
_TIME = re.compile(r"([01]?[0-9]|2[0-3]):([0-5][0-9])")
_EXAMPLE = '"09:00,18:30 Europe/London"'


@dataclass(frozen=True)
class PeakTimes:
    minutes: tuple[int, ...]  # the minutes after midnight at which a peak begins each day
    zone: str

    @classmethod
    def parse(cls, text: object) -> Self:
        *times, zone = str(text)[:1000].replace(",", " ").split() or [""]
        if not times or _TIME.fullmatch(zone):
            raise InputError(f"give the times of day and then their time zone, like {_EXAMPLE}")
        if len(times) > _MAX_TIMES:
            raise InputError(f"give at most {_MAX_TIMES} times")
        minutes = set()
        for time in times:
            if not (match := _TIME.fullmatch(time)):
                raise InputError(f"{time[:20]!r} is not a time from 00:00 to 23:59; write it like {_EXAMPLE}")
            minutes.add(60 * int(match[1]) + int(match[2]))
        # An abbreviation such as EST is a zone of its own, which stays an hour off for the whole summer.
        zones = sorted({name for name in available_timezones() if "/" in name} | {"UTC"})
        if zone not in zones:
            raise InputError(f"{zone[:60]!r} is not a time zone like Europe/London or UTC{suggest(zone, zones)}")
        return cls(tuple(sorted(minutes)), zone)

    def raised(self, lasts_s: float) -> frozenset[int]:
        """The minutes of the day in which the minimum has to be high, for peaks that last `lasts_s` and may be late.

        EventBridge Scheduler skips a time that the start of daylight saving time leaves out, so a raise that would fall
        there comes before it.
        """
        skipped, minutes = self._skipped(), set[int]()
        for peak in self.minutes:
            start = peak - LEAD_S // 60
            while start % DAY_MINUTES in skipped:
                start -= 1
            minutes.update(minute % DAY_MINUTES for minute in range(start, peak + math.ceil((lasts_s + LEAD_S) / 60)))
        return frozenset(minutes)

    def _skipped(self) -> set[int]:
        """The minutes of the day that the zone's clocks jump over in the coming year."""
        if self.zone == "UTC":
            return set()
        zone, today, skipped = ZoneInfo(self.zone), datetime.now(UTC).replace(hour=0, minute=0), set[int]()
        before = today.astimezone(zone).replace(tzinfo=None)
        for quarter in range(1, 366 * 24 * 4):  # clocks change on a quarter of an hour
            after = (today + timedelta(minutes=15 * quarter)).astimezone(zone).replace(tzinfo=None)
            first = 60 * before.hour + before.minute
            skipped.update((first + step) % DAY_MINUTES for step in range(15, (after - before) // timedelta(minutes=1)))
            before = after
        return skipped


class Change(NamedTuple):
    """One EventBridge Scheduler schedule, which sets the minimum at `minute` past each of `hours`."""

    name: str
    minute: int
    hours: tuple[int, ...]
    min_pollers: int

    @property
    def cron(self) -> str:
        return f"cron({self.minute} {','.join(map(str, self.hours))} * * ? *)"


class Timetable(NamedTuple):
    zone: str
    raised: frozenset[int]  # minutes of the day
    low: int
    high: int
    max_pollers: int

    @property
    def changes(self) -> list[Change]:
        """A deployment may put the high minimum back at any time, so the low one is set again every hour.

        It is never set within `LEAD_S` before a raise, so that a call which is retried cannot come after that raise.
        """
        raised, changes = self.raised, []

        def is_calm(minute: int) -> bool:
            return not any((minute + later) % DAY_MINUTES in raised for later in range(LEAD_S // 60))

        for minute in range(DAY_MINUTES):
            hour, past = divmod(minute, 60)
            was_raised = (minute - 1) % DAY_MINUTES in raised
            if minute in raised and not was_raised:
                changes.append(Change(f"Raise{hour:02}{past:02}", past, (hour,), self.high))
            elif was_raised and past and is_calm(minute):
                changes.append(Change(f"Lower{hour:02}{past:02}", past, (hour,), self.low))
        hours = tuple(hour for hour in range(24) if is_calm(60 * hour))
        return [*changes, Change("LowerHourly", 0, hours, self.low)] if hours else changes
