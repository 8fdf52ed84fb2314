"""Each part of an age, at a value worked out by hand or measured in a simulated spike."""

from dataclasses import replace

import numpy as np
import pytest

from analysis.model.prediction import Goal
from analysis.model.throughput import FillLimit, Throughput
from analysis.model.traffic import Traffic
from analysis.run.findings import analyse
from analysis.sizing.margins import max_group_share
from analysis.sizing.options import RankedSettings, option_of
from analysis.sizing.scenario import Scenario
from benchmarks import sizing
from benchmarks.runs import simulate_run
from consumers import consumer_of, predict, spike
from experiment.plan.slo import Slo


def recommend(scenario):
    found = RankedSettings(scenario).first()
    return found and option_of(scenario, found)


def recommended(consumer, traffic, slo):
    return recommend(Scenario(consumer, traffic, Slo.parse(slo)))


def test_an_slo_must_hold_in_the_worst_hour_of_two_weeks():
    rates = np.full(14 * 1440, 200.0)
    rates[600::1440] = 2000
    consumer, traffic = consumer_of(duration="1s"), Traffic(np.full(len(rates), 60.0), rates, before=200)
    default = predict(consumer, traffic, "p99 < 10s")
    assert not default.reaches(Goal.LIKELY)
    assert default.likely.sample.start_s % 86_400 == pytest.approx(600 * 60, abs=3600)
    assert predict(consumer, traffic, "p99 < 10s over 14d").reaches(
        Goal.CAUTIOUS
    )  # the spikes are under 1% of all messages
    assert recommended(consumer, traffic, "p99 < 10s").mode == "provisioned"


def test_a_shorter_window_leaves_the_spike_less_calm_traffic_to_hide_in():
    consumer, traffic = consumer_of(duration="250ms"), spike(2000, 3500, baseline=100)
    hour, minute = (predict(consumer, traffic, f"p99 < 1s{over}", 5, 40).age_s for over in ("", " over 1m"))
    assert (hour < 1, minute) == (True, pytest.approx(1500**2 / (2 * 167 * 2000) + 0.27 + 0.25 + 0.4, abs=0.3))


def test_brief_peaks_above_the_ceiling_do_not_pile_up_over_long_traffic():
    def age_s(minutes):
        traffic = Traffic(np.tile([59.0, 1.0], minutes), np.tile([0.25, 25.0], minutes), before=0.25)
        return predict(consumer_of(duration="5.5s", batch=1), traffic, "p99 < 45s", 3, 3).age_s

    assert 5.5 < age_s(120) < 2 * 5.5  # a peak fits in the 30 invocations, so at worst it waits for one to end
    assert age_s(14 * 1440) == pytest.approx(age_s(120), rel=0.1)


def test_brief_peaks_above_a_fifo_groups_ceiling_do_not_pile_up_either():
    def age_s(minutes):
        traffic = Traffic(np.tile([59.0, 1.0], minutes), np.tile([1.0, 60.0], minutes), before=1)
        return predict(consumer_of(duration="500ms..1.5s", groups=4), traffic, "p99 < 45s", 3, 3).cautious_age_s

    assert age_s(1440) == pytest.approx(age_s(120), rel=0.1)
    assert age_s(1440) < 15  # a group's share of a peak is two batches


def test_chance_piles_messages_up_for_as_long_as_full_use_lasts():
    consumer = consumer_of(duration="5.5s", batch=1)
    full = 3 * Throughput(consumer.with_scaling(2)).eps_per_unit
    minute, hour = (predict(consumer, spike(full, hold_s), "p99 < 45s", 3, 3).cautious_age_s for hold_s in (60, 3600))
    assert hour > 2 * minute


@pytest.mark.parametrize("keys", [{}, {"groups": 500}])
def test_delivery_known_to_be_in_order_keeps_the_allowance_for_bad_luck(keys):
    consumer, traffic = consumer_of(duration="p50=200ms,p99=2s", **keys), spike(20, 60)
    unknown, known = (predict(one, traffic, "max < 1m", 10, 20) for one in (consumer, consumer.assuming(disorder=0)))
    assert known.cautious_age_s > 1.2 * known.age_s  # nothing waits, so this is luck and not order
    assert known.cautious_age_s == pytest.approx(unknown.cautious_age_s, abs=0.01)


def test_a_known_behaviour_replaces_the_guess_in_both_ages(monkeypatch):
    monkeypatch.setattr("analysis.model.sample.WORK", 10**9)  # a share of the consumer would add scatter of its own
    consumer, traffic = consumer_of(duration="250ms"), spike(5000, 300)
    known = [{}, {"disorder": 1}, {"disorder": 1, "scale_lag": 0.25}, {"disorder": np.inf, "scale_lag": 5}]
    nothing, in_order, as_likely, as_cautious = (
        predict(consumer.assuming(**keys), traffic, "p99 < 1m", 5, 100) for keys in known
    )
    assert as_likely.cautious_age_s < in_order.cautious_age_s - 3 < nothing.cautious_age_s - 10
    assert as_likely.cautious_age_s == pytest.approx(nothing.age_s, rel=0.02)
    assert as_cautious.age_s == pytest.approx(nothing.cautious_age_s, rel=0.05)


def test_a_backlog_likely_leaves_no_small_batch_waiting_out_its_window():
    plain, windowed = (
        predict(consumer_of(duration="1s", **window), spike(1200, 10), "p99.9 < 1m", 2, 40)
        for window in ({}, {"batch_window": "5s"})
    )
    assert windowed.age_s == pytest.approx(plain.age_s, abs=0.5)


def test_a_fifo_groups_turn_likely_passes_during_a_long_wait_for_the_mapping():
    standard, fifo = (
        predict(consumer_of(duration="2s", batch=1, **keys), spike(200, 20), "p90 < 1m", 2, 100)
        for keys in ({}, {"groups": 500})
    )
    assert standard.backlog.max_wait_s > 10
    assert fifo.age_s == pytest.approx(standard.age_s, abs=0.4)
    assert fifo.cautious_age_s > fifo.age_s + 1


def test_a_fast_function_can_meet_an_slo_of_one_second():
    assert recommended(consumer_of(duration="5ms"), spike(1, 3600), "p99 < 1s").mode == "default"
    consumer, traffic = consumer_of(duration="50ms"), spike(5000, 600, baseline=500)
    # The peak needs 50 pollers, and 1% of its messages may meet the ramp.
    assert 38 <= recommended(consumer, traffic, "p99 < 1s").min_pollers <= 50
    assert 45 <= recommended(consumer, traffic, "max < 1s").min_pollers <= 51  # chance can add to a full load


def test_cold_starts_count_only_for_the_messages_that_meet_them():
    consumer, traffic = consumer_of(duration="100ms", init="3s"), spike(100, 3600)
    assert predict(consumer, traffic, "p99 < 1s", 10, 20).cautious_age_s < 0.3
    assert 3.3 < predict(consumer, traffic, "max < 1s", 10, 20).age_s < 6


def test_the_scalers_lag_and_steps_count_only_under_a_backlog():
    consumer, traffic = consumer_of(duration="250ms"), spike(2000, 60)
    for slower in (consumer.assuming(scale_lag=11), consumer.assuming(scale_every=20)):
        assert (
            predict(slower, traffic, "p99 < 1s", 5, 40).age_s > predict(consumer, traffic, "p99 < 1s", 5, 40).age_s + 5
        )
        assert predict(slower, traffic, "p99 < 1s", 30, 40).age_s < 0.7


@pytest.mark.parametrize(("slo", "seconds"), [("p50", 0.18), ("p99", 1.4), ("p99.9", 2.74)])
def test_a_tail_counts_at_the_slos_own_percentile(slo, seconds):
    prediction = predict(consumer_of(duration="p50=180ms,p99=1.4s"), spike(200, 3600), f"{slo} < 1s", 50, 50)
    assert prediction.age_s == pytest.approx(seconds + 0.02, rel=0.05)


def test_the_cautious_age_allows_for_luck_when_a_window_holds_few_batches():
    consumer = consumer_of(duration="p50=1s,p99=8s")
    few, many = (predict(consumer, spike(100, hold_s), "p99 < 8.7s", 100, 100) for hold_s in (3, 3600))
    assert few.cautious_age_s > 1.2 * many.cautious_age_s
    assert many.cautious_age_s == pytest.approx(many.age_s, rel=0.1)  # four runs leave some doubt


def test_a_retry_counts_when_failures_are_more_than_the_slo_lets_be_late():
    consumer, traffic = (
        replace(consumer_of(duration="1s", record_failures="0.5%"), visibility_timeout=30),
        spike(50, 3600),
    )
    assert predict(consumer, traffic, "p99 < 1s", 20, 20).cautious_age_s < 1.3
    assert predict(consumer, traffic, "p99.9 < 1s", 20, 20).cautious_age_s == pytest.approx(31.1, abs=0.3)
    whole_batches = consumer_of(duration="1s", record_failures="0.5%", partial_batch=False)
    assert Throughput(whole_batches).error_share(10) == pytest.approx(1 - 0.995**10)


def test_a_fifo_message_waits_for_its_groups_batch_in_flight():
    consumer, traffic = consumer_of(duration="5s", groups=20), spike(20, 30, baseline=5)
    assert recommended(consumer, traffic, "p99 < 8s") is None
    assert predict(consumer, traffic, "p99 < 8s", 10, 10).age_s == pytest.approx(10, abs=0.3)


def test_hot_groups_have_queues_of_their_own():
    even, traffic = consumer_of(duration="180ms", groups=400), spike(600, 900)
    hot = predict(consumer_of(duration="180ms", groups=400, hot_groups="3=50%"), traffic, "p99 < 8s", 20, 40)
    assert hot.longest_wait.max_wait_s == pytest.approx(900, rel=0.01)  # each gets 100 and clears 50
    assert hot.age_s == pytest.approx(882, rel=0.01)
    passing = predict(even, traffic, "p99 < 8s", 20, 40)
    assert max_group_share(Scenario(even, traffic, passing.slo), passing) == pytest.approx(50 / 600, rel=0.1)


@pytest.mark.parametrize(
    ("keys", "fill", "limit"),
    [
        ({"size": "1KB", "batch": 1000}, 100, FillLimit.POLLS),
        ({"size": "64KB", "batch": 1000, "batch_window": "2s"}, 32, FillLimit.BYTES),
        ({"size": "1MB", "batch": 10}, 5, FillLimit.PAYLOAD),
        ({"batch": 100, "groups": 3}, 30, FillLimit.GROUPS),
        ({"batch": 1000, "batch_window": "10s"}, 1000, None),
    ],
)
def test_a_batch_fills_only_as_far_as_its_limits_allow(keys, fill, limit):
    throughput = Throughput(consumer_of(duration="30s", min_pollers=2, **keys))
    assert (throughput.fill, throughput.fill_limit) == (fill, limit)


def test_thin_batches_use_up_the_concurrency_of_a_slow_function():
    consumer, traffic = consumer_of(size="1KB", duration="30s", batch=1000), spike(500, 90)
    assert recommended(consumer, traffic, "p99 < 33.3s") is None
    assert predict(consumer, traffic, "p99 < 33.3s", 16, 16).age_s == pytest.approx(57.4, rel=0.05)  # as emulated


def test_a_window_may_hold_a_message_for_20_seconds_on_a_quiet_queue_only():
    consumer = consumer_of(size="1KB", duration="100ms", batch=2, batch_window="5s")
    assert predict(consumer, spike(0.01, 3600), "max < 10s").age_s == pytest.approx(20.3, abs=0.2)
    assert predict(consumer, spike(10, 3600), "max < 10s").reaches(Goal.CAUTIOUS)


def test_a_standing_backlog_is_cleared_by_a_mapping_that_starts_cold():
    prediction = predict(consumer_of(duration="2s", batch=1, backlog=200_000), spike(0, 1), "max < 10m")
    assert prediction.backlog.end_s == pytest.approx(447, abs=1)
    assert prediction.age_s == pytest.approx(446, abs=2)


SPIKES = {
    "a group's batch in flight": 'duration="5s"\ngroups=20\nmin_pollers=4\nprofile=[{rate=20,hold="30s"}]',
    "thin batches": 'duration="8s"\nmin_pollers=6\nmax_pollers=6\nprofile=[{rate=50,hold="30s"}]',
    "hot groups": 'duration="180ms"\ngroups=40\nhot_groups="1=50%"\nmin_pollers=4\nprofile=[{rate=200,hold="10s"}]',
    "cold starts": 'duration="100ms"\ninit="3s"\nmin_pollers=30\nprofile=[{rate=100,hold="20s"}]',
    "retries": 'duration="100ms"\nrecord_failures="3%"\nmin_pollers=4\nprofile=[{rate=100,hold="20s"}]',
    "backlog": 'duration="1s"\nbacklog=3000\nprofile=[{rate=10,hold="5s"}]',
}


@pytest.mark.parametrize("keys", SPIKES.values(), ids=SPIKES)
def test_a_simulated_spike_has_the_predicted_age(keys, tmp_path):
    folder = simulate_run(f'[[trial]]\nsize="3KB"\nslo="p99 < 1s"\n{keys}', [], tmp_path / "run")
    (trial,) = analyse(folder).result.trials
    assert trial.slo_age_s == pytest.approx(trial.model.slo_age_s, rel=0.15)
    assert trial.slo_age_s < trial.model.slo_age_random_s


def test_the_benchmarks_run_and_can_miss(monkeypatch):
    assert sizing.accuracy(range(3, 4))
    small = range(24, 25)  # a workload that is quick to size
    assert sizing.proofs(small)
    monkeypatch.setattr(sizing, "EMULATORS", {"a slow poller": ["slots=1", "polls=1", "default_ramp=1"]})
    assert not sizing.proofs(small)


@pytest.mark.parametrize("traffic", [spike(1_000_000, 1), Traffic(np.array([1, 86_400.0]), np.array([1e6, 0]))])
def test_the_last_message_of_a_burst_waits_for_all_of_it_however_long_that_takes(traffic):
    prediction = predict(consumer_of(duration="250ms"), traffic, "max < 1s", 2, 2)
    assert prediction.age_s == pytest.approx(1_000_000 / 200, rel=0.01)


def test_windows_with_less_than_a_message_each_are_still_judged():
    traffic = Traffic(np.array([3600.0, 600]), np.array([0, 0.01]))
    assert predict(consumer_of(duration="2s"), traffic, "p90 < 1s over 1s").age_s == pytest.approx(2.2, abs=0.2)


@pytest.mark.parametrize("setting", ["", "min_pollers=4", "min_pollers=9", "min_pollers=21"])
@pytest.mark.parametrize("duration", ["10ms", "43ms"])
def test_a_fast_function_has_no_environment_to_use_again_until_one_has_started(duration, setting, tmp_path):
    keys = f'duration="{duration}"\ninit="4s"\n{setting}\nprofile=[{{rate=1200,hold="10s"}}]'
    folder = simulate_run(f'[[trial]]\nsize="1KB"\nslo="max < 7s"\n{keys}', [], tmp_path / "run")
    (trial,) = analyse(folder).result.trials
    assert trial.slo_age_s == pytest.approx(trial.model.slo_age_s, rel=0.15)
    assert trial.slo_age_s < trial.model.slo_age_random_s


def test_the_cautious_age_covers_even_sending_where_that_is_worse():
    """With groups in turn, the queue often has none to give, and a slow scaler never sees that it is behind."""
    consumer = consumer_of(duration="20ms..59ms", groups=49, batch=1, min_pollers=52, max_pollers=160)
    unknown, slow = (predict(one, spike(800, 12), "p99 < 5.5s") for one in (consumer, consumer.assuming(scale_lag=5)))
    assert unknown.cautious_age_s >= slow.age_s > 1.1 * unknown.cautious.unlucky_age_s
