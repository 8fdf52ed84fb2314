"""The chance of a miss, where it can be worked out by hand."""

import math

import pytest

from analysis.model.prediction import Prediction
from analysis.model.simulation import simulate
from analysis.spike.certainty import EarlyStop
from analysis.spike.chance import in_the_baseline, without_waiting
from experiment.plan.trial import Spike

BASE = {"name": "s", "size": "1KB", "duration": "1s", "slo": "max < 10s", "profile": [{"rate": 1, "hold": "100s"}]}
ONE_EXPECTED = 1 - math.exp(-1)


@pytest.mark.parametrize(
    ("keys", "chance"),
    [
        ({}, 0),
        ({"duration": "11s"}, 1),
        ({"duration": "p50=1s,p99=10s"}, ONE_EXPECTED),
        ({"duration": "p50=1s,p99=5s", "delay": "5s"}, ONE_EXPECTED),
        ({"record_failures": "1%"}, ONE_EXPECTED),
        ({"errors": "10%", "visibility_timeout": "5s"}, ONE_EXPECTED),  # it takes two failures in a row
        ({"errors": "1%", "slo": "p98 < 10s"}, 1 - 2.5 * math.exp(-1)),  # three or more
        # Ten more of its group wait behind a failure, so one is enough.
        ({"errors": "1%", "slo": "p98 < 10s", "groups": 5, "visibility_timeout": "59s"}, ONE_EXPECTED),
    ],
)
def test_the_chance_of_a_miss_with_no_waiting(keys, chance):
    trial = Spike.model_validate(BASE | keys)
    assert without_waiting(trial, EarlyStop(trial).due) == pytest.approx(chance, abs=0.04)


@pytest.mark.parametrize("keys", [{"duration": "p50=1s,p99=8s"}, {"errors": "2%", "slo": "p98 < 10s"}])
def test_it_agrees_with_the_engine_where_nothing_waits(keys):
    trial = Spike.model_validate(BASE | keys)
    prediction = Prediction.of_trial(trial)
    ages = [simulate(prediction.consumer, prediction.likely.sample, seed).age_s for seed in range(300)]
    missed = sum(age_s >= trial.slo.seconds for age_s in ages) / len(ages)
    assert without_waiting(trial, EarlyStop(trial).due) == pytest.approx(missed, abs=0.08)


@pytest.mark.parametrize(("baseline", "chance"), [(None, 0), (0.02, 1 - math.exp(-0.072)), (50, 0)])
def test_one_failure_spoils_an_hour_of_a_thin_baseline(baseline, chance):
    trial = Spike.model_validate(BASE | {"errors": "0.1%", "slo": "p99 < 10s", "baseline": baseline})
    assert in_the_baseline(trial) == pytest.approx(chance, abs=0.02)
