"""The files that `size --plan` and `prove --plan` write, with the commands that run them."""

import hashlib
import math
import os
import shlex
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tomli_w

from analysis.reports.wording import printable, span
from analysis.result import Result
from analysis.sizing.inputs.proof_table import digest_of, table_of
from analysis.sizing.inputs.scenario import read_scenario
from analysis.sizing.proof import Proof, proof_of
from analysis.sizing.result import Sizing, WrittenPlan
from analysis.sizing.scenario import Scenario
from analysis.sizing.wording.terms import setting_words
from experiment import defaults, limits
from experiment.behaviours import spell_key
from experiment.calibration import is_calibration
from experiment.errors import InputError
from experiment.plan.plans import MAX_PLAN_BYTES
from experiment.plan.proof_table import ProofTable
from experiment.plan.trial import MAX_MESSAGES, MAX_SECONDS
from experiment.store.files import write_atomically

_SIGNATURE = "# Written by `pollerbench {}`, which replaces it only while it is unedited: "
_SEARCH_TRIALS = 4  # whole ones that a search's budget covers; most of its trials stop early


def write_proof(scenario: Scenario, sizing: Sizing, path: Path) -> WrittenPlan | None:
    """Write the plan for the recommended setting, or else for one that is likely to pass, or else for today's."""
    option = sizing.recommended or sizing.oldest_first or sizing.current
    if option is None:
        return None
    if not is_replaceable(path, "size"):
        raise InputError(f"--plan: {path} exists, and is not an unedited plan from `size`; name another file")
    advice = sizing.advice or option.consumer
    proof = proof_of(scenario, advice, meets_slo=bool(option.meets_slo))
    notes = list(_notes(scenario, proof))
    if not sizing.recommended:
        which = "passes by the likely age, but not by the cautious one" if sizing.oldest_first else "is today's setting"
        notes.insert(0, f"It tries {setting_words(advice.mapping)}, which {which}.")
    locally, on_aws = _commands(scenario, proof, ["run", _argument(path)], proof.share, proof.max_usd)
    lines = [sizing.basis, *scenario.doubts, *notes, "", locally, on_aws]
    text = "".join(f"# {printable(line)}".rstrip() + "\n" for line in lines) + "\n" + plan_toml(scenario, proof, path)
    _write(path, text, "size", scenario.proof if sizing.is_proven else None)
    prove = prove_on_aws = None
    if scenario.slo:
        search = ["prove", _argument(path), *(["--cap", str(proof.search_cap)] if proof.search_cap else [])]
        max_usd = _SEARCH_TRIALS * proof.search_trial_usd
        prove, prove_on_aws = _commands(scenario, proof, search, proof.search_share, max_usd, "--simulate")
        prove_on_aws += f" --plan {shlex.quote(_argument(path))}"
    return WrittenPlan(
        path=str(path), run_locally=locally, run_on_aws=on_aws, prove=prove, prove_on_aws=prove_on_aws, notes=notes
    )


def require_room_for_proof(path: Path, *, on_aws: bool) -> None:
    """Raise an error now, before any trial is paid for, if the proof could not be written to `path`."""
    if not path.resolve().parent.is_dir():
        raise InputError(f"--plan: the folder {path.parent} does not exist")
    if not is_replaceable(path, "size", "prove", "audit"):
        raise InputError(
            f"--plan: {path} exists, and is not an unedited plan that pollerbench wrote; name another file"
        )
    if not on_aws and _is_proved_on_aws(path):
        raise InputError(f"--plan: {path} holds a proof from AWS, which an emulated one must not replace")


def _is_proved_on_aws(path: Path) -> bool:
    text = path.read_text(encoding="utf-8") if path.exists() else ""
    return bool(tomllib.loads(text).get("proof", {}).get("evidence") == "aws")


def write_proven(scenario: Scenario, result: Result, path: Path) -> None:
    """Write a plan with the setting that a search proved, and its trials."""
    assert result.recommended
    require_room_for_proof(path, on_aws=result.evidence == "aws")  # it may have changed while the trials ran
    found = result.recommended
    consumer = scenario.consumer.with_mapping(
        min_pollers=found.min_pollers, max_pollers=found.max_pollers, max_concurrency=found.max_concurrency
    )
    proof = proof_of(scenario, consumer, meets_slo=False)
    text = f"# {printable(result.headline)}\n\n{plan_toml(scenario, proof, path)}"
    _write(path, text, "prove", table_of(result, scenario))


def _write(path: Path, text: str, command: str, table: ProofTable | None) -> None:
    """A proof's digest covers the plan as it reads back, so a plan with a proof is written twice."""
    write_atomically(path, signed(text, command))
    if table:
        digest = digest_of(read_scenario({"source": str(path)}), table)
        keys = tomli_w.dumps({"proof": table.model_dump(exclude_none=True) | {"digest": digest}})
        heading = "# What `prove` found. `size` and `check` honour it while the rest of this plan stays as it is."
        write_atomically(path, signed(f"{text}\n{heading}\n{keys}", command))


def plan_toml(scenario: Scenario, proof: Proof, path: Path) -> str:
    trial = proof.trial.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    trial = {"name": trial["name"], "kind": "spike"} | trial
    if payloads := proof.trial.payloads:
        trial["payloads"] = os.path.relpath(payloads.path, path.resolve().parent)
    trial["profile"] = trial.pop("profile")  # last, as it may be long
    table = {key: _seen_from(path, value) for key, value in proof.table.items()}
    kept = {"aws": scenario.plan.aws, "check": scenario.plan.check} if scenario.plan else {}
    stated = {name: keys for name, one in kept.items() if (keys := one.model_dump(exclude_defaults=True))}
    tables = tomli_w.dumps({"size": table} | stated)
    return f"# The options of `size`, which `run` does not read.\n{tables}\n[[trial]]\n{tomli_w.dumps(trial)}"


def _seen_from(plan: Path, value: Any) -> Any:
    """A plan names other files from its own folder."""
    if isinstance(value, list | tuple):
        return [_seen_from(plan, each) for each in value]
    return os.path.relpath(value.resolve(), plan.resolve().parent) if isinstance(value, Path) else value


def signed(text: str, command: str) -> str:
    return f"{_SIGNATURE.format(command)}{hashlib.sha256(text.encode()).hexdigest()[:12]}\n{text}"


def is_replaceable(path: Path, *commands: str) -> bool:
    """Whether it holds nothing, or only what one of those commands wrote."""
    if not path.exists():
        return True
    ours = path.is_file() and path.stat().st_size <= MAX_PLAN_BYTES
    text = path.read_text(encoding="utf-8", errors="replace") if ours else "?"
    return not text or any(text == signed(text.partition("\n")[2], command) for command in commands)


def _notes(scenario: Scenario, proof: Proof) -> Iterator[str]:
    if cut := proof.cut:
        start = f", from {span(cut.start_s)} in" if cut.start_s else ""
        yield (
            f"A trial is at most {MAX_MESSAGES:,} messages and {span(MAX_SECONDS)}, so it replays {span(cut.seconds)}"
            f" of the {span(scenario.traffic.duration)}{start}."
        )
        if proof.table.keys() & {"peak", "traffic"}:
            yield "`size` reads the whole traffic, as the [size] table gives it, in place of the profile."
    if str(proof.trial.slo) != str(scenario.slo):
        yield f"That stretch is harder than the whole, so its SLO is the age expected there: {proof.trial.slo}."
    if function := proof.trial.function:
        yield (
            f"With --aws, every message goes to {function} through a relay. That takes more concurrency and money than"
            " is counted here, and `run` says what fits."
        )
    if proof.account_concurrency > scenario.consumer.account_concurrency:
        yield f"On AWS, the run needs an account with {proof.account_concurrency:,} of unreserved concurrency free."
    if proof.share > defaults.MAX_SHARE:
        yield (
            f"--max-share lets the run take {proof.share:.0%} of the account's concurrency, taken as"
            f" {proof.account_concurrency:,}; if other functions use some, `run` says what fits."
        )


def calibration_files(scenario: Scenario) -> list[Path]:
    """The calibration files among what `--measured` names."""
    named = scenario.table.get("measured") or []
    return list(filter(is_calibration, map(Path, named if isinstance(named, list | tuple) else [named])))


def _argument(path: Path) -> str:
    return str(path) if path.is_absolute() else f"./{path}"  # never taken for a built-in plan


def _commands(
    scenario: Scenario, proof: Proof, words: list[str], share: float, max_usd: float, *locally: str
) -> tuple[str, str]:
    """The command for the emulator, and the one for AWS."""
    run = ["pollerbench", *words]
    if share > defaults.MAX_SHARE:
        run += ["--max-share", f"{share:g}"]
    emulate = [word for path in calibration_files(scenario) for word in ("--emulate", str(path))][-2:]
    if proof.account_concurrency != limits.DEFAULT_ACCOUNT_CONCURRENCY:
        emulate += ["--emulate", f"account_concurrency={proof.account_concurrency}"]
    for key, value in scenario.assumed.items():
        emulate += ["--emulate", f"{key}={spell_key(key, value)}"]
    return shlex.join([*run, *locally, *emulate]), shlex.join([*run, "--aws", "--max-cost", str(math.ceil(max_usd))])
