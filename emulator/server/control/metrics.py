"""Patches to moto's CloudWatch: serve the model's metrics, and round a query's start time down to the minute."""

import math
from datetime import UTC, datetime, timedelta
from typing import Any, ClassVar

from moto.cloudwatch import models as cloudwatch
from moto.core.common_models import CloudWatchMetricProvider
from moto.core.utils import get_service_model

from emulator.model.metrics import MetricValue
from emulator.server.control.patching import around

# Current SDKs speak CBOR or JSON to CloudWatch. moto can too, but goes by the pinned botocore's model, which is older.
get_service_model("cloudwatch").metadata.update(
    protocols=["query", "json", "smithy-rpc-v2-cbor"], targetPrefix="GraniteServiceVersion20100801", jsonVersion="1.0"
)


class ModelMetrics(CloudWatchMetricProvider):
    readings: ClassVar[list[MetricValue]] = []

    @staticmethod
    def get_cloudwatch_metrics(account_id: str, region: str) -> Any:
        return [
            cloudwatch.MetricAggregatedDatum(
                source.namespace,
                metric,
                point.minimum,
                point.maximum,
                point.count,
                point.sum,
                [{"Name": source.dimension, "Value": source.value}] if source.dimension else [],
                datetime.fromtimestamp(minute, UTC).replace(tzinfo=None),
            )
            for source, metric, minute, point in ModelMetrics.readings
        ]


@around(cloudwatch.CloudWatchBackend, "get_metric_data")
def _get_metric_data(get: Any, backend: Any, queries: Any, start_time: datetime, **options: Any) -> Any:
    """moto visits every period of the range, so those before the first data point are skipped.

    moto does not support percentiles, and would return null for each value. Here they return no data points.
    """
    start = start_time.replace(second=0, microsecond=0)
    step = timedelta(seconds=math.lcm(*(int(q["MetricStat"]["Period"]) for q in queries if "MetricStat" in q)))
    first = min([options["end_time"] - step, *(datum.timestamp for datum in backend.get_all_metrics())])
    results = get(backend, queries, start + max(0, (first - start) // step) * step, **options)
    return [result | {"values": [], "timestamps": []} if None in result["values"] else result for result in results]
