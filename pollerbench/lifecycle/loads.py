"""What each kind of trial does between its deployment and the deletion of its mapping."""

import logging
import math
from abc import ABC, abstractmethod
from datetime import UTC, datetime
from typing import Any, Generic, TypeVar

from analysis.budget.demand import highest_prediction, probe_profile
from experiment.errors import Exit
from experiment.plan.trial import Capacity, Spike, Trial
from experiment.problem import Code, Problem
from experiment.store.sending import SendSecond, SendSummary
from loadgen.accounting.ledger import SendReport
from loadgen.target import Target
from pollerbench.lifecycle.context import InvalidTrial, RunningAttempt
from pollerbench.seams import Fill, Generator, Interrupted

log = logging.getLogger(__name__)

T = TypeVar("T", bound=Trial)

_AHEAD = 1.25  # top up to this multiple of what the rest of the trial will drain
_TOP_UP_S = 4  # at most this many seconds' worth at a time, so that the rate is read afresh
_MIN_FALL = 0.05  # a share of the deepest backlog; a smaller fall may be only the error in SQS's approximate count
_STEADY_FALLS = 10  # falls with no rise between them; an error in the count does not go one way for so long
_SAVE_EVERY_S = 10
_IN_REGION = " With --aws, --in-region sends from a host in the Region that is sized for the peak."


class Load(ABC, Generic[T]):
    def __init__(self, attempt: RunningAttempt, trial: T, generator: Generator) -> None:
        self.attempt, self.trial, self.generator = attempt, trial, generator
        self.uploaded_at: float | None = None  # when a fill last made progress
        self._sent = 0  # messages sent, as of the latest report
        self._modified_at = 0.0  # the mapping's LastModified, once it was enabled

    @abstractmethod
    def _apply(self) -> None:
        """Enable the mapping, and keep it at work for at most `trial.load_s`."""

    def run(self) -> None:
        self._require_settings()
        self._apply()
        self._require_mapping()

    def _target(self, url: str) -> Target:
        """Where and what to send. Message numbers continue after those of any backlog that was sent."""
        trial = self.trial
        payloads = trial.payloads.messages() if trial.payloads else ()
        return Target(url, trial.size, trial.groups, trial.hot_groups, self.attempt.record.backlog, payloads)

    def _note_start(self) -> None:
        self.attempt.record.sending_at = self.attempt.clock.now()

    def _note_progress(self, sent: int, count: int) -> None:
        if sent > self._sent:
            self._sent, self.uploaded_at = sent, self.attempt.clock.now()
        self.attempt.say(f"{sent:,} of {count:,} messages")

    def _enable(self) -> None:
        attempt, record = self.attempt, self.attempt.record
        # Record this first, so that `resume` knows that there may be logs, whenever the process dies.
        record.enabled_at = attempt.clock.now()
        attempt.enter("load", "enabling the mapping")
        attempt.cloud.enable_mapping(attempt.resources, attempt.run.stop)
        record.enabled_at = attempt.clock.now()
        log.info("%s: mapping %s is enabled", record.id, attempt.resources.mapping)
        self._require_settings()  # an update may drop what it was not given
        self._modified_at = attempt.cloud.mapping_modified_at(attempt.resources)
        attempt.save_soon()

    def _require_settings(self) -> None:
        record = self.attempt.record
        record.read_back = self.attempt.cloud.read_settings(self.attempt.resources)
        if record.read_back != record.asked:
            raise InvalidTrial

    def _require_mapping(self) -> None:
        """Fail the trial if its mapping was deleted or changed, so that the pollers are not blamed for the backlog."""
        attempt = self.attempt
        state = attempt.cloud.mapping_state(attempt.resources)
        if state is None:
            cause = "by its expiry, if this machine slept or lost its connection, or by `cleanup --run`"
            raise InvalidTrial(
                Problem(Code.MAPPING_GONE, f"The mapping was deleted during the trial: {cause}. Run it again.")
            )
        before, now = attempt.record.read_back, attempt.cloud.read_settings(attempt.resources)
        changes = [
            f"{name} went from {'absent' if was is None else was} to {'absent' if became is None else became}"
            for name, was, became in [("State", "Enabled", state), *((key, before[key], now[key]) for key in before)]
            if was != became
        ]
        if not changes and (at := attempt.cloud.mapping_modified_at(attempt.resources)) > self._modified_at:
            changes = [f"the mapping's LastModified moved to {datetime.fromtimestamp(at, UTC):%H:%M:%S} UTC"]
        if changes:
            raise InvalidTrial(
                Problem(
                    Code.MAPPING_CHANGED,
                    f"Something changed the mapping, its function or its queue during the trial: {'; '.join(changes)}."
                    " CloudTrail shows who did. Keep it away from the trial's stack, and run the trial again.",
                )
            )

    def _keep(self, report: SendReport) -> None:
        self._sent = report.summary.sent
        self.attempt.keep_sends(report.summary, report.seconds)
        self._require_sent(report.summary)

    def _require_sent(self, summary: SendSummary) -> None:
        run = self.attempt.run
        if run.stop.is_set():
            raise Interrupted
        run.errors |= {p.message: Exit.AWS_FAILED for p in summary.problems if p.code == Code.SEND_FAILED}
        if summary.problems:
            raise InvalidTrial

    def _metric(self, name: str) -> list[float]:
        """A metric's values since the mapping was enabled. An empty list means unknown, never zero."""
        attempt = self.attempt
        return attempt.cloud.read_metrics(attempt.resources, attempt.record.enabled_at or 0, [name])["value"].to_list()

    def _wait_for_pollers(self, count: int, timeout: float) -> bool:
        """Whether ProvisionedPollers reached `count` in time."""
        attempt = self.attempt
        for _ in attempt.tries(timeout, max_pause=10):
            seen = self._metric("ProvisionedPollers")
            attempt.say("waiting for ProvisionedPollers" + (f", {max(seen):g} of {count}" if seen else ""))
            if reached := any(pollers >= count for pollers in seen):
                break
        log.info(
            "%s: waited for ProvisionedPollers to reach %d, and saw %s", attempt.record.id, count, seen or "no data"
        )
        return reached


class CapacityLoad(Load[Capacity]):
    """Fill the queue, enable the mapping, and keep the backlog deep."""

    def _apply(self) -> None:
        attempt, predicted = self.attempt, highest_prediction(self.trial)
        attempt.enter("fill")
        count = self.trial.fill_count(predicted)
        with self.generator.fill(self._target(attempt.resources.queue_url), rate=count / self.trial.load_s) as fill:
            self._note_start()
            self._keep(fill.send(count, attempt.run.stop, lambda sent: self._note_progress(sent, count)))
            self._enable()
            self._wait_for_deliveries()
            log.info("%s: deliveries have begun", attempt.record.id)
            self._hold_backlog(fill, self.trial.max_messages(predicted))
        # A short trial may be over before a one-minute metric has seen its pollers.
        enabled_for = attempt.clock.now() - (attempt.record.enabled_at or 0)
        self._wait_for_pollers(1, attempt.timeouts.confirm_s - enabled_for)

    def _wait_for_deliveries(self) -> None:
        """Wait for the first delivery, since it is unknown how long an Enabled mapping takes to start polling.

        A quick function is seldom caught with messages in flight, so a draining queue counts too. But the counts lag
        and waver, so the depth must have fallen far and more than once, or else steadily.
        """
        attempt, timeout = self.attempt, self.attempt.timeouts.first_delivery_s
        attempt.say("waiting for the first delivery")
        deepest = last = falls = 0
        for _ in attempt.tries(timeout, max_pause=1):
            waiting, in_flight = attempt.cloud.queue_depth(attempt.resources.queue_url)
            log.debug("%s: %d messages waiting and %d in flight", attempt.record.id, waiting, in_flight)
            if waiting > last:
                falls = 0
            elif waiting < last or waiting == 0 < deepest:
                falls += 1
            deepest, last = max(deepest, waiting), waiting
            if in_flight > 0 or falls >= _STEADY_FALLS or (falls >= 2 and waiting <= (1 - _MIN_FALL) * deepest):
                return
        self._require_mapping()
        raise InvalidTrial(
            Problem(
                Code.NO_DELIVERIES,
                f"The mapping was Enabled for {timeout:.0f} s and took no message. Check that no permissions"
                " boundary or service control policy denies the test function's role sqs:ReceiveMessage.",
            )
        )

    def _hold_backlog(self, fill: Fill, max_count: int) -> None:
        attempt, seconds = self.attempt, self.trial.load_s
        began = attempt.clock.monotonic()
        taken_at_first = None
        while (left := began + seconds - attempt.clock.monotonic()) > 1e-6:
            waiting, in_flight = attempt.cloud.queue_depth(attempt.resources.queue_url)
            attempt.say(f"{seconds - left:.0f} of {seconds:.0f} s, backlog {waiting:,}")
            if self._sent >= max_count and waiting + in_flight == 0:
                return
            # The first round of batches leaves all at once, and says nothing of the rate.
            taken = self._sent - waiting
            taken_at_first = taken if taken_at_first is None else taken_at_first
            rate = (taken - taken_at_first) / max(seconds - left, self.trial.cycle_s)
            short = min(_AHEAD * rate * (left + 2) + in_flight - waiting, _TOP_UP_S * rate, max_count - self._sent)
            if short >= 1:
                self._keep(fill.send(math.floor(short), attempt.run.stop, lambda sent: None))
            if attempt.clock.sleep(min(1, left), attempt.run.stop):
                raise Interrupted


class SpikeLoad(Load[Spike]):
    """Try the peak, wait for the pollers, send the profile, and wait for the queue to drain."""

    def __init__(self, attempt: RunningAttempt, trial: Spike, generator: Generator) -> None:
        super().__init__(attempt, trial, generator)
        self._played: list[SendSecond] = []  # the seconds of the profile that have been sent so far

    def _apply(self) -> None:
        record = self.attempt.record
        self._probe()
        if self.trial.backlog:
            self._fill()
            self._enable()  # the pollers start on the backlog at once, so the profile cannot wait for a metric
        else:
            self._enable()
            self._wait_until_polling()
        report = self._play(self._target(self.attempt.resources.queue_url))
        self._keep(report)
        sent = record.backlog + report.summary.sent
        self._wait_out_the_delay()
        record.drained = self._wait_until_drained(sent)
        log.info("%s: sent %d messages; drained: %s", record.id, sent, record.drained)

    def _fill(self) -> None:
        attempt, count = self.attempt, self.trial.backlog
        rate = count / self.trial.load.duration
        with self.generator.fill(self._target(attempt.resources.queue_url), rate=rate) as fill:
            report = fill.send(count, attempt.run.stop, lambda sent: self._note_progress(sent, count))
        if report.summary.problems:
            attempt.keep_sends(report.summary, report.seconds)
        else:
            attempt.record.backlog, attempt.record.backlog_client = report.summary.sent, report.summary.client
        self._require_sent(report.summary)

    def _wait_until_polling(self) -> None:
        attempt, record = self.attempt, self.attempt.record
        if self.trial.poller_range:
            # The metric may never come, or may leave out idle pollers. The findings grade the trial by what it showed.
            record.minimum_unseen = not self._wait_for_pollers(self.trial.poller_range[0], attempt.timeouts.confirm_s)
        else:
            # A mapping is Enabled before it polls, and the gap would count as message age. Even an empty poll gives a
            # data point.
            attempt.say("waiting for the first poll")
            for _ in attempt.tries(attempt.timeouts.confirm_s, max_pause=10):
                if self._metric("PolledEventCount"):
                    break

    def _probe(self) -> None:
        attempt, trial = self.attempt, self.trial
        profile = probe_profile(trial)
        attempt.enter("fill", f"checking that this machine can send {profile.peak:,.0f} messages a second")
        target = self._target(attempt.resources.probe_url or "")
        summary = self.generator.play(target, profile, attempt.run.stop).summary
        attempt.record.probed = summary.sent
        try:
            self._require_sent(summary)
        except InvalidTrial:
            megabits, problem = profile.peak * trial.mean_size * 8 / 1e6, summary.problems[0]
            tried = f"A brief try of the peak ({profile.peak:,.0f} messages a second, {megabits:,.0f} Mbit/s) failed"
            remedy = _IN_REGION if problem.code in (Code.GENERATOR_BANDWIDTH, Code.GENERATOR_CPU) else ""
            raise InvalidTrial(
                Problem(problem.code, f"{tried}, so the spike was not sent. {problem.message}{remedy}")
            ) from None

    def _play(self, target: Target) -> SendReport:
        return self.generator.play(target, self.trial.load, self.attempt.run.stop, self._note_second, self._note_start)

    def _note_second(self, second: SendSecond) -> None:
        seconds = self._played
        seconds.append(second)
        self.attempt.say(self._status(second))
        if len(seconds) % max(_SAVE_EVERY_S, len(seconds) // 100) == 0:
            sent, failed = sum(s.sent for s in seconds), sum(s.failed for s in seconds)
            self.attempt.keep_sends(SendSummary(sent + failed, sent, failed, seconds=len(seconds)), seconds)

    def _status(self, second: SendSecond) -> str:
        return f"{second.second + 1} of {self.trial.load.duration:.0f} s, sending {second.sent:,} a second"

    def _wait_out_the_delay(self) -> None:
        """Wait out DelaySeconds. The queue's depth excludes delayed messages, so it could look drained too soon."""
        attempt, delay = self.attempt, self.trial.delay
        if delay:
            attempt.say(f"waiting {delay} s for the last delayed message")
            if attempt.clock.sleep(delay, attempt.run.stop):
                raise Interrupted

    def _wait_until_drained(self, sent: int) -> bool:
        """Whether the queue drained in time.

        A depth of zero may be stale, so it is believed only once every message is deleted or dead-lettered, or once it
        has lasted longer than the counts can lag.
        """
        attempt, resources = self.attempt, self.attempt.resources
        busy_at = attempt.clock.monotonic()
        for _ in attempt.tries(self.trial.drain_s):
            left = sum(attempt.cloud.queue_depth(resources.queue_url))
            attempt.say(f"draining, {left:,} left")
            if left:
                busy_at = attempt.clock.monotonic()
                continue
            deleted = sum(self._metric("DeletedEventCount"))
            accounted = deleted + sum(attempt.cloud.queue_depth(resources.dead_letter_url))
            if accounted >= sent or attempt.clock.monotonic() - busy_at >= attempt.timeouts.queue_counts_s:
                break
        return left == 0


LOADS: dict[str, type[Load[Any]]] = {"capacity": CapacityLoad, "spike": SpikeLoad}
