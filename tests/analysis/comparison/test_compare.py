import math
import random
import subprocess
import sys
from pathlib import Path

import pytest

from analysis.comparison import changes
from analysis.comparison.answer import compare_runs
from analysis.comparison.history import History, PastRun
from command import pollerbench, pollerbench_json
from experiment.errors import Exit, InputError
from samples import capacity, made_up, saved, spike

NOISY = [100, 108, 93, 104, 95, 107, 92, 101]
QUIET = [100, 101, 99, 100.5, 99.5, 100, 101, 99]


@pytest.fixture
def judge(tmp_path):
    """Compares runs that are each a result, a trial or a list of trials."""

    def compare(*runs, **options):
        results = [run if hasattr(run, "trials") else made_up(*run if isinstance(run, list) else [run]) for run in runs]
        return compare_runs(saved(tmp_path, *results), **options)

    return compare


@pytest.mark.parametrize(
    ("earlier", "last", "outcome"),
    [
        ([100], 94, "unchanged"),  # beyond the tolerance, and within the noise that is assumed
        ([100], 92, "regression"),
        ([100], 106, "unchanged"),
        ([100], 109, "improvement"),
        ([100, 88, 112], 89, "unchanged"),  # beyond the tolerance alone
        ([100, 88, 112], 85, "regression"),
        (NOISY[:7], 90, "unchanged"),  # the runs already show more noise than is assumed
        (NOISY[:7], 88, "regression"),
        (NOISY, 90, "unchanged"),
        (NOISY, 85, "regression"),
        (QUIET, 96, "unchanged"),  # within the tolerance
        (QUIET, 94, "regression"),
        ([*QUIET, 10], 90, "regression"),  # one bad week does not hide the next
        ([*QUIET, 10], 100, "unchanged"),
        ([None, 100, None], 90, "regression"),
    ],
)
def test_a_change_counts_only_beyond_both_noise_and_tolerance(judge, earlier, last, outcome):
    comparison = judge(*map(capacity, [*earlier, last]))
    assert [change.outcome for change in comparison.changes] == [outcome]
    assert comparison.exit == (outcome == "regression")
    assert any("assumed to differ by about 2%" in note for note in comparison.notes) == (len(earlier) < 8)


def test_quiet_runs_outweigh_the_assumed_noise(judge):
    assert judge(*map(capacity, [*QUIET * 3, 96.5]), tolerance=0.01).exit == Exit.MISSED


def test_wide_intervals_hide_a_change(judge):
    assert judge(capacity(100, width=0.06), capacity(90, width=0.06)).exit == Exit.PASSED


@pytest.mark.parametrize(
    ("trials", "t"), [(1, 1.895), (5, 2.998), (10, 3.499)]
)  # from a table, at 7 degrees of freedom
def test_the_bound_is_a_prediction_interval_corrected_for_the_trials(judge, trials, t):
    logs = [0.1, -0.1] * 4
    runs = [[capacity(100 * math.exp(log), batch=batch) for batch in range(trials)] for log in [*logs, 0]]
    reach = t * 0.1 * math.sqrt(8 / 7) * math.sqrt(1 + 1 / 8)
    assert judge(*runs).changes[0].low == pytest.approx(100 * math.exp(-reach), rel=1e-4)


@pytest.mark.parametrize(
    ("runs", "drop", "min_found", "shared"),
    [(1, 0.15, 90, False), (2, 0.15, 90, False), (8, 0.1, 85, False), (8, 0.1, 85, True)],
)
def test_noise_of_2_percent_raises_few_alarms_and_hides_few_drops(runs, drop, min_found, shared):
    """Trials stray together if the noise is `shared`."""
    rng, alarms, found = random.Random(0), 0, 0

    def run(slowed=None):
        speeds = [rng.gauss(100, 2)] * 6 if shared else [rng.gauss(100, 2) for _ in range(6)]
        trials = [
            capacity(speed * (1 - drop if batch == slowed else 1), batch=batch) for batch, speed in enumerate(speeds)
        ]
        return PastRun(Path(), made_up(*trials))

    def judge(earlier, last):
        return changes.judge(History(earlier, last, repeats=0), tolerance=0.05)

    for history in range(100):
        earlier = [run() for _ in range(runs)]
        alarms += judge(earlier, run()).exit != Exit.PASSED
        found += judge(earlier, run(history % 6)).changes[history % 6].outcome == "regression"
    assert alarms <= 5
    assert found >= min_found


@pytest.mark.parametrize(
    ("before", "after", "worse"),
    [
        (spike(8), spike(8.7), []),
        (spike(8), spike(9.2), ["age_p99_s"]),
        (spike(0.3), spike(0.5), []),
        (spike(8), spike(4), []),
        (spike(8, most=9), spike(8, most=30), []),
        (spike(8, most=9), spike(8, most=30, slo="max < 1m"), ["age_max_s"]),
        (spike(8), spike(8, processed=940), ["processed_share"]),
        (spike(8, processed=800), spike(8, processed=755), []),
        (spike(8), spike(4, processed=700), ["processed_share"]),
        (spike(8), spike(8, processed=0).model_copy(update={"age_s": None}), ["processed_share"]),
    ],
)
def test_spikes(judge, before, after, worse):
    assert [change.measure for change in judge(before, after).having("regression")] == worse


def test_an_slo_lost_within_the_noise_is_pointed_out(judge):
    comparison = judge(spike(9.9), spike(10.1))
    assert comparison.exit == Exit.PASSED
    assert "sale: the SLO is missed" in comparison.notes[0]


@pytest.mark.parametrize(
    ("verdicts", "eps", "outcome"),
    [
        (["formula", "example"], 100, "regression"),
        (["formula", "neither"], 40, "regression"),
        (["formula", "neither"], 300, "improvement"),
        (["example", "formula"], 100, "improvement"),
        (["formula", "inconclusive"], 100, "unchanged"),
        (["formula", "formula", "neither", "inconclusive", "formula"], 100, "unchanged"),
    ],
)
def test_the_verdict(judge, verdicts, eps, outcome):
    earlier = [made_up(capacity(100), verdict=verdict) for verdict in verdicts[:-1]]
    comparison = judge(*earlier, made_up(capacity(eps), verdict=verdicts[-1]))
    assert (comparison.verdict.outcome, comparison.exit) == (outcome, outcome == "regression")


def test_a_verdict_of_other_voters_is_not_compared(judge):
    wider = made_up(capacity(100), capacity(3, batch=5), verdict="neither")
    assert judge(made_up(capacity(100), verdict="formula"), wider).verdict is None


def test_trials_match_by_settings_and_repeats_are_pooled(judge):
    before = [capacity(100, "old name", window="30s"), capacity(50, "same name", batch=5), capacity(None, batch=1)]
    after = [capacity(80), capacity(84), capacity(5, "same name", batch=6), capacity(9, "mended", batch=1)]
    comparison = judge(before, after)
    assert [(change.trial, change.before, change.after) for change in comparison.changes] == [
        ("slow", pytest.approx(100), 82)
    ]
    assert [(trial.trial, trial.reason) for trial in comparison.unmatched] == [
        ("same name", "no earlier run has its settings"),
        ("mended", "it was invalid in every earlier run"),
        ("same name", "the last run has no trial with its settings"),
    ]


def test_an_invalid_trial_never_passes_and_hides_no_regression(judge):
    comparison = judge([capacity(100), capacity(50, batch=5)], [capacity(80), capacity(None, "spoiled", batch=5)])
    assert (comparison.exit, comparison.invalid) == (Exit.INVALID, ["spoiled"])
    assert "fell by 20.0%" in comparison.headline
    assert judge(capacity(None), capacity(100)).exit == Exit.INVALID


def test_a_run_given_twice_counts_once(tmp_path):
    old, new = saved(tmp_path, made_up(capacity(100)), made_up(capacity(90)))
    comparison = compare_runs([*[old] * 8, new, new / "result.json"])
    assert (len(comparison.runs), comparison.changes[0].noise, comparison.exit) == (2, "assumed", Exit.MISSED)
    assert "same run" in compare_runs([old, old]).headline


def test_drift_is_told_from_noise(judge):
    assert judge(*(capacity(100 * 0.99**week) for week in range(11))).changes[0].drift == pytest.approx(0.99**10 - 1)
    assert judge(*map(capacity, [*NOISY, 92])).changes[0].drift is None


def test_the_command(tmp_path):
    moved = made_up(capacity(92), capacity(9, "new", batch=1), region="eu-west-1", runtime="python3.14")
    runs = saved(tmp_path, made_up(capacity(100)), moved)
    printed = pollerbench("compare", *runs, expect=1).stdout
    assert printed.splitlines()[0].endswith("(emulated, not measured on AWS).")
    for words in ("-8.0%", "from us-east-1 to eu-west-1", "from python3.13 to python3.14", "new: no earlier run"):
        assert words in printed
    document = pollerbench_json("compare", *runs, "--tolerance", "10 %")
    assert (document["evidence"], document["tolerance"]) == ("emulated", 0.1)
    assert "write 5%" in pollerbench("compare", *runs, "--tolerance", "5", expect=2).stderr
    assert "at least two" in pollerbench("compare", runs[0], expect=2).stderr


def test_comparing_imports_nothing_heavy():
    code = "import sys, analysis.comparison.answer, pollerbench.cli.terminal"
    code += "; print(*{'polars', 'plotly', 'scipy', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code]).split() == []


def test_refusals(judge, tmp_path):
    with pytest.raises(InputError, match=r"run000 is emulated and .*run001 is measured on AWS"):
        judge(capacity(100), made_up(capacity(100), evidence="aws"))
    with pytest.raises(InputError, match="no trial in common"):
        judge(capacity(100), capacity(100, batch=5))
    for content, complaint in (("{", "damaged"), ('{"format": 99}', "format 99"), ('{"format": 1}', "run_id")):
        (tmp_path / "run000" / "result.json").write_text(content)
        with pytest.raises(InputError, match=complaint):
            compare_runs([tmp_path / "run000", tmp_path / "run001"])
