"""The SLO's statistic in its worst window, against sorting each window."""

import math

import numpy as np
import pytest

from analysis import windows
from analysis.spike import ages
from experiment.plan.slo import Slo


def by_sorting(age_s, seconds, unprocessed, slo, spared):
    worst = 0
    for start in range(max(1, len(unprocessed) - slo.window + 1)):
        lost = unprocessed[start : start + slo.window].sum()
        inside = age_s[(seconds >= start) & (seconds < start + slo.window)]
        if ranked := [0] * min(lost, spared) + sorted(inside) + [math.inf] * (lost - spared):
            worst = max(worst, ranked[math.ceil(round(slo.percentile * len(ranked) / 100, 6)) - 1])
    return None if worst == math.inf else worst


@pytest.mark.parametrize("seed", range(40))
def test_the_worst_window_is_found(seed):
    draw = np.random.default_rng(seed)
    slo = Slo(draw.choice([50, 90, 99, 100]), 1, int(draw.choice([1, 5, 20, 60])))
    seconds = draw.choice(30, 400, p=draw.dirichlet(np.full(30, 0.5)))
    age_s, unprocessed, spared = draw.exponential(1, 400).round(1) + 0.1, draw.poisson(seed % 2 * 0.1, 30), seed % 3
    expected = by_sorting(age_s, seconds, unprocessed, slo, spared)
    assert windows.worst_age(age_s, seconds, unprocessed, slo, spared) == expected
    if slo.window >= 30:
        assert ages.slo_age(age_s, unprocessed.sum(), slo, min(spared, unprocessed.sum())) == expected


@pytest.mark.parametrize("seed", range(40))
def test_a_baseline_counts_as_if_it_were_sent_and_on_time(seed):
    draw = np.random.default_rng(seed)
    slo, rate = Slo(draw.choice([50, 90, 99, 100]), 1, int(draw.choice([2, 5, 20, 30]))), int(draw.integers(1, 9))
    seconds, age_s = draw.choice(30, 400, p=draw.dirichlet(np.full(30, 0.5))), draw.exponential(1, 400).round(1) + 0.1
    around = np.repeat(np.r_[: slo.window, slo.window + 30 : 2 * slo.window + 30], rate)
    all_ages, all_seconds = np.r_[age_s, np.full(len(around), age_s.min())], np.r_[seconds + slo.window, around]
    expected = by_sorting(all_ages, all_seconds, np.zeros(2 * slo.window + 30, int), slo, 0)
    assert windows.worst_age(age_s, seconds, np.zeros(30, int), slo.amid(rate)) == expected
