"""What a release wrote opens, whole. The runs and the plan here are real ones: never edit them.

`1` is a `run` by commit 0b31daf. `search` is a `prove --simulate` by 596ce23, and `sized.toml` its `size --plan`.
"""

import json
import random
import shutil
import tomllib
from pathlib import Path

import polars as pl
import pytest

from analysis.run.findings import analyse
from command import pollerbench, pollerbench_json
from experiment.errors import InputError
from experiment.plan.plans import plan_text, read_plan
from experiment.store import tables
from experiment.store.folder import FORMAT, RunFolder

TABLES = (tables.INVOCATIONS, tables.METRICS, tables.SENDS, tables.DEAD_LETTERS)


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_released_format_gives_the_findings_that_it_gave(number, tmp_path):
    released = Path(__file__).parent / str(number)
    then = json.loads((released / "result.json").read_text())
    now = pollerbench_json("report", shutil.copytree(released, tmp_path / "run"), expect=1)

    assert (now["evidence"], now["verdict"]) == ("emulated", "formula")
    for old, new in zip(then["trials"], now["trials"], strict=True):
        counted = ("name", "valid", "settings", "messages", "throttles", "peak_concurrency")
        assert [new[field] for field in counted] == [old[field] for field in counted]
    assert now["trials"][0]["eps_per_poller"] == pytest.approx(then["trials"][0]["eps_per_poller"], rel=0.01)
    assert now["trials"][1]["age_s"] == then["trials"][1]["age_s"]
    assert now["trials"][1]["messages"]["dead_lettered"] > 0  # so that every table was read
    pollerbench("compare", released, tmp_path / "run")


def known_then(now, then):
    """`now`, without the fields that have been added since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: known_then(value, then[key]) for key, value in now.items() if key in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return [known_then(*pair) for pair in zip(now, then, strict=True)]
    return now


def test_a_released_search_keeps_its_record_and_its_findings(tmp_path):
    released = Path(__file__).parent / "search"
    record = json.loads((released / "run.json").read_text())
    assert known_then(RunFolder.open(released).record.model_dump(mode="json"), record) == record

    then = json.loads((released / "result.json").read_text())
    now = pollerbench_json("report", shutil.copytree(released, tmp_path / "run"))
    for reworded in ("headline", "explanation", "next_step"):
        del then[reworded]
    for trial in then["trials"]:
        del trial["checks"], trial["model"]  # sentences, and a prediction
    assert known_then(now, then) == then
    assert (now["search"]["ending"], now["trials"][0]["shortened"]["sent_s"]) == ("proved", 84)


def test_a_released_search_is_compared_with_one_whose_trials_have_a_baseline(tmp_path):
    released = Path(__file__).parent / "search"
    later = json.loads((released / "result.json").read_text())
    for trial in later["trials"]:
        trial["settings"]["baseline"] = 5
    (tmp_path / "result.json").write_text(json.dumps(later))
    assert "No regression against 1 earlier run" in pollerbench("compare", released, tmp_path / "result.json").stdout


def test_a_plan_from_a_released_size_keeps_every_key_and_its_traffic():
    path = Path(__file__).parent / "sized.toml"
    [written] = tomllib.loads(path.read_text())["trial"]
    [read] = tomllib.loads(plan_text(read_plan(path)))["trial"]
    assert known_then(read, written) == written

    answer = pollerbench_json("size", path, "--batch-window", "0s")  # which `check` keeps too
    assert (answer["peak_eps"], answer["total_messages"], answer["slo_s"]) == (6000, 7_200_000, 10)
    assert (answer["current"]["min_pollers"], answer["current"]["max_pollers"]) == (26, 122)
    # That release judged only the windows that start with the peak, on a scaler that reacts at once.
    assert (answer["current"]["meets_slo_oldest_first"], answer["current"]["meets_slo"]) == (True, False)
    nearest = f"set MinimumPollers to {answer['recommended']['min_pollers']}."
    verdict = pollerbench("check", path, expect=1).stdout
    assert "MinimumPollers 26 and MaximumPollers 122, misses" in verdict
    assert nearest in verdict


@pytest.fixture
def released(tmp_path):
    """Its tables have no checksums."""
    return shutil.copytree(Path(__file__).parent / "1", tmp_path / "run")


@pytest.fixture
def rewritten(released):
    for table in TABLES:
        table.write(released / "trials/t02", table.read(released / "trials/t02"))
    return released


def flipped(content, bit):
    changed = bytearray(content)
    changed[bit // 8] ^= 1 << bit % 8
    return changed


@pytest.mark.parametrize("table", TABLES, ids=lambda table: table.name)
def test_a_table_is_ordinary_parquet_in_which_any_flipped_bit_is_noticed(table, rewritten):
    folder = rewritten / "trials/t02"
    assert pl.read_parquet(table.path(folder)).equals(table.read(folder))
    content = table.path(folder).read_bytes()
    places = range(0, len(content), 1 + len(content) // 2000)
    for damaged in (b"", content[:-9], *(flipped(content, 8 * place + place % 8) for place in places)):
        table.path(folder).write_bytes(damaged)
        with pytest.raises(InputError, match="damaged"):
            table.read(folder)


@pytest.mark.parametrize("command", ["report", "resume"])
def test_a_damaged_trial_is_named_and_invalid_and_the_others_are_reported(command, rewritten):
    file = rewritten / "trials/t02/invocations.parquet"
    file.write_bytes(flipped(file.read_bytes(), 8 * 3000))
    result = pollerbench_json(command, rewritten, expect=3)
    whole, damaged = result["trials"]
    assert (result["verdict"], whole["valid"], damaged["valid"], damaged["slo_met"]) == ("formula", True, False, None)
    assert [problem["code"] for problem in damaged["problems"]] == ["data_damaged"]
    assert "trials/t02/invocations.parquet" in damaged["problems"][0]["message"]


def test_damage_to_a_table_without_a_checksum_never_stops_the_analysis(released):
    chance, folder, codes = random.Random(1), RunFolder.open(released), set()
    for file in sorted(released.rglob("*.parquet")) * 5:
        content = file.read_bytes()
        file.write_bytes(flipped(content, chance.randrange(8 * len(content))))
        codes |= {problem.code for trial in analyse(folder).result.trials for problem in trial.problems}
        file.write_bytes(content)
    assert "data_damaged" in codes


@pytest.mark.parametrize(
    "change",
    [
        pl.col("start").replace(pl.col("start").last(), 1e300),
        pl.col("end") * float("nan"),
        pl.col("sent_ms").list.head(0),
        pl.lit(None, pl.UInt32).alias("sequence"),
    ],
    ids=["far off", "not a number", "uneven lists", "null"],
)
def test_without_a_checksum_an_impossible_value_is_damage(change, released):
    file = released / "trials/t02/invocations.parquet"
    pl.read_parquet(file).with_columns(change).write_parquet(file)
    assert [problem.code for problem in analyse(RunFolder.open(released)).result.trials[1].problems] == ["data_damaged"]
