"""From the options of `audit`, or of `size --mapping`, to what production shows, a few mappings at a time."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from analysis.audit.inputs import Asked
from analysis.audit.period import period_of
from analysis.audit.plans import file_names, write_plan
from analysis.audit.result import WITHHOLD_A_SAVING, Audit, MappingAudit, Remark
from analysis.audit.verdict import judge
from analysis.audit.wording.answer import described, seen_words, why_unjudged
from analysis.budget.demand import floor_usd_month
from analysis.live import LiveMapping, Seen
from analysis.reports.wording import plural
from analysis.result import Setting
from experiment.behaviours import Behaviours, parse_keys
from experiment.calibration import is_calibration, read_calibration
from experiment.errors import AwsError, InputError, UserError, own_fault, parsed
from experiment.plan.mapping import MappingSetting, Reply
from experiment.plan.slo import Slo
from pollerbench.cloud.aws.account import Account
from pollerbench.cloud.aws.live_mapping import find_mapping, function_of, queue_of, reads_sqs
from pollerbench.cloud.aws.survey import Survey

log = logging.getLogger(__name__)

_THREADS = 4


@dataclass(frozen=True)
class AuditOptions:
    """The options as they were typed. They are checked at once, so a mistake is found without credentials."""

    start: str | None = None
    end: str | None = None
    slo_text: str | None = None
    assume: tuple[str, ...] = ()
    measured: Path | None = None

    def __post_init__(self) -> None:
        _ = self.slo, self.assumed, self.period(time.time())
        if self.measured and not is_calibration(self.measured):
            raise InputError("--measured: `audit` takes only the calibration.toml that `pollerbench calibrate` writes")

    @property
    def slo(self) -> Slo | None:
        return None if self.slo_text is None else parsed("--slo", self.slo_text, Slo.parse)

    @property
    def assumed(self) -> dict[str, float]:
        return parse_keys(Behaviours, self.assume, "--assume")

    def period(self, now: float) -> tuple[int, int]:
        return period_of(self.start, self.end, now)


def read_mapping(account: Account, uuid: str, options: AuditOptions) -> LiveMapping:
    """For `size`: the mapping as `audit` finds it, with the verdict on today's setting if production settles that."""
    mappings = find_mapping(account, uuid)
    survey = Survey(account, *options.period(account.now()), mappings)
    asked = Asked(account.evidence, options.assume, options.measured)
    found, live, _, advised = judge(*survey.read(mappings[0], options.slo, None), asked)
    if found.status == "unknown":
        live = replace(live, doubts=(why_unjudged(found),))
        is_kept = any(remark in WITHHOLD_A_SAVING for remark in found.remarks)
        return replace(live, seen=Seen(True, seen_words(found), live.mapping, None)) if is_kept else live
    if Remark.WOULD_MISS in found.remarks or (found.incidents and advised == live.mapping):
        return live  # today's setting is not the one that production ran, so only the model can judge it
    met = found.status != "at_risk"
    return replace(live, seen=Seen(met, seen_words(found), advised, found.recommended_reserved_concurrency))


def run_audit(uuids: list[str], options: AuditOptions, plans: Path | None, on_progress: Callable[[str], None]) -> Audit:
    """`on_progress` is given a sentence that says how far the audit is."""
    slo, calibration = options.slo, read_calibration(options.measured) if options.measured else None
    if plans:
        plans.mkdir(parents=True, exist_ok=True)
    account = Account.connect()
    start, end = options.period(account.now())
    survey, asked = Survey(account, start, end), Asked(account.evidence, options.assume, options.measured)
    listed = {mapping["UUID"]: mapping for mapping in survey.mappings if reads_sqs(mapping)}
    names = list(dict.fromkeys(uuid.strip().rpartition(":")[2] for uuid in uuids) or listed)  # an ARN ends in the UUID
    files = file_names({uuid: queue_of(mapping) for uuid, mapping in listed.items()})
    alarms, alarms_error = {}, None
    try:
        alarms = survey.age_alarms() if names and not slo else {}
    except AwsError as error:
        alarms_error = str(error)

    def one(uuid: str) -> MappingAudit | UserError:
        """Whatever goes wrong with one mapping, the others are still audited."""
        if uuid not in listed:
            return InputError(f"{account.region} has no SQS mapping {uuid[:80]!r}: check --region and --profile.")
        try:
            judged = judge(*survey.read(listed[uuid], slo, alarms.get(queue_of(listed[uuid]))), asked)
            return write_plan(judged, plans / files[uuid]) if plans else judged.audit
        except UserError as error:
            return error
        except OSError:  # a folder that cannot be written is no one mapping's fault
            raise
        except Exception as error:
            log.exception("mapping %s", uuid)
            return UserError(own_fault(error))

    reading = f"Reading {plural(len(names), 'mapping')} in {account.region}. Nothing is changed."
    on_progress(reading)
    results: dict[str, MappingAudit | UserError] = {}
    pool = ThreadPoolExecutor(_THREADS)
    try:
        futures = {pool.submit(one, uuid): uuid for uuid in names}
        for future in as_completed(futures):
            uuid = futures[future]
            results[uuid] = future.result()
            on_progress(f"{reading} Finished so far: {len(results)}.")
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    failures = [result for result in results.values() if isinstance(result, UserError)]
    if failures and len(failures) == len(names):
        raise failures[0]
    mappings = [
        _unread(uuid, listed.get(uuid), result) if isinstance(result, UserError) else result
        for uuid, result in results.items()
    ]
    period = datetime.fromtimestamp(start, UTC), datetime.fromtimestamp(end, UTC)
    evidence = "emulated" if calibration and calibration.evidence == "emulated" else account.evidence
    return described(
        mappings, evidence, account.region, period, survey.metrics_read, alarms_error, options.assumed, calibration
    )


def _unread(uuid: str, mapping: Reply | None, error: UserError) -> MappingAudit:
    if mapping is None:
        return MappingAudit(uuid=uuid, error=str(error))
    setting = MappingSetting.from_aws(mapping)
    return MappingAudit(
        uuid=uuid,
        queue=queue_of(mapping),
        function=function_of(mapping),
        setting=Setting.of(setting),
        cost_usd_month=floor_usd_month(setting),  # which is billed even if the function or the queue is gone
        error=str(error),
    )
