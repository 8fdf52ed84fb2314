"""A sample of large or long traffic gives the age that a simulation of all of it does."""

import numpy as np
import pytest

from analysis.model import sample
from analysis.model.prediction import Prediction
from analysis.model.stretches import Pick, Stretches
from analysis.model.traffic import Traffic
from consumers import consumer_of, predict, spike
from experiment.plan.slo import Slo

TAIL = {"size": "p50=3KB,p99=40KB", "duration": "p50=180ms,p99=1.4s", "init": "1.8s"}
ROWS = np.random.default_rng(0).lognormal(4.5, 0.5, 300)
CASES = {
    "a steady peak": (consumer_of(**TAIL, min_pollers=12), spike(2000, 900, 200), "p99 < 10s", "skips"),
    "a large consumer": (consumer_of(duration="250ms", min_pollers=50), spike(15_000, 100), "p99 < 1m", "share"),
    "a large one in default mode": (consumer_of(duration="1s"), spike(5000, 200), "p90 < 1m", "share"),
    "a long backlog": (consumer_of(duration="1s", backlog=10**6, max_concurrency=40), spike(0, 1), "max < 1h", "pace"),
    "hot groups": (consumer_of(duration="250ms", groups=99, hot_groups="3=50%"), spike(600, 2000), "p99 < 1h", "pace"),
    "five hours": (consumer_of(duration="1s"), Traffic(np.full(300, 60.0), ROWS, 90), "p99 < 10s", "start_s"),
}


def whole(prediction, monkeypatch):
    monkeypatch.setattr(sample, "WORK", 10**9)
    monkeypatch.setattr(Stretches, "picked", lambda _, pick: [(0, prediction.traffic.duration)] * (pick == Pick.WORST))
    return Prediction(prediction.consumer, prediction.traffic, prediction.slo)


@pytest.mark.parametrize(("consumer", "traffic", "slo", "step"), CASES.values(), ids=CASES)
def test_each_step_keeps_the_age(consumer, traffic, slo, step, monkeypatch):
    sampled = predict(consumer, traffic, slo)
    taken = sampled.likely.sample
    assert {"skips": taken.skips, "share": taken.share < 1, "pace": taken.pace > 1, "start_s": taken.start_s > 0}[step]
    likely_s, cautious_s = sampled.age_s, sampled.cautious_age_s
    exact = whole(sampled, monkeypatch)
    assert len(exact.likely.sample.sent) > 3 * len(taken.sent)
    assert likely_s == pytest.approx(exact.likely.first.age_s, rel=0.05)
    assert exact.glance.age_s <= 1.02 * cautious_s < 1.5 * exact.glance.age_s


@pytest.mark.parametrize(
    ("keys", "traffic", "slo"),
    [
        ({"duration": "1s", "batch": 1}, Traffic(np.r_[[1.0] * 240, 600, 120], np.r_[1:451:240j, 5, 250]), "p99 < 15s"),
        ({"duration": "300ms", "errors": "5%", "partial_batch": False, "backlog": 800_000}, spike(0, 1), "p99 < 12m"),
        ({"duration": "100ms", "errors": "0.5%", "groups": 500, "batch": 1}, spike(600, 600), "p90 < 20m"),
        ({"duration": "p50=100ms,p99=4s", "batch": 1, "max_concurrency": 40}, spike(106, 3300, 106), "p99 < 8s"),
    ],
    ids=["a peak after a lull", "a back-off after errors", "blocked groups", "near the ceiling"],
)
def test_a_sample_keeps_what_its_steps_could_hide_or_magnify(keys, traffic, slo, monkeypatch):
    sampled = predict(consumer_of(**keys), traffic, slo)
    assert sampled.likely.sample.work > sample.WORK or sampled.likely.sample.skips
    age_s = sampled.age_s
    assert age_s == pytest.approx(whole(sampled, monkeypatch).likely.median_age_s, rel=0.15)


def test_a_backlog_that_the_closed_form_misses_is_not_skipped(monkeypatch):
    """A scaler with steps takes away too much whenever the queue is empty, and so falls behind again and again."""
    sampled = predict(consumer_of(duration="1s").assuming(scale_every=30), spike(600, 3000, 600), "p90 < 1m")
    assert sampled.backlog.never_stands
    age_s = sampled.age_s
    assert age_s == pytest.approx(whole(sampled, monkeypatch).likely.first.age_s, rel=0.05)
    assert age_s > 20


def test_the_rare_tail_of_what_is_left_out_still_counts():
    prediction = predict(consumer_of(duration="p50=180ms,p99=1.4s"), spike(3000, 36_000), "max < 1m", 40, 40)
    slowest = prediction.consumer.workload.duration.quantile(1 - 1 / (300 * 36_000))
    assert prediction.age_s > 0.95 * slowest > 1.3 * prediction.likely.median_age_s


@pytest.mark.parametrize(
    ("keys", "traffic"),
    [
        ({"batch": 1000}, Traffic(np.ones(3000), np.random.default_rng(0).uniform(4e5, 1e6, 3000))),
        ({"groups": 10**9}, spike(10**6, 3600)),
        ({"backlog": 10**9, "max_concurrency": 2}, spike(0, 1)),
    ],
)
def test_no_traffic_is_too_large(keys, traffic):
    prediction = predict(consumer_of(duration="5ms", **keys), traffic, "p99 < 1m")
    assert len(prediction.likely.sample.sent) <= sample.MAX_MESSAGES + 1
    assert prediction.likely.first.age_s > 0.025


@pytest.mark.parametrize("seed", [6, 9, 11])
def test_the_worst_of_many_hours_that_are_alike_is_found_where_the_closed_form_picks_another(seed, monkeypatch):
    rows = np.random.default_rng(seed).lognormal(2.5, 0.7, 720)
    sampled = predict(consumer_of(duration="1s", batch=1), Traffic(np.full(720, 60.0), rows, rows[0]), "p99 < 10s")
    assert sampled.likely.sample.traffic.duration < sampled.traffic.duration / 4
    picked_s, likely_s, cautious_s = sampled.likely.median_age_s, sampled.age_s, sampled.cautious_age_s
    exact = whole(sampled, monkeypatch)
    assert picked_s < likely_s == pytest.approx(exact.age_s, rel=0.02)
    assert cautious_s > exact.glance.age_s


def test_repeated_spikes_do_not_hide_a_climb_that_fares_worse():
    climb = np.full(1440, 10.0)
    climb[1320:1322] = 75, 140
    spikes = climb.copy()
    spikes[60:1200:180] = 85
    alone, among = (
        predict(consumer_of(duration="1s", batch=1), Traffic(np.full(1440, 60.0), rows, 10), "p99 < 6s", 3, 34)
        for rows in (climb, spikes)
    )
    assert among.cautious_age_s >= 0.95 * alone.cautious_age_s > 6


def test_a_climb_is_kept_whole_where_repeated_spikes_jump_as_far():
    rows = np.full(1440, 10.0)
    rows[60:700:180] = 80
    rows[1140:1142], rows[1320:1323] = (60, 111), (61, 111, 162)
    sampled = predict(consumer_of(duration="1s", batch=1), Traffic(np.full(1440, 60.0), rows, 10), "p99 < 5.5s", 3, 48)
    jumps = Stretches(sampled.throughput, sampled.backlog, sampled.slo).picked(Pick.JUMPS)
    assert any(start_s <= 1320 * 60 and end_s > 1322 * 60 for start_s, end_s in jumps)
    assert sampled.cautious_age_s > 5.5


def test_the_age_on_long_traffic_is_the_same_whether_or_not_it_meets_the_slo():
    traffic = Traffic(np.full(720, 60.0), np.random.default_rng(6).lognormal(2.5, 0.7, 720), 12)
    missed, met = (predict(consumer_of(duration="1s", batch=1), traffic, f"p99 < {limit}") for limit in ("1s", "1h"))
    assert (missed.age_s, missed.cautious_age_s) == (met.age_s, met.cautious_age_s)


def test_the_hour_that_reaches_into_the_baseline_is_picked_from_a_long_peak(monkeypatch):
    traffic = Traffic(np.array([4500.0, 20, 4500]), np.array([30.0, 90, 30]), 0.5)
    sampled = Prediction(consumer_of(duration="1s", batch=1), traffic, Slo.parse("p95 < 1m").amid(0.5))
    picked_s = sampled.likely.median_age_s
    assert picked_s == pytest.approx(whole(sampled, monkeypatch).age_s, rel=0.05)


def test_a_stretch_lasts_until_a_scaler_with_steps_has_cleared_it(monkeypatch):
    traffic = Traffic(np.array([7200.0, 4000, 7200]), np.array([10.0, 130, 129]), 10)
    sampled = predict(consumer_of(duration="1s", batch=1, min_pollers=10).assuming(scale_every=60), traffic, "p99 < 5m")
    picked_s = sampled.glance.age_s
    assert picked_s == pytest.approx(whole(sampled, monkeypatch).glance.age_s, rel=0.25)
