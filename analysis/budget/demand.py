"""What a trial will take from an account, worked out before anything is deployed."""

import math
from dataclasses import dataclass
from functools import lru_cache

from analysis.formula import predict
from analysis.model.consumer import Consumer
from analysis.model.prediction import Prediction
from analysis.model.rare import failure_share
from analysis.model.throughput import SEND_EVERY_S, Throughput
from analysis.model.traffic import Traffic
from experiment import limits
from experiment.behaviours import Behaviours
from experiment.cost import Usage, billed_requests, cents, cost_of, log_bytes, messages_per_send
from experiment.plan.mapping import MappingSetting
from experiment.plan.plans import MAX_TRIALS
from experiment.plan.profile import Profile, Segment
from experiment.plan.slo import Slo
from experiment.plan.trial import Capacity, Spike, Trial

PROBE_S = 3

# Allowances for AWS's own delays. None has been measured.
DEPLOY_S = 120
TRANSITION_S = 60  # for a mapping to be enabled or deleted
TEARDOWN_S = 120

# The estimate is an upper bound only if every wait during which pollers are billed is here. A deletion that outlasts
# its allowance ends by the stack's expiry, which is costed separately.
ENABLE_S = 600  # the longest wait for a mapping to be Enabled
CONFIRM_S = 180  # the longest wait for ProvisionedPollers or the first poll, with the mapping enabled
FIRST_DELIVERY_S = 300  # the longest wait for an enabled mapping to take from a full queue

COLLECTED_METRICS = 9  # in each reading of a finished trial
COLLECT_PAUSE_S = 60  # the longest between readings: each is billed, and a metric gains one point a minute


@dataclass(frozen=True)
class Demand:
    trial: Trial
    worst_concurrency: int  # the most that AWS's limits allow this mapping
    worst_pollers: float  # the most that the mapping can scale to during the trial
    messages: int  # at most, not counting the probe's
    upload_bytes: int  # at most
    seconds: float  # on AWS, not counting the upload and the wait for logs
    usage: Usage  # at most, until the mapping is deleted; `collecting` gives the rest
    duplicates: Usage  # beyond that, if a standard queue delivers every message twice
    abandoned: Usage  # each further second, if the run dies and leaves the mapping to its expiry

    @property
    def expected_concurrency(self) -> int:
        """The concurrency that the trial should reach. It is not a field, as a spike must be simulated to find it."""
        trial, consumer = self.trial, Consumer.of_trial(self.trial)
        if trial.reserved_concurrency:
            return self.worst_concurrency
        used = _peak_concurrency(consumer, trial.load.segments if trial.kind == "spike" else ())
        return min(self.worst_concurrency, used * trial.concurrency_per_batch)


def highest_prediction(trial: Capacity) -> float:
    """The highest of the three predictions, which is the formula's because it rounds up."""
    return predict(trial.mean_size, trial.invocation_s, trial.batch).formula


def probe_profile(trial: Spike) -> Profile:
    """The busiest second of the profile, held briefly."""
    load = trial.load
    busiest = max(load.due(edge + side) - load.due(edge + side - 1) for edge in load.times for side in (0, 1))
    return Profile.hold(max(1.0, busiest), PROBE_S)


def floor_usd_month(mapping: MappingSetting) -> float:
    """What MinimumPollers costs in a month, with or without traffic."""
    return pollers_usd_month(mapping.poller_range[0] if mapping.poller_range else 0)


def pollers_usd_month(pollers: float) -> float:
    return cents(cost_of(Usage(poller_seconds=pollers * (limits.HOURS_PER_MONTH * 3600))).pollers)


def collecting(wait_s: float) -> Usage:
    """The most that collecting one trial uses, if it waits `wait_s` for logs and metrics."""
    readings = max_checks(wait_s, COLLECT_PAUSE_S)
    return Usage(metric_reads=COLLECTED_METRICS * readings, sqs_requests=readings)


def max_checks(seconds: float, max_pause: float) -> int:
    """The most checks that a wait makes. It pauses 0.4 s until 2 s have passed, then a fifth of the time so far."""
    growing_s = min(seconds, 5 * max_pause)
    return 6 + math.ceil(math.log(max(1, growing_s / 2), 1.2)) + math.ceil((seconds - growing_s) / max_pause)


def demand_of(trial: Trial) -> Demand:
    min_pollers, max_pollers = trial.poller_range or (0, 0)
    load = _profile_load(trial, min_pollers) if trial.kind == "spike" else _backlog_load(trial, min_pollers)
    pollers = min(max_pollers, min_pollers + limits.POLLERS_PER_MINUTE * (trial.load_s + TRANSITION_S) / 60)
    consumer, reserved = Consumer.of_trial(trial), trial.reserved_concurrency
    worst = min(filter(None, (consumer.max_concurrency, trial.groups)))
    returns = 1 if trial.own_function else failure_share(consumer)
    sent = load.messages + load.probed
    deliveries = load.messages * sum(returns**retry for retry in range(trial.max_receives))
    work = _work(trial, deliveries, min(worst, reserved or worst), pollers, trial.load_s + TRANSITION_S)
    return Demand(
        trial,
        worst_concurrency=(reserved or worst) * trial.concurrency_per_batch,
        worst_pollers=pollers,
        messages=load.messages,
        upload_bytes=sent * trial.mean_size,
        seconds=DEPLOY_S + load.seconds + 2 * TRANSITION_S + TEARDOWN_S,
        usage=load.usage
        + _idle(trial, pollers, load.polling_s + TRANSITION_S)
        + _requests(trial, _full_sends(trial, sent))
        + work,
        # A capacity trial ends by the clock, and the bound for the user's own function already counts every receive.
        duplicates=work if trial.kind == "spike" and not (trial.fifo or trial.own_function) else Usage(),
        abandoned=_idle(trial, pollers, 1),
    )


@dataclass(frozen=True)
class _Load:
    """The part of a demand that depends on the kind of trial."""

    messages: int
    seconds: float  # expected, with the mapping enabled
    polling_s: float  # at most, from the first delivery
    usage: Usage  # of waiting for the first delivery, of watching, and of pacing
    probed: int = 0


def _backlog_load(trial: Capacity, pollers: int) -> _Load:
    seconds = trial.load_s
    # The queue is full, so there is no receive before the first delivery.
    waiting = Usage(poller_seconds=pollers * (ENABLE_S + FIRST_DELIVERY_S))
    counts, reads = max_checks(FIRST_DELIVERY_S, 1) + seconds, max_checks(max(0, CONFIRM_S - seconds), 10)
    return _Load(
        messages=trial.max_messages(highest_prediction(trial)),
        seconds=seconds,
        polling_s=max(seconds, CONFIRM_S),
        usage=waiting + _watching(trial, counts, reads),
    )


def _profile_load(trial: Spike, pollers: int) -> _Load:
    probe, draining = probe_profile(trial), max_checks(trial.drain_s, 5)
    backlog_s = min(trial.drain_s, Prediction.of_trial(trial).backlog.max_wait_s) if trial.backlog else 0
    return _Load(
        messages=trial.backlog + trial.load.total,
        seconds=trial.load.duration + trial.delay + backlog_s + CONFIRM_S,
        polling_s=trial.load_s,
        usage=_idle(trial, pollers, ENABLE_S + CONFIRM_S)
        + _watching(trial, 2 * draining, max_checks(CONFIRM_S, 10) + draining)
        + _requests(trial, _early_sends(trial.load, trial.mean_size) + _early_sends(probe, trial.mean_size)),
        probed=probe.total,
    )


def _full_sends(trial: Trial, messages: int) -> float:
    """With mixed sizes, any request may reach into one more 64 KB chunk than the mean request does."""
    per_send = messages_per_send(trial.mean_size)
    return billed_requests(messages, trial.mean_size, per_send) + (0 if trial.size.fixed else messages / per_send)


def _early_sends(profile: Profile, size: int) -> float:
    """The requests that pacing adds to those of full batches, for min(rate, rate / batch + 100) a second in all.

    That is concave, so a ramp's mean rate gives an upper bound. Splitting a batch bills at most one more 64 KB chunk.
    """
    unbatched, most = 1 - 1 / messages_per_send(size), 1 / SEND_EVERY_S
    return sum(seconds * min((start + end) / 2 * unbatched, most) for seconds, start, end in profile.segments)


@lru_cache(MAX_TRIALS)
def _peak_concurrency(consumer: Consumer, segments: tuple[Segment, ...]) -> int:
    """The peak concurrency under a profile or, if there are no `segments`, under an endless backlog.

    Lambda allows ten invocations a second for each unit of concurrency, so a faster function needs that much too.
    """
    throughput = Throughput(consumer)
    rate = throughput.max_units * throughput.eps_per_unit
    running = throughput.concurrency_for(rate)
    if segments:
        traffic = Traffic.of(Profile(segments))
        # For long traffic the model keeps only the windows with the worst waits, so it could miss a slow climb's peak.
        as_one_window = Slo(percentile=100, seconds=0, window=math.ceil(traffic.duration))
        run = Prediction(consumer, traffic, as_one_window).longest_wait
        rate, running = float(run.started.max()), run.peak_concurrency
    return max(running, math.ceil(rate / float(throughput.fill_at(rate)) / limits.INVOCATIONS_PER_S_PER_CONCURRENCY))


def _idle(trial: Trial, pollers: float, seconds: float) -> Usage:
    polls = max(pollers, 1) * limits.POLLER_POLLS_PER_S * seconds
    return Usage(poller_seconds=pollers * seconds) + _requests(trial, polls)


def _watching(trial: Trial, counts: float, reads: float) -> Usage:
    """The run's own reads of its queues' message counts, and of one metric at a time."""
    return _requests(trial, counts) + Usage(metric_reads=reads)


def _work(trial: Trial, messages: float, concurrency: int, pollers: float, seconds: float) -> Usage:
    """The usage if every message is processed, in full batches or as many small ones as the documented limits allow."""
    min_s = 0 if trial.own_function else trial.duration.mean + trial.per_message.mean
    max_rate = concurrency / max(min_s, Behaviours.overhead)
    if pollers:
        max_rate = min(max_rate, pollers * limits.POLLER_POLLS_PER_S)
    invocations = max(messages / trial.batch, min(messages, max_rate * seconds))
    held_s = invocations * (trial.duration.mean + 0.002) + messages * trial.per_message.mean
    held_s = held_s * trial.slowed_at(concurrency) + concurrency * trial.init
    if trial.own_function:  # `duration` is only a guess at the user's function
        held_s = min(invocations * trial.timeout_s, concurrency * (seconds + trial.timeout_s))
    # Receives with their 64 KB chunks, and deletes; `_idle` has counted the pollers' bare polls.
    calls = max(invocations, messages / limits.MESSAGES_PER_POLL)
    receives = messages * trial.mean_size / limits.BILLED_CHUNK_BYTES + (0 if pollers else calls)
    return _requests(trial, receives + calls) + Usage(
        invocations=invocations * trial.invocations_per_batch,
        gb_seconds=held_s * trial.billed_memory / 1024,
        log_bytes=log_bytes(invocations, messages),
    )


def _requests(trial: Trial, count: float) -> Usage:
    return Usage(fifo_requests=count) if trial.fifo else Usage(sqs_requests=count)
