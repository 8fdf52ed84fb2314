"""What a calibration file means to the model, and how a bad one is refused."""

import math
import re

import pytest

from analysis.sizing.inputs.scenario import read_scenario
from benchmarks.runs import simulate_run
from command import ROOT, pollerbench, pollerbench_json
from experiment.calibration import read_calibration
from experiment.errors import InputError

HEAD = 'format = 1\nevidence = "aws"\nregion = "eu-west-1"\ndate = 2027-01-04\n'
CONFIRMED = f"{HEAD}confirmed = true\nprediction_error = 0.04\n"
SLOTS = "[behaviours]\nslots = { value = 5, low = 4, high = 5 }\n"
WORKLOAD = {"size": "2KB", "duration": "1s", "peak": "300", "hold": "20s", "slo": "p99 < 9s"}


def written(tmp_path, text, encoding="utf-8"):
    (tmp_path / "calibration.toml").write_text(text, encoding=encoding)
    return tmp_path / "calibration.toml"


def test_the_released_format_opens_whole():
    path = ROOT / "tests/formats/calibration/1.toml"
    assert read_calibration(path).text() == path.read_text()


@pytest.mark.parametrize(
    ("key", "figure", "likely", "worst"),
    [
        ("ramp", "value = 90, low = 88, high = 93", 90, 88),
        ("scale_lag", "value = 2, low = 1, high = 3", 2, 3),
        ("scale_lag", "low = 1, high = 14", 14, 14),
        ("polls", "low = 13", 13, 13),
        ("ramp", "high = 0.5", 0.5, 0.5),
        ("disorder", "low = 30", math.inf, math.inf),
        ("scale_every", "low = 20", 60, 60),
        ("scale_every", "low = 75", 75, 75),
        ("slots", "high = 500", 10, 10),
        ("scale_lag", "low = 0", 5, 5),
    ],
)
def test_answers_take_the_value_and_the_worse_end(tmp_path, key, figure, likely, worst):
    path = written(tmp_path, f"{CONFIRMED}[behaviours]\n{key} = {{ {figure} }}")
    consumer = read_scenario(WORKLOAD | {"measured": [path]}).consumer
    assert (getattr(consumer.behaviours, key), getattr(consumer.cautious.behaviours, key)) == (likely, worst)


def test_an_assumption_and_a_trial_of_the_same_workload_outrank_it(tmp_path):
    path = written(tmp_path, f"{CONFIRMED}{SLOTS}ramp = {{ value = 50, low = 40, high = 60 }}", "utf-8-sig")
    assert read_scenario(WORKLOAD | {"measured": [path]}).evidence == "aws"
    assert read_scenario(WORKLOAD | {"measured": [path], "assume": ["slots=7"]}).consumer.cautious.behaviours.slots == 7

    run = simulate_run('[[trial]]\nsize = "2KB"\nduration = "1s"\nwindow = "10s"', ["slots=8"], tmp_path / "run").path
    pollerbench("report", run)
    for measured in ([path, run], [run, path]):
        scenario = read_scenario(WORKLOAD | {"measured": measured})
        assert scenario.provisioned.eps_per_unit == pytest.approx(80 / 1.02, rel=0.02)
        assert (scenario.consumer.cautious.behaviours.ramp, scenario.evidence) == (40, "emulated")


def test_an_unconfirmed_one_lengthens_the_cautious_age_by_its_error(tmp_path):
    needed = "polls = { low = 10 }\nbandwidth = { low = 1048576 }\nramp = { low = 100 }\n"

    def age_s(head, figures=SLOTS + needed):
        scenario = read_scenario(WORKLOAD | {"measured": [written(tmp_path, head + figures)]})
        return scenario.predict(scenario.consumer.with_scaling(4, 10)).cautious_age_s

    unconfirmed = f"{HEAD}confirmed = false\nprediction_error = 0.4\n"
    for untested in (age_s(CONFIRMED, SLOTS), age_s(f"{HEAD}confirmed = true\n")):  # whatever the file claims
        assert age_s(CONFIRMED) * 1.15 == pytest.approx(untested)
    assert age_s(CONFIRMED) * 1.4 == pytest.approx(age_s(unconfirmed))
    options = [word for key, value in WORKLOAD.items() for word in (f"--{key}", value)]
    sizing = pollerbench_json("size", *options, "--measured", tmp_path / "calibration.toml")
    conditions = " ".join(sizing["conditions"])
    assert "unconfirmed, because its test spike was 40% off" in conditions
    assert re.search(r"did not measure [^.]*\(fill\)", conditions)
    assert "in eu-west-1 on 2027-01-04" in sizing["basis"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[[trial]]\nsize = "3KB"', "is not a calibration"),
        ("format = ", "not TOML"),
        ("#" * 70_000, "too large"),
        (CONFIRMED.replace("format = 1", "format = 2"), "upgrade"),
        (CONFIRMED.replace('"aws"', '"real"'), "evidence"),
        (CONFIRMED + "[behaviours]\nslot = { value = 5 }", "did you mean slots"),
        (CONFIRMED + "[behaviours]\nslots = { low = 0 }", "slots: must be from 1"),
        (CONFIRMED + "[behaviours]\nslots = { value = true }", "slots"),
        (CONFIRMED + "[behaviours]\nslots = { value = 5, high = 4 }", "at least as large"),
        (CONFIRMED + "[behaviours]\nslots = {}", "give low, value and high"),
        (CONFIRMED + "[behaviours]\nramp = { value = nan }", "ramp"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_calibration(written(tmp_path, text))


def test_a_file_that_is_cut_off_anywhere_is_refused_or_keeps_only_true_figures(tmp_path):
    whole = (ROOT / "tests/formats/calibration/1.toml").read_text()
    true = read_calibration(written(tmp_path, whole)).behaviours
    for length in range(len(whole)):
        try:
            found = read_calibration(written(tmp_path, whole[:length])).behaviours
        except InputError:
            continue
        assert all(figure.value in (None, true[key].value) for key, figure in found.items())
