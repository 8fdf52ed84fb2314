"""What a reader should know of one mapping, besides its figures and its incidents."""

from analysis.audit.prevention import MAX_REPLAYS
from analysis.audit.result import IncidentCause, LowCap, MappingAudit, Remark

_CURES: dict[IncidentCause, str] = {
    "throttles": "More pollers do not cure throttles: raise the function's reserved concurrency or the account's"
    " quota, or cap the mapping below it.",
    "errors": "More pollers do not cure errors: a mapping slows down while its function fails. See its logs.",
    "slow_function": "The function slowed down, as it does when a database behind it is overloaded. More concurrency"
    " would add to that load, so none is advised: find out what the function was waiting for.",
}
_CURES_IF_SLOWED = _CURES | {
    "throttles": "More pollers do not cure throttles: cap the mapping below the function's concurrency limit."
}
_REMARKS = {
    Remark.FOREIGN_QUEUE: "The queue is in another account, which holds its metrics, so nothing is concluded.",
    Remark.SHARED_QUEUE: "The queue is shared with another consumer. Its traffic and its backlog cannot be put down to"
    " this mapping, so nothing is concluded from them.",
    Remark.SHARED_FUNCTION: "The function is shared with other callers. Its duration, errors, throttles and concurrency"
    " cannot be put down to this mapping, so they are not used, and no setting is recommended.",
    Remark.FILTER: "The mapping has a filter, so the queue's traffic is not the function's. No setting is advised, and"
    " what one poller delivers is unknown.",
    Remark.NO_EVENT_COUNTS: "The mapping's event counts are off, so what one poller delivers is unknown. To learn it,"
    " add EventCount to its MetricsConfig.",
    Remark.NO_DATA: "CloudWatch has no data on the age of the queue's messages in this period.",
    Remark.AGES_MISSING: "For part of this period the queue had messages, but CloudWatch has no data on their age. The"
    " mapping may have fallen behind then. To judge the rest, give --from or --to.",
    Remark.AGES_INFERRED: "SQS's age metric did not show how late the messages were. The ages given are the least that"
    " the failures or the backlog imply, so the real ones may be far higher.",
    Remark.MANAGED_INSTANCES: "The function runs on Lambda Managed Instances, which scale and bill by the instance."
    " That is not modelled, so only a backlog is reported, and no setting is recommended.",
    Remark.DELAY_BREAKS_SLO: "The queue's delay alone takes all the time that the SLO allows, so every message is late,"
    " whatever the pollers do. Lower the queue's DelaySeconds, or add it to --slo.",
    Remark.UNDELETED: "More messages were sent than were deleted in time, and SQS's age metric does not show them. They"
    " may have failed into the dead-letter queue, expired or been purged. Message timers, and duplicates that a FIFO"
    " queue drops, can also look like this.",
    Remark.PAUSED: "It processes nothing now, because the mapping is disabled or the function's reserved concurrency"
    " is 0, so its past says nothing about today.",
    Remark.WOULD_MISS: "The setting was lowered after the period's busiest traffic. In the simulation, today's setting"
    " can fall behind when that traffic comes again.",
    Remark.UNTESTED: "The setting was changed after the period's busiest traffic, and neither the metrics nor the"
    " simulation show that today's setting would keep up with it. Replay that traffic with `pollerbench prove`.",
    Remark.JUST_RAISED: "Its minimum seems to have been raised less than a week ago, perhaps for traffic that is still"
    " to come, so no saving is advised yet.",
    Remark.LONG_WINDOW: "The mapping was changed in this period, and its batching window is now at least as long as the"
    " limit. In quiet hours too few messages arrive to fill a batch in time, so they would be late: shorten it.",
    Remark.SLOWER_UNDER_LOAD: "The function took longer than usual while the backlog built. Fuller batches may explain"
    " that, but so may an overloaded database, so only settings that allow no more concurrency than it had then are"
    " considered. Find out what the function was waiting for before you give it more.",
    Remark.DISABLED: "The mapping is disabled. AWS does not say whether its pollers are billed meanwhile.",
    Remark.IDLE: "It was idle: no message arrived in this period.",
    Remark.STRAGGLERS: "Only a few messages were late, with no backlog, as when one waits for its retry. The"
    " percentile allows that.",
    Remark.FAILING: "In some hour, more of its work failed than the limit lets run late. SQS leaves messages that keep"
    " failing out of its age metric, so check the dead-letter queue.",
    Remark.CHANGED: "The mapping was changed after it fell behind, and only today's setting can be read. To judge"
    " that alone, give a later --from.",
    Remark.FIFO: "No metric counts a FIFO queue's waiting message groups, so what one poller delivers is unknown, and"
    " the peak concurrency is taken as their number.",
    Remark.FIFO_BATCHING: "In default mode a FIFO queue takes batches of at most 10 and no batching window, so change"
    " those with it.",
    Remark.NO_WORKLOAD: "CloudWatch lacks the traffic, the message size or the function's duration, so no setting is"
    " recommended.",
    Remark.NO_SETTING: "No setting can be shown to meet the limit without more concurrency than is safe to allow, so"
    " none is recommended.",
    Remark.NEEDS_THE_ACCOUNT: "In the simulation, the setting that would do takes nearly all of the account's"
    " unreserved concurrency, and could starve other functions, so it is not recommended. Ask AWS for a higher quota"
    " first.",
    Remark.NOT_REPRODUCED: "No replay reproduces its worst incident, so the simulation does not show what happened,"
    " and no setting is advised. To see how this consumer takes a spike, run `pollerbench prove`.",
    Remark.NOT_REPLAYED: f"Only its {MAX_REPLAYS} worst incidents were replayed. To replay another, give a shorter"
    " period with --from and --to.",
    Remark.UNSEEN_POLLERS: "It had no pollers in this period, so their speed is taken from AWS's guide."
    " Give --measured, or prove the setting first.",
    Remark.THIN_MARGIN: "The recommended setting has little to spare, and `pollerbench check`, which allows for bad"
    " luck, may fail it. `pollerbench size --mapping UUID --slo SLO` shows why.",
    Remark.MAY_BE_UNSEEN: "SQS reported no late message, but in the simulation this traffic builds a backlog that"
    " misses the limit and is gone too soon for SQS's metric to show it. Replay that traffic with `pollerbench prove`.",
    Remark.NO_PLAN: "No plan was written, because CloudWatch's metrics do not give a workload that `check` can judge."
    " `pollerbench size --mapping UUID` says what is missing.",
    Remark.PLAN_EDITED: "Its plan was left as it is, because that file, or the traffic file beside it, was edited or"
    " was not written by `audit`. Delete both to get new ones.",
    Remark.RAISES_CAP: "The recommendation allows more concurrency than today's maximum. If that maximum protects a"
    " database, size with `pollerbench size --mapping UUID --db-connections N`.",
    Remark.SIZED_FOR_BURSTS: "CloudWatch cannot show how the messages came within each minute, so the setting allows"
    " for bursts that came all at once. If they were spread out, fewer pollers would do.",
    Remark.HIDDEN_BURSTS: "Its traffic has bursts that may be shorter than CloudWatch's minute. If they are, today's"
    " setting can miss the limit without SQS's age metric showing it, so no saving is advised. Replay a burst with"
    " `pollerbench prove`.",
    Remark.OUTGREW_MINIMUM: "It scaled above its minimum, to far more pollers than its lasting traffic explains, so no"
    " saving is advised. It met bursts too short for SQS's age metric, or its pollers are slower than documented:"
    " measure with `pollerbench prove`.",
    Remark.UNCOUNTED_TRAFFIC: "In some hour, SQS did not count all the messages as sent: they were redriven, this is a"
    " dead-letter queue, or the metric has a gap. Its traffic is not known, so no saving is advised.",
    Remark.SHORT_HISTORY: "There is less than a week of data, so the saving holds only if it has your busiest moment.",
}
# These bear on no status, setting or cost, so the short answer leaves them out.
_ASIDES = {Remark.NO_EVENT_COUNTS, Remark.FIFO, Remark.STRAGGLERS, Remark.NOT_REPLAYED}


def notes_of(mapping: MappingAudit, *, in_short: bool = False) -> list[str]:
    cure = _CURES_IF_SLOWED if any(one.metrics.slowed_by for one in mapping.incidents) else _CURES
    cures = dict.fromkeys(cure[one.cause] for one in mapping.incidents if one.cause in cure)
    remarks = (_REMARKS[remark] for remark in mapping.remarks if not (in_short and remark in _ASIDES))
    return [*filter(None, [mapping.error]), *map(_low_cap, mapping.low_caps), *cures, *remarks]


def _low_cap(cap: LowCap) -> str:
    return (
        f"{cap.name} is {cap.value:,}, and the busiest minute needs about {cap.needed:,}. Raise it, unless"
        " it protects a database."
    )
