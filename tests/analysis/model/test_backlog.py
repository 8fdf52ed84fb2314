"""The closed form and the engine against simulations that share none of their arithmetic."""

import random
from collections import deque

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from analysis.model import traffic as traffic_module
from analysis.model.backlog import Scaler, backlog_of
from analysis.model.prediction import Prediction
from analysis.model.traffic import Traffic
from analysis.run.findings import analyse
from analysis.spike.figures import model_spike
from benchmarks.runs import simulate_run
from consumers import consumer_of
from experiment.plan.profile import Profile
from experiment.plan.slo import Slo

TICK_S = 0.01


def traffic_of(steps, **ends):
    return Traffic.of(Profile((seconds, rate, rate) for seconds, rate in steps), **ends)


def waits_at(traffic, scaler, percentile, disorder=0, scale_down=10**6):
    """From the engine, set to be as like a fluid as it can be: many pollers of one message each, and no other time."""
    each = 10  # messages a second
    consumer = consumer_of(duration="1ms", batch=1).with_scaling(scaler.floor // each, scaler.ceiling // each)
    scaling = {"ramp": 60 * scaler.growth / each, "scale_lag": 0, "scale_down": scale_down}
    consumer = consumer.assuming(overhead=0, cold_start=0, disorder=disorder, **scaling)
    return Prediction(consumer, traffic, Slo(percentile, 1, 10**6)).age_s


def brute_force(steps, scaler, before=0, pick=None):
    """Each message's wait, and the largest backlog. `pick` chooses the next message; by default, the oldest."""
    capacity = min(max(scaler.floor, before), scaler.ceiling)
    rates = deque(rate for seconds, rate in steps for _ in range(round(seconds / TICK_S)))
    queue, waits, now, due, credit, largest = [], [], 0, 0, 0, 0
    while rates or queue:
        rate = rates.popleft() if rates else 0
        arrivals, due = divmod(due + rate * TICK_S, 1)
        queue += [now] * int(arrivals)
        services, credit = divmod(credit + capacity * TICK_S, 1)
        for _ in range(min(int(services), len(queue))):
            waits.append(now - queue.pop(pick(len(queue)) if pick else 0))
        largest, now = max(largest, len(queue)), now + TICK_S
        capacity = min(scaler.ceiling, capacity + scaler.growth * TICK_S if queue else max(scaler.floor, rate))
    return np.array(waits), largest


@settings(max_examples=30)
@given(
    steps=st.lists(st.tuples(st.integers(1, 6), st.sampled_from([0, 300, 700, 1200])), max_size=4),
    floor=st.sampled_from([100, 500]),
    ceiling=st.sampled_from([600, 900, 3000]),
    growth=st.sampled_from([30, 170]),
    before=st.sampled_from([0, 400]),
)
def test_backlog_and_waits_oldest_first_match_a_simulation(steps, floor, ceiling, growth, before):
    steps, scaler = [(3, 1000), *steps], Scaler(floor, ceiling, growth)
    backlog = backlog_of(traffic_of(steps, before=before), scaler)
    waits, largest = brute_force(steps, scaler, before)
    assert backlog.peak == pytest.approx(largest, rel=0.02, abs=15)
    assert backlog.max_wait_s == pytest.approx(waits.max(), rel=0.02, abs=0.05)
    if not before:  # with a baseline, the messages of its warm-up count too
        assert waits_at(backlog.traffic, scaler, 90) == pytest.approx(np.percentile(waits, 90), rel=0.02, abs=0.05)


@pytest.mark.parametrize(
    ("steps", "scaler"),
    [
        ([(40, 1000)], Scaler(200, 2000, 50)),
        ([(20, 1000), (40, 100)], Scaler(200, 500, 50)),
        ([(10, 1500), (5, 0), (10, 900), (30, 100), (10, 1200)], Scaler(300, 1400, 60)),
    ],
    ids=["ramp", "ceiling", "several spikes"],
)
def test_waits_in_random_order_match_a_simulation(steps, scaler):
    traffic = traffic_of(steps)
    waits, _ = brute_force(steps, scaler, pick=random.Random(0).randrange)
    shuffled = {"disorder": np.inf, "scale_down": None if len(steps) == 1 else 10**6}  # down to the rate, at once
    for percentile in (75, 90, 99, 99.9):
        assert waits_at(traffic, scaler, percentile, **shuffled) == pytest.approx(
            np.percentile(waits, percentile), rel=0.04
        )
    assert waits_at(traffic, scaler, 100, **shuffled) == pytest.approx(waits.max(), rel=0.1)
    assert waits_at(traffic, scaler, 99, **shuffled) > 1.3 * waits_at(traffic, scaler, 99)


def test_a_backlog_from_a_jump_is_the_triangle_under_the_growing_capacity():
    traffic = traffic_of([(10, 900), (20, 50), (10, 2000)], before=100)
    assert backlog_of(traffic, Scaler(1000, 5000, 200)).peak == 1000**2 / (2 * 200)


@pytest.mark.parametrize("seed", range(3))
def test_condensed_traffic_keeps_its_messages_its_peak_and_its_longest_wait(seed, monkeypatch):
    draw = np.random.default_rng(seed)
    rates = draw.poisson(2000 + 1500 * np.sin(np.arange(100_000) / 13_751)).astype(float)
    for start in draw.integers(99_000, size=40):
        rates[start : start + draw.integers(1, 90)] += draw.uniform(0, 4000)
    scaler = Scaler(1000, 20_000, 170)
    short = backlog_of(Traffic(np.ones(len(rates)), rates), scaler)
    monkeypatch.setattr(traffic_module, "_MAX_STEPS", len(rates))
    whole = backlog_of(Traffic(np.ones(len(rates)), rates), scaler)
    assert len(short.traffic.rates) < len(rates) / 3
    assert (short.traffic.total, short.traffic.peak) == pytest.approx((whole.traffic.total, whole.traffic.peak))
    assert short.max_wait_s == pytest.approx(whole.max_wait_s, rel=0.02)


def test_a_ramp_that_capacity_can_follow_leaves_no_backlog_to_speak_of():
    scaler = Scaler(100, 10_000, 100)
    slow, fast = (backlog_of(Traffic.of(Profile([(seconds, 100, 2100)])), scaler) for seconds in (40, 10))
    assert slow.peak < 1
    assert fast.peak == pytest.approx((200 - 100) * 10**2 / 2, rel=0.01)


SPIKES = {
    "cold pollers": ('size="3KB"\nduration="250ms"\nmin_pollers=2', '{rate=1200,hold="12s"}'),
    "baseline": ('size="3KB"\nduration="250ms"\nmin_pollers=5', '{rate=300,hold="3s"},{rate=2000,hold="12s"}'),
    "default mode": ('size="3KB"\nduration="1s"', '{rate=1000,hold="20s"}'),
    "slow function": ('size="3KB"\nduration="2s"\nmin_pollers=4', '{rate=1200,hold="15s"}'),
    "capped": ('size="3KB"\nduration="500ms"\nmax_concurrency=20', '{rate=800,hold="15s"}'),
    "large messages": ('size="64KB"\nduration="100ms"\nmin_pollers=5', '{rate=500,hold="20s"}'),
    "batch of one": ('size="1KB"\nduration="100ms"\nbatch=1\nmin_pollers=5', '{rate=300,hold="16s"}'),
    "ramp, uneven": ('size="3KB"\nduration="100ms..900ms"\nmin_pollers=2', '{rate=2000,ramp="5s",hold="8s"}'),
    "FIFO": ('size="3KB"\nduration="1s"\ngroups=30', '{rate=600,hold="20s"}'),
    "twice": (
        'size="3KB"\nduration="250ms"\nmax_pollers=5',
        '{repeat=2,steps=[{rate=1000,hold="8s"},{rate=100,hold="4s"}]}',
    ),
}


@pytest.mark.parametrize(("trial_keys", "profile"), SPIKES.values(), ids=SPIKES)
def test_the_model_predicts_an_emulated_spike(trial_keys, profile, tmp_path):
    folder = simulate_run(f"[[trial]]\n{trial_keys}\nprofile=[{profile}]", [], tmp_path / "run")
    (trial,), (measured,) = folder.plan.trials, analyse(folder).result.trials
    model, each_second = model_spike(trial)
    assert measured.peak_backlog > 2 * trial.load.peak  # large enough that a model of zero would fail
    assert model.peak_backlog == pytest.approx(measured.peak_backlog, rel=0.1, abs=1.5 * trial.load.peak)
    assert measured.model == model
    assert each_second.max() == pytest.approx(model.peak_backlog, rel=0.02)
    assert (each_second[0], round(each_second[-1])) == (0, 0)


def test_a_queue_that_only_rounding_left_is_a_spell_of_its_own():
    backlog = backlog_of(traffic_of([(600, 100 + 1e-7), (60, 10)], before=100), Scaler(20, 100, 1))
    assert (backlog.start.tolist(), backlog.spells.tolist()) == ([600], [0])
    assert backlog.max_wait_s == pytest.approx(0, abs=1e-5)
