"""Read from CloudWatch: one-minute series, an attempt's log lines and metrics, and other functions' concurrency."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl
from botocore.utils import parse_timestamp

from experiment.errors import AwsError
from experiment.plan.mapping import FUNCTION_SUFFIX
from experiment.plan.own_function import FunctionName
from experiment.store import tables
from experiment.store.folder import STACK_PATTERN, Resources
from experiment.store.log_line import parse_lines
from pollerbench.cloud.aws.account import Account, explained

if TYPE_CHECKING:
    from types_boto3_cloudwatch.type_defs import MetricDataQueryTypeDef

PERIOD_S = 60
_SLACK_S = 120  # read this far around the attempt, for error in our reading of AWS's clock and the unfinished minute
_OTHERS_HISTORY_S = 86_400
_MAX_QUERIES = 500  # in one GetMetricData call

MetricSeries = dict[float, float]  # by the epoch second at which each minute starts


class Metric(NamedTuple):
    """A metric with one dimension, or none for the whole Region. A wrong or extra one gives no data and no error."""

    namespace: str
    name: str
    statistic: str
    dimension: str = ""
    value: str = ""
    resource: str = ""  # narrows a function's metric to one alias or version


def read_series(
    account: Account, metrics: dict[str, Metric], start: float, end: float, *, whole: bool, period: int = PERIOD_S
) -> dict[str, MetricSeries]:
    """Read each metric's series. With `whole`, a series that CloudWatch cut short is an error.

    The keys become query ids, which must start in lower case.
    """
    parsers = account.session._session.get_component("response_parser_factory")
    parsers.set_parser_defaults(timestamp_parser=_parse_timestamp)
    pages = account.cloudwatch.get_paginator("get_metric_data").paginate(
        MetricDataQueries=[_query(key, metric, period) for key, metric in metrics.items()],
        StartTime=datetime.fromtimestamp(start, UTC),
        EndTime=datetime.fromtimestamp(end, UTC),
    )
    series: dict[str, MetricSeries] = {key: {} for key in metrics}
    for result in (result for page in pages for result in page["MetricDataResults"]):
        key, status = result["Id"], result.get("StatusCode")
        if status == "Forbidden":
            raise AwsError(f"CloudWatch forbids reading {metrics[key].name}: grant cloudwatch:GetMetricData.")
        if status == "InternalError" and whole:
            raise AwsError(f"CloudWatch answered {status} for part of {metrics[key].name}: try again.")
        series[key].update(zip((minute.timestamp() for minute in result["Timestamps"]), result["Values"], strict=True))
    return series


def _parse_timestamp(value: Any) -> datetime:
    """Avoid dateutil, botocore's parser, which takes ten times as long as all the rest of a data point."""
    return datetime.fromisoformat(value) if isinstance(value, str) and value.endswith("Z") else parse_timestamp(value)


def _query(key: str, metric: Metric, period: int) -> MetricDataQueryTypeDef:
    dimensions = {metric.dimension: metric.value, "Resource": metric.resource}
    return {
        "Id": key,
        "MetricStat": {
            "Metric": {
                "Namespace": metric.namespace,
                "MetricName": metric.name,
                "Dimensions": [{"Name": name, "Value": value} for name, value in dimensions.items() if value],
            },
            "Period": period,
            "Stat": metric.statistic,
        },
    }


class TelemetryCalls:
    _account: Account

    @explained()
    def read_invocations(self, resources: Resources, since: float) -> pl.DataFrame:
        # Without a fixed end, the pages might never end.
        end = self._account.now() + _SLACK_S
        pages = self._account.logs.get_paginator("filter_log_events").paginate(
            logGroupName=resources.log_group, startTime=int(since * 1000), endTime=int(end * 1000)
        )
        return parse_lines(event["message"] for page in pages for event in page["events"])

    @explained()
    def read_metrics(self, resources: Resources, since: float, names: Iterable[str]) -> pl.DataFrame:
        named = {name.lower(): name for name in names}
        metrics = {key: _metric(name, resources) for key, name in named.items()}
        # A series that was cut short looks like late data, and so is asked for again.
        series = read_series(self._account, metrics, since - _SLACK_S, self._account.now() + _SLACK_S, whole=False)
        rows = [(named[key], *point) for key, points in series.items() for point in points.items()]
        return pl.DataFrame(rows, schema=tables.METRICS.schema, orient="row").sort("metric", "minute")

    @explained(before_deploying=True)
    def others_peak_concurrency(self) -> int | None:
        """The most unreserved concurrency that other functions used in the last day; None if CloudWatch has no data.

        ClaimedAccountConcurrency is not used: it adds all reservations, which GetAccountSettings has already taken off
        (Lambda guide, "Monitoring concurrency"). It would also hold reservations that have since been released.
        """
        span = self._account.now() - _OTHERS_HISTORY_S, self._account.now() + PERIOD_S
        region = {
            "unreserved": Metric("AWS/Lambda", "UnreservedConcurrentExecutions", "Maximum"),
            "total": Metric("AWS/Lambda", "ConcurrentExecutions", "Maximum"),
        }
        series = read_series(self._account, region, *span, whole=True)
        unreserved, total = series["unreserved"], series["total"]
        if not unreserved:
            return None
        ours = {
            f"trial{index}": Metric("AWS/Lambda", "ConcurrentExecutions", "Maximum", "FunctionName", function)
            for index, function in enumerate(islice(_ended_trials_functions(self._account, span[0]), _MAX_QUERIES))
        }
        # Our ended trials will not run again, so their use is left out. A trial may have had reserved concurrency, so
        # it is subtracted from the total, which includes it either way. The rest is a second upper bound on others'
        # use.
        trials = read_series(self._account, ours, *span, whole=True).values() if ours else []
        rest = {minute: used - sum(trial.get(minute, 0) for trial in trials) for minute, used in total.items()}
        return math.ceil(max(0, *(min(used, rest.get(minute, used)) for minute, used in unreserved.items())))


def _metric(name: str, resources: Resources) -> Metric:
    if name in tables.MAPPING_METRICS:
        return Metric("AWS/Lambda", name, tables.MAPPING_METRICS[name], "EventSourceMappingUUID", resources.mapping)
    if name in tables.OWN_FUNCTION_METRICS:
        own = FunctionName.parse(resources.own_function or "")
        resource = own.qualified if own.qualifier else ""
        return Metric("AWS/Lambda", "Duration", tables.OWN_FUNCTION_METRICS[name], "FunctionName", own.name, resource)
    return Metric("AWS/Lambda", name, tables.FUNCTION_METRICS[name], "FunctionName", resources.function)


def _ended_trials_functions(account: Account, since: float) -> Iterator[str]:
    for page in account.cloudformation.get_paginator("list_stacks").paginate(StackStatusFilter=["DELETE_COMPLETE"]):
        for stack in page["StackSummaries"]:
            ended = stack.get("DeletionTime", stack["CreationTime"])
            if re.fullmatch(STACK_PATTERN, stack["StackName"]) and ended.timestamp() >= since:
                yield f"{stack['StackName']}-{FUNCTION_SUFFIX}"
