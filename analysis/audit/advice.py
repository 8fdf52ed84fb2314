"""What a mapping's setting costs, and what it should be. Production outranks the model wherever they differ."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from analysis.audit.bursts import bursty_traffic, even_traffic, outgrew_minimum
from analysis.audit.changes import SettingChange
from analysis.audit.consumer import consumer_of
from analysis.audit.gaps import traffic_uncounted
from analysis.audit.incidents import History
from analysis.audit.metrics import MINUTE_S, Metrics, known, peak, total, weighted_mean
from analysis.audit.prevention import NEAR, Reproduced, record_outcomes
from analysis.audit.result import Incident, LowCap, Remark
from analysis.audit.scan import Scan
from analysis.budget.demand import floor_usd_month, pollers_usd_month
from analysis.live import LiveDeployment
from analysis.model.prediction import Goal, Prediction
from analysis.model.traffic import Traffic
from analysis.sizing.margins import can_take_the_account, contained
from analysis.sizing.monthly import monthly_cost
from analysis.sizing.options import RankedSettings, place_of
from analysis.sizing.result import MonthlyCost
from analysis.sizing.rules import first_breach
from analysis.sizing.scenario import Scenario
from experiment import limits
from experiment.plan.mapping import MappingSetting

_WORTH_USD = 5  # a saving is worth a change from this much a month...
_WORTH_SHARE = 0.1  # ...and this share of the pollers' cost
_UNSEEN_S = 2 * MINUTE_S  # a backlog that is over sooner can fall between two looks of SQS's gauges


@dataclass(frozen=True)
class Recommendation:
    setting: MappingSetting | None = None
    usd_month: MonthlyCost | None = None
    saving_usd_month: float | None = None
    remark: Remark | None = None
    would_miss: bool = False  # today's setting would miss on the traffic that came before it was set
    reserved_concurrency: int | None = None  # the reservation that the recommended setting needs
    low_caps: tuple[LowCap, ...] = ()  # the caps that are too low for any setting to be recommended


def advise_idle(scan: Scan) -> Recommendation:
    cap = _cap(scan.deployment) or math.inf
    kept = int(min(cap, limits.MAX_CONCURRENCY_LIMIT)) if cap < limits.DEFAULT_MODE_CEILING else None
    default = consumer_of(scan.deployment, scan.hours).with_scaling(max_concurrency=kept)
    return Recommendation(default.mapping, None, floor_usd_month(scan.deployment.mapping), Remark.IDLE)


def untested_change(scan: Scan, minutes: Metrics) -> SettingChange | None:
    return scan.change if scan.change and scan.change.untested(minutes) else None


@dataclass(frozen=True)
class Adviser:
    scan: Scan
    minutes: Metrics
    history: History
    priced: Scenario  # as `size --mapping` has it
    reproduced: list[Reproduced]
    lifts_cap: bool = False  # today's cap is dropped, since no setting within it would have kept up

    def cost_of(self, mapping: MappingSetting) -> MonthlyCost:
        return monthly_cost(self.priced, self.priced.predict(replace(self.priced.consumer, mapping=mapping)))

    @cached_property
    def cost(self) -> MonthlyCost:
        return self.cost_of(self.scan.deployment.mapping)

    def advice(self) -> Recommendation:
        if self.history.incidents:
            return self._after_incidents()
        untested = untested_change(self.scan, self.minutes)
        if doubt := untested and self._on_earlier_traffic(untested):
            return Recommendation(remark=doubt) if doubt == Remark.UNTESTED else self._to_keep_up()
        # Nothing is cheaper than default mode, and a lowered setting can save more once it has met that traffic.
        may_save = self.scan.deployment.mapping.poller_range and not (untested and untested.lowered)
        advice = self._to_save() if may_save else self._kept()
        return self._doubted(advice) if advice == self._kept() else advice

    @cached_property
    def scenario(self) -> Scenario:
        """The scenario that a setting must pass. Its consumer has today's setting, and is no easier than `priced`."""
        deployment, history, hours = self.scan.deployment, self.history, self.scan.hours
        consumer, cap = replace(self.priced.consumer, mapping=deployment.mapping), _cap(deployment)
        if history.incidents:  # a backlog fills the batches, which may then take longer
            slower = max(1, (history.full_batch_s or 0) / consumer.workload.duration.mean)
            consumer = replace(consumer, workload=consumer.workload.slower(slower))
        elif not history.slowdown:  # nothing shows how long fuller batches take, so none is assumed
            busy = hours.only(hours.sent >= peak(hours.sent) / 2)
            fill = weighted_mean(busy.batch_fill(deployment.mapping.batch), busy.invocations)
            consumer = consumer.with_mapping(batch=round(fill or deployment.mapping.batch))
        # Today's cap stays unless it was the cause, and the function bore the load without slowing.
        if self._slowed_at:
            best = history.slowdown.best if history.slowdown else None
            cap = max(limits.MIN_CONCURRENCY_CAP, min(filter(None, (cap, self._slowed_at, best))))
        elif self._at_ceiling or self.lifts_cap:
            cap = None
        return replace(self.priced, consumer=consumer, cap=cap)

    @cached_property
    def _slowed_at(self) -> int | None:
        """If the function slowed down, the highest concurrency that it had then."""
        peaks = [peak(one.minutes.concurrency) for one in self.history.incidents if one.metrics.slowed_by]
        peaks += [peak(self.scan.hours.concurrency)] if self.history.slowdown and not peaks else []
        return max(limits.MIN_CONCURRENCY_CAP, round(max(peaks))) if peaks else None

    @property
    def _at_ceiling(self) -> bool:
        return any(one.incident.cause == "ceiling" for one in self.reproduced)

    @property
    def _today(self) -> Prediction:
        return self.scenario.predict(self.scenario.consumer)

    def _kept(self) -> Recommendation:
        return Recommendation(self.scan.deployment.mapping, self.cost, 0)

    def _doubted(self, kept: Recommendation) -> Recommendation:
        """Qualify `kept` if the model, and so `check`, may fail a setting with no incident. FIFO groups are a guess."""
        today = self.priced.predict(replace(self.priced.consumer, mapping=self.scan.deployment.mapping))
        breach = self.priced.today and first_breach(self.priced.today, self.priced)
        if not breach and (self.scan.deployment.fifo or today.may_reach(Goal.CAUTIOUS)):
            return kept
        is_brief = 0 < today.backlog.spell_seconds.max(initial=0) < _UNSEEN_S
        if is_brief and not self.scan.deployment.fifo and not today.reaches(Goal.LIKELY):
            return Recommendation(remark=Remark.MAY_BE_UNSEEN)
        return replace(kept, remark=Remark.THIN_MARGIN)

    def _on_earlier_traffic(self, change: SettingChange) -> Remark | None:
        """How today's setting would fare on the busiest traffic, which it has not met. None if it would keep up."""
        scenario, minutes = self.scenario, self.minutes

        def meets(traffic: Traffic) -> bool:
            return replace(scenario, traffic=traffic).predict(scenario.consumer).reaches(Goal.CAUTIOUS)

        if meets(scenario.traffic):
            return None if meets(bursty_traffic(self.scan.hours, minutes)) else Remark.UNTESTED
        since = minutes.part(change.first_minute(minutes), len(minutes))
        refuted = total(since.sent) and not meets(even_traffic(since))  # the model misses where production kept up
        return Remark.WOULD_MISS if change.lowered and not refuted else Remark.UNTESTED

    def _to_keep_up(self) -> Recommendation:
        ranking, place = RankedSettings(self.scenario), place_of(self.scenario.consumer)
        choice = ranking.first()
        if choice and place_of(choice.consumer) < place:  # its maximum is at fault; a saving can wait
            choice = ranking[place] if place < len(ranking) and ranking[place].reaches(Goal.UNTHROTTLED) else None
        advice = self._changed(self._with_todays_maximum(self.scenario, choice)) if choice else self._no_setting()
        return replace(advice, would_miss=True)

    def _after_incidents(self) -> Recommendation:
        """A setting is advised only if it prevents every replayed incident that a setting can be to blame for."""
        blamed = [one for one in self.history.incidents if _blames_the_setting(one)]
        curable = [one for one in self.reproduced if one.incident.cause != "errors"]
        advice, ranking = self._to_prevent(curable) if curable else Recommendation(), RankedSettings(self.scenario)
        advised = replace(self.scenario.consumer, mapping=advice.setting) if advice.setting else None
        if advised and advice.reserved_concurrency:
            advised = replace(advised, reserved_concurrency=advice.reserved_concurrency)
        record_outcomes(self.reproduced, advised, ranking.consumer(len(ranking) - 1))
        unexplained = [one for one in self.history.incidents if one.cause == "unknown"] if advised else []
        worst = max([*blamed, *unexplained], key=lambda one: one.max_age_s, default=None)
        if worst and not (worst.replay and worst.replay.reproduced):
            return Recommendation(remark=Remark.NOT_REPRODUCED)
        if advised and any(one.replay and one.replay.reproduced and not one.replay.prevented_by for one in blamed):
            return self._no_setting()
        return advice

    def _to_prevent(self, incidents: list[Reproduced]) -> Recommendation:
        """From the cheapest setting that passes the whole period, the minimum rises until the replays pass too."""
        scenario, today = self.scenario, self.scenario.consumer
        if all(one.is_before(self.scan.deployment.modified_at) and one.prevented(today) for one in incidents):
            return self._kept()  # the setting has been fixed since the incidents
        ranking, remark = RankedSettings(scenario), None
        if not (floor := ranking.first(at_a_glance=True)):
            floor, remark = ranking.first(Goal.LIKELY), Remark.THIN_MARGIN
        # A lower cap must also do for the rest of the period. Anything else only adds to what production had.
        place = place_of(floor.consumer) if floor else len(ranking) if self._slowed_at else place_of(today)
        if place < place_of(today):  # a lower minimum is a saving like any other, and needs the same grounds
            safe = self._safe_saving()
            place = max(place, place_of(safe.consumer if isinstance(safe, Prediction) else today))
            place = min(place, len(ranking) - 1)
        prevented = []
        for one in incidents:
            places = range(place, len(ranking))
            if places and (one.prevented(ranking[place].consumer) or one.prevented(ranking[-1].consumer)):
                if not one.prevented(ranking[place].consumer):
                    place += bisect_left(places, True, key=lambda at: bool(one.prevented(ranking[at].consumer)))
                prevented.append(one)
        if (
            not prevented
            and scenario.cap
            and not self._slowed_at
            and any(one.incident.cause == "ramp" for one in incidents)
        ):
            return replace(self, lifts_cap=True)._to_prevent(incidents)
        if not prevented:
            return (
                self._no_setting() if any(_blames_the_setting(one.incident) for one in incidents) else Recommendation()
            )
        if not remark and ranking[place].glance.age_s > NEAR * self.scan.slo.seconds + scenario.consumer.workload.delay:
            sure = ranking.first(among=range(place, len(ranking)))  # by all of the period's runs
            place, remark = (place_of(sure.consumer), None) if sure else (place, Remark.THIN_MARGIN)
        kept = self._with_todays_maximum(scenario, self._within_what_it_bore(ranking[place]))
        advice = self._changed(kept if all(one.prevented(kept.consumer) for one in prevented) else ranking[place])
        return replace(advice, remark=remark or advice.remark) if advice.setting else advice

    def _within_what_it_bore(self, choice: Prediction) -> Prediction:
        """Default mode can outrun slow pollers, and nothing shows how the function takes a concurrency it never had."""
        consumer, most = choice.consumer, round(peak(self.scan.hours.concurrency))
        is_new_mode = self.scenario.consumer.provisioned and not consumer.provisioned and self.scenario.cap
        if not is_new_mode or not limits.MIN_CONCURRENCY_CAP <= most < consumer.max_concurrency:
            return choice
        held = self.scenario.predict(consumer.with_mapping(max_concurrency=min(most, limits.MAX_CONCURRENCY_LIMIT)))
        return held if held.may_reach(Goal.UNTHROTTLED) else choice

    def _no_setting(self) -> Recommendation:
        """The advice when no setting passes. A function that slowed down is never advised to raise its caps."""
        return Recommendation(remark=Remark.NO_SETTING, low_caps=() if self._slowed_at else _low_caps(self.scenario))

    def _to_save(self) -> Recommendation:
        if self.cost.pollers < _WORTH_USD:
            return self._kept()
        if not (even := RankedSettings(self.scenario).first()) or not self._is_worthwhile(even):
            return self._kept()
        safe = self._safe_saving()
        if not isinstance(safe, Prediction):
            return Recommendation(remark=safe) if safe else replace(self._kept(), remark=Remark.SIZED_FOR_BURSTS)
        advice = self._changed(safe)
        for_bursts = Remark.SIZED_FOR_BURSTS if place_of(safe.consumer) > place_of(even.consumer) else None
        return replace(advice, remark=advice.remark or for_bursts)

    def _safe_saving(self) -> Prediction | Remark | None:
        """The cheapest setting that would do however the messages came within their minutes, or why there is none."""
        scan, minutes, scenario = self.scan, self.minutes, self.scenario
        if traffic_uncounted(scan.hours, minutes, scan.deployment):
            return Remark.UNCOUNTED_TRAFFIC
        if outgrew_minimum(scan.hours, minutes, scan.deployment, scenario.provisioned.eps_per_unit):
            return Remark.OUTGREW_MINIMUM
        if self.history.incidents and scan.change and scan.change.raised:
            return Remark.JUST_RAISED
        bursty = replace(scenario, traffic=bursty_traffic(scan.hours, minutes))
        safe = RankedSettings(bursty).first()
        if not safe or place_of(safe.consumer) > place_of(scenario.consumer):
            return Remark.HIDDEN_BURSTS
        safe = self._with_todays_maximum(bursty, safe)
        return safe if self._is_worthwhile(safe) else None

    def _is_worthwhile(self, choice: Prediction) -> bool:
        return self._saving(self.cost_of(self._live(choice))) >= max(_WORTH_USD, _WORTH_SHARE * self.cost.pollers)

    def _saving(self, then: MonthlyCost) -> float:
        """The monthly saving. It is limited by the bill that each hour's highest poller count would have given."""
        pollers, saving = self.scan.hours.pollers, self.cost.likely - then.likely
        seen = (
            max(pollers_usd_month(float(np.nanmean(pollers))), self.cost.poller_floor) if known(pollers) else math.inf
        )
        return round(min(saving, max(0, saving - max(0, self.cost.pollers - seen))), 2)

    def _live(self, choice: Prediction) -> MappingSetting:
        """The model's batches may be only as full as production's were, which is no reason to change the batch size."""
        chosen, today = choice.consumer.mapping, replace(choice.consumer, mapping=self.scan.deployment.mapping)
        return today.with_scaling(chosen.min_pollers, chosen.max_pollers, chosen.max_concurrency).mapping

    def _with_todays_maximum(self, scenario: Scenario, choice: Prediction) -> Prediction:
        """Keep today's MaximumPollers unless it is too low or does harm. A high maximum costs nothing by itself."""
        chosen, today = choice.consumer.mapping.poller_range, scenario.consumer.mapping.poller_range
        if not (chosen and today) or chosen[0] > today[1] or self._slowed_at:
            return choice
        kept = scenario.predict(choice.consumer.with_mapping(max_pollers=today[1]))
        if today[1] < chosen[1]:
            return kept if not self._at_ceiling and kept.reaches(Goal.UNTHROTTLED) else choice
        is_safe = kept.consumer.max_concurrency <= kept.consumer.concurrency_limit or kept.may_reach(Goal.UNTHROTTLED)
        return kept if is_safe else choice

    def _changed(self, choice: Prediction) -> Recommendation:
        """A new maximum must leave other functions some of the account's concurrency."""
        deployment, reserved = self.scan.deployment, None
        if not choice.consumer.provisioned or _maximum(choice.consumer.mapping) != _maximum(deployment.mapping):
            choice, reserved, _ = contained(replace(self.scenario, traffic=choice.traffic), choice)
            if not reserved and can_take_the_account(choice.consumer):
                return Recommendation(remark=Remark.NEEDS_THE_ACCOUNT)
        setting = self._live(choice)
        lifted = (_maximum(setting) or limits.DEFAULT_MODE_CEILING) > (_cap(deployment) or math.inf)
        cost, remark = self.cost_of(setting), Remark.RAISES_CAP if lifted else None
        return Recommendation(setting, cost, self._saving(cost), remark, reserved_concurrency=reserved)


def _blames_the_setting(incident: Incident) -> bool:
    return incident.cause in ("ramp", "ceiling") or incident.metrics.slowed_by in ("load", "unclear")


def _low_caps(scenario: Scenario) -> tuple[LowCap, ...]:
    """The caps of today that the advice keeps, and that are too low for the busiest minute."""
    mapping, reserved = scenario.consumer.mapping, scenario.consumer.reserved_concurrency
    traffic = scenario.traffic
    rate = float(np.diff(traffic.sent_by(np.arange(0, traffic.duration + MINUTE_S, MINUTE_S))).max()) / MINUTE_S
    running = scenario.default.concurrency_for(rate)
    by_rate = math.ceil(rate / scenario.default.fill / limits.INVOCATIONS_PER_S_PER_CONCURRENCY)
    caps = (
        ("MaximumConcurrency", scenario.cap and mapping.max_concurrency, running),
        ("MaximumPollers", scenario.cap and mapping.max_pollers, scenario.provisioned.units_for(rate)),
        ("ReservedConcurrentExecutions", reserved, max(running, by_rate)),
    )
    return tuple(LowCap(name=name, value=value, needed=need) for name, value, need in caps if value and value < need)


def _maximum(mapping: MappingSetting) -> int | None:
    """The most concurrent invocations that the setting allows, at AWS's documented limits."""
    return mapping.poller_range[1] * limits.POLLER_CONCURRENCY if mapping.poller_range else mapping.max_concurrency


def _cap(deployment: LiveDeployment) -> int | None:
    """Today's maximum concurrency, which may protect a database. None if it allows the whole account."""
    cap = _maximum(deployment.mapping)
    return cap if cap and (deployment.reserved or cap < deployment.concurrency) else None
