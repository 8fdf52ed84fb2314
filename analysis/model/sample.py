"""The part of the traffic that is simulated, so that an answer takes about as long for any workload.

Traffic that is small enough is simulated whole, as the trial that would prove it. Otherwise there are four steps, and
each is taken only as far as it is needed:

1. Of long traffic, only the stretches in which the closed-form backlog is worst are kept.
2. Of a long steady rate with no backlog, only the start is simulated, and that stands for the rest.
3. Of a large consumer, only a share is simulated: that share of its messages, pollers, concurrency and groups.
4. A backlog whose waits dwarf the function's time is simulated at a faster pace, and its waits are stretched again.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from analysis.model.backlog import Backlog, backlog_of
from analysis.model.stretches import Pick, Stretches
from analysis.model.throughput import SEND_EVERY_S, Throughput
from analysis.model.traffic import NEGLIGIBLE, Traffic
from experiment import limits
from experiment.arrays import Floats, Integers, Slots
from experiment.plan.profile import Profile
from experiment.plan.slo import Slo

WORK = 50_000  # the most batches in one simulation, if the four steps can reduce it that far
MAX_MESSAGES = 3_000_000  # in one simulation; this limit holds even at the cost of accuracy
_MAX_SECONDS = 16 * 86_400  # the same kind of limit, on how long messages are sent
_MESSAGES_PER_BATCH = 10  # this many messages take as long to simulate as one batch
_CHANCE_S, _MAX_CHANCES = 0.1, 20_000  # the shortest time slice for random sends, and the most slices
_STEADY = 1.02  # rates within this ratio count as one
_WORTH_SKIPPING = 0.7  # skipping must cut the messages or the time to this share, or it is not done
_MIN_STEADY_S = 30  # the least that is simulated of a steady rate, besides the time that it takes to settle
_MIN_CONCURRENCY = (8, 50)  # the least in a share: always, and where random queueing would blur the age
_MIN_POLLERS, _MIN_GROUPS = 3, 50
_MIN_SLOWED = 100  # the least concurrency in a share with a slowdown: chance moves it, and so the slowdown, by a tenth
_MAX_BLUR = 0.02  # the most that a share or a faster pace may add to an age, as a fraction of that age
_MAX = Slo(100, math.inf)  # without an SLO, an age is the maximum


@dataclass(frozen=True)
class Sample:
    start_s: float  # in the whole traffic, after any warm-up
    traffic: Traffic  # at full size and pace, from a new mapping
    backlog: int  # messages that wait at its start
    stand_ins: Integers  # for each second of the stretch, the second of `traffic` that stands for it
    work: float  # at full size and pace
    worst_s: float  # in `traffic`, when the closed form's worst backlog begins
    end_s: float  # in `traffic`, when the queue is empty at the latest
    slo: Slo = _MAX  # with the baseline only where the stretch borders on it
    kept_s: float = math.inf  # how much of any steady rate is simulated
    running: float | None = None  # the concurrency at which the closed form evaluated the slowdown
    share: float = 1
    pace: float = 1
    seed: int | None = None  # with a seed, messages are sent at independent random moments, and not evenly

    @property
    def skips(self) -> bool:
        return len(self.stand_ins) > self.seconds

    @property
    def scaled_work(self) -> float:
        return self.work * self.share / self.pace

    @property
    def seconds(self) -> int:
        return max(1, math.ceil(self.traffic.duration - NEGLIGIBLE))

    @cached_property
    def sent(self) -> Floats:
        """When each simulated message is sent, at the simulation's pace."""
        traffic, weight, tick_s = self.traffic, self.pace / self.share, self.pace * SEND_EVERY_S
        count = math.floor(traffic.total / weight + NEGLIGIBLE)
        times, sent = traffic.times, traffic.sent / weight
        if self.seed is not None and count:  # messages fall in random time slices, and spread evenly within each
            stretches = min(math.ceil(traffic.duration / _CHANCE_S), _MAX_CHANCES)
            times = np.union1d(times, np.linspace(0, traffic.duration, stretches + 1))
            shares = np.diff(traffic.sent_by(times)).clip(min=0)
            draws = round(count * weight)  # draw every real message, or a share would magnify the randomness
            drawn = np.random.default_rng(self.seed).multinomial(draws, shares / shares.sum())
            sent = np.append(0, drawn.cumsum() * count / draws)
        if count > (ticks := math.ceil(traffic.duration / tick_s)):
            due = (np.interp(np.arange(ticks + 1) * tick_s, times, sent) + NEGLIGIBLE).astype(int)
            paced = np.repeat((np.arange(ticks) + 0.5) * SEND_EVERY_S, np.diff(due))
        else:
            due_at = np.interp(np.arange(count) + (1 - NEGLIGIBLE), sent, times)
            paced = (np.floor(due_at / tick_s) + 0.5) * SEND_EVERY_S
        waiting = math.ceil(self.backlog / weight) or int(not count)
        return np.concatenate((np.zeros(waiting), paced)) if waiting else paced

    @cached_property
    def sent_each_second(self) -> Integers:
        """How many simulated messages are sent in each second of `traffic`."""
        return np.diff(np.searchsorted(self.sent, np.arange(self.seconds) / self.pace), append=len(self.sent))

    @cached_property
    def sent_in(self) -> Slots:
        """The second of `traffic` in which each message is sent."""
        return np.repeat(np.arange(self.seconds, dtype=np.int32), self.sent_each_second)


def as_a_trial(backlog: Backlog, waiting: int) -> tuple[Traffic, float]:
    """The traffic as a trial sends it, and the length of its warm-up.

    The warm-up comes first, and the baseline follows the traffic until the queue is empty.
    """
    traffic = backlog.traffic
    warm_up = Profile([] if waiting else backlog.scaler.warm_up(traffic.before))
    parts = [Traffic.of(warm_up)] if warm_up.duration else []
    parts.append(traffic)
    if traffic.after and backlog.drains and (left_s := math.ceil(backlog.end_s - traffic.duration)):
        parts.append(Traffic(np.array([float(left_s)]), np.array([float(traffic.after)])))
    whole = Traffic(np.concatenate([part.seconds for part in parts]), np.concatenate([part.rates for part in parts]))
    return whole, warm_up.duration


def samples_of(
    throughput: Throughput, backlog: Backlog, slo: Slo | None, *, skipping: bool, pick: Pick
) -> list[Sample]:
    consumer, judged, samples = throughput.consumer, slo or _MAX, []
    for start_s, end_s in Stretches(throughput, backlog, judged).picked(pick):
        is_first, is_last = not start_s, end_s == backlog.traffic.duration
        waiting, own = consumer.workload.backlog * is_first, backlog
        if not (is_first and is_last):
            part = backlog.traffic.between(start_s, end_s)
            own = backlog_of(replace(part, after=backlog.traffic.after * is_last), backlog.scaler, waiting)
        traffic, warm_up_s = as_a_trial(own, waiting)
        worst_s = warm_up_s + (own.start[own.spells[own.spell_waits.argmax()]] if len(own.spells) else 0)
        seconds, work = (
            np.arange(max(1, math.ceil(traffic.duration - NEGLIGIBLE))),
            work_of(throughput, traffic, waiting),
        )
        sample = Sample(
            start_s - warm_up_s,
            traffic,
            waiting,
            seconds,
            work,
            worst_s,
            min(warm_up_s + own.end_s, limits.MAX_RETENTION_S),
            replace(judged, before=judged.before * is_first, after=judged.after * is_last),
            running=throughput.running,
        )
        if sample.work > WORK and skipping:
            sample = _without_steady_ends(throughput, sample, own, warm_up_s)
        if sample.work > 2 * WORK:  # a share is less exact, and not worth that for a small gain
            sample = scaled_down(throughput, sample, own, slo)
        samples.append(sample)
    return samples


def work_of(throughput: Throughput, traffic: Traffic, waiting: int) -> float:
    batches = (traffic.seconds * traffic.rates / throughput.fill_at(traffic.rates)).sum() + waiting / throughput.fill
    ticks = _MESSAGES_PER_BATCH * traffic.duration  # the scaler's ticks, each as quick to simulate as a message
    return float(batches + (traffic.total + waiting + ticks) / _MESSAGES_PER_BATCH) / throughput.success_share


def _without_steady_ends(throughput: Throughput, sample: Sample, backlog: Backlog, warm_up_s: float) -> Sample:
    """Step 2: skips most of each steady rate. The later half of the part that is kept stands for the skipped part."""
    consumer, behaviours, seconds = throughput.consumer, throughput.consumer.behaviours, sample.stand_ins
    rates = np.diff(sample.traffic.sent_by(np.arange(len(seconds) + 1.0)))
    spells, scaler = backlog.start[backlog.spells] + warm_up_s, backlog.scaler
    changes = np.zeros(len(seconds) + 1, int)  # +1 where a backlog begins, and -1 where it ends
    np.add.at(changes, spells.astype(int).clip(max=len(seconds)), 1)
    np.add.at(changes, np.ceil(spells + backlog.spell_seconds).astype(int).clip(max=len(seconds)), -1)
    # Capacity that a peak or a backlog added takes time to go, and the next peak must not find it still there.
    needed = rates.clip(scaler.floor, scaler.ceiling)
    reached, ends = needed.copy(), (backlog.start + backlog.seconds + warm_up_s).astype(int).clip(max=seconds[-1])
    np.maximum.at(reached, ends, scaler.grown(backlog.capacity, backlog.seconds))
    per_minute = behaviours.pollers_removed if consumer.provisioned else behaviours.default_ramp
    fallen = seconds * per_minute / 60 * throughput.eps_per_unit
    is_falling = np.maximum.accumulate(reached + fallen) - fallen > _STEADY * needed
    bands = np.log(np.maximum(rates, NEGLIGIBLE)) // math.log(_STEADY)
    is_new = (changes[:-1].cumsum() > 0) | is_falling | (np.diff(bands, prepend=np.nan) != 0)
    began = np.maximum.accumulate(seconds * is_new)
    settle_s = behaviours.scale_lag + 2 * behaviours.scale_every + consumer.workload.init + 3 * throughput.slot_s
    settle_s += consumer.mapping.batch_window_s + _blocked_s(throughput)
    # As much is kept as the work allows, so that rare events are seen as often as they can be.
    into = seconds - began
    affordable_s = int(np.searchsorted(np.bincount(into, rates).cumsum(), rates.sum() * WORK / sample.work))
    keep_s = max(affordable_s, _MIN_STEADY_S + 2 * math.ceil(settle_s))
    is_kept, half = into < keep_s, keep_s // 2
    if rates[is_kept].sum() > _WORTH_SKIPPING * rates.sum() and is_kept.mean() > _WORTH_SKIPPING:
        return sample
    stand_ins = (is_kept.cumsum() - 1)[np.where(is_kept, seconds, began + keep_s - half + (into - keep_s) % half)]
    traffic = Traffic(np.ones(is_kept.sum()), rates[is_kept])
    work, worst_s = (
        work_of(throughput, traffic, sample.backlog),
        sample.worst_s - (~is_kept[: int(sample.worst_s)]).sum(),
    )
    return replace(sample, traffic=traffic, stand_ins=stand_ins, work=work, worst_s=worst_s, kept_s=keep_s)


def scaled_down(throughput: Throughput, sample: Sample, backlog: Backlog, slo: Slo | None) -> Sample:
    """Steps 3 and 4: a share, and a faster pace. Each makes waits come out somewhat longer, and never much shorter."""
    consumer, workload, hot = throughput.consumer, throughput.consumer.workload, throughput.consumer.workload.hot_groups
    late_share = slo.late_share if slo else 0
    wait_s = 0.0 if hot and hot.share < 2 * late_share else wait_of_all_but(backlog, sample.backlog, late_share)
    own_s = throughput.slot_s + workload.init + consumer.mapping.batch_window_s + _blocked_s(throughput)
    pace = max(1, min(sample.work / WORK, _MAX_BLUR * wait_s / own_s))
    rate = min(backlog.scaler.ceiling, max(sample.traffic.peak, math.sqrt(2 * backlog.scaler.growth * sample.backlog)))
    # At a concurrency of c, a message waits by chance for about an invocation's time divided by sqrt(c).
    blur_s = _MAX_BLUR * max(wait_s, consumer.behaviours.scale_every, slo.seconds if slo else 0, NEGLIGIBLE)
    least = np.clip((throughput.slot_s / blur_s) ** 2, *_MIN_CONCURRENCY)
    # Near the ceiling it waits longer. By Kingman's formula that is E[time²] / (2 E[time] c) over the unused share.
    variance = workload.duration.variance + throughput.fill * workload.per_message.variance
    unused = max(abs(1 - sample.traffic.peak / backlog.scaler.ceiling), NEGLIGIBLE)
    if slo:
        least = max(least, (throughput.slot_s + variance / throughput.slot_s) / (2 * unused * blur_s))
    parts = min(
        sample.work / WORK / pace,
        throughput.concurrency_for(rate) / least,
        max(throughput.units_for(rate), throughput.min_units) / _MIN_POLLERS,
        hot.count if hot else math.inf,
        (throughput.running or math.inf) / _MIN_SLOWED,
        (workload.groups or math.inf) / _MIN_GROUPS,
    )
    # If there are still too many messages, the share and the pace each make up an equal part of the difference.
    needed = (sample.traffic.total + sample.backlog) / MAX_MESSAGES
    parts = max(1, parts) * math.sqrt(max(1, needed / max(1, parts) / pace))
    # Near the ceiling, one invocation decides the backlog, so the share keeps the concurrency limit a whole number.
    most = min(consumer.max_concurrency, consumer.concurrency_limit, workload.groups or math.inf)
    share = max(1, round(most / parts)) / most
    return replace(sample, share=share, pace=max(pace, needed * share, sample.traffic.duration / _MAX_SECONDS))


def _blocked_s(throughput: Throughput) -> float:
    """How long a failure holds up the rest of its FIFO group."""
    consumer = throughput.consumer
    return consumer.visibility_timeout_s if consumer.workload.fifo and throughput.success_share < 1 else 0


def wait_of_all_but(backlog: Backlog, waiting: int, late_share: float) -> float:
    """Roughly the wait that `late_share` of the messages exceed, if the queue delivers oldest first."""
    delayed = float((backlog.rate * backlog.seconds).sum()) + waiting
    return backlog.max_wait_s * max(0, 1 - late_share * (backlog.traffic.total + waiting) / max(delayed, 1))
