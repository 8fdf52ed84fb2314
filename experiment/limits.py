"""AWS's documented limits and us-east-1 prices, as read on 2027-01-02. None was measured on AWS.

Sources: the Lambda guide ("Using Lambda with Amazon SQS", "Lambda quotas") and the SQS guide ("Amazon SQS quotas").
The prices are as third parties reported them.
"""

from dataclasses import dataclass
from decimal import Decimal

from experiment.plan.units import KB, MB

AS_OF = "2027-01-02"

# One event poller.
POLLER_BYTES_PER_S = MB
POLLER_CONCURRENCY = 10
POLLER_POLLS_PER_S = 10
MESSAGES_PER_POLL = 10

# The mapping.
MIN_POLLERS = 2
MIN_POLLERS_LIMIT = 200
MAX_POLLERS_LIMIT = 10_000
DEFAULT_MAX_POLLERS = 200
MIN_CONCURRENCY_CAP = 2
MAX_CONCURRENCY_LIMIT = 1_000
MAX_BATCH = 10_000
MAX_BATCH_WINDOW_S = 300
PROVISIONED_CONCURRENCY_PER_MINUTE = 1_000
POLLERS_PER_MINUTE = PROVISIONED_CONCURRENCY_PER_MINUTE / POLLER_CONCURRENCY
DEFAULT_MODE_START = 5
DEFAULT_MODE_CONCURRENCY_PER_MINUTE = 300
DEFAULT_MODE_CEILING = 1_250

# Lambda.
RUNTIME = "python3.14"
DEFAULT_ACCOUNT_CONCURRENCY = 1_000
MIN_UNRESERVED = 100
INVOCATIONS_PER_S_PER_CONCURRENCY = 10
MAX_PAYLOAD_BYTES = 6 * MB
MAX_TIMEOUT_S = 900
MAX_INIT_S = 9.9  # Lambda restarts an init phase that reaches 10 s
MIN_MEMORY_MB = 128
MAX_MEMORY_MB = 10_240

# SQS.
# The limit on one message, and on a whole batch. Without attributes only bodies count, as localstack's recordings of
# SQS show.
MAX_MESSAGE_BYTES = MB
MAX_BATCH_ENTRIES = 10
MAX_IN_FLIGHT = 120_000
MAX_VISIBILITY_S = 43_200
MAX_DELAY_S = 900
MAX_RECEIVES = 1_000
ADVISED_MAX_RECEIVES = 5
LONG_POLL_S = 20  # the longest long poll; an idle poller is assumed to make one receive in this time
MIN_RETENTION_S = 60
DEFAULT_RETENTION_S = 4 * 86_400
MAX_RETENTION_S = 14 * 86_400
BILLED_CHUNK_BYTES = 64 * KB

HOURS_PER_MONTH = 730


@dataclass(frozen=True)
class Prices:
    """US dollars."""

    poller_hour: Decimal = Decimal("0.00925")
    sqs_million: Decimal = Decimal("0.40")  # the first 100 billion requests of a month
    sqs_million_tier2: Decimal = Decimal("0.30")  # the next 100 billion
    sqs_million_tier3: Decimal = Decimal("0.24")
    fifo_million: Decimal = Decimal("0.50")
    fifo_million_tier2: Decimal = Decimal("0.40")
    fifo_million_tier3: Decimal = Decimal("0.35")
    lambda_million: Decimal = Decimal("0.20")
    lambda_gb_second: Decimal = Decimal("0.0000133334")  # Arm
    logs_gb: Decimal = Decimal("0.50")
    metrics_thousand: Decimal = Decimal("0.01")  # metrics requested from GetMetricData, which has no free tier


X86_PRICES = Prices(lambda_gb_second=Decimal("0.0000166667"))
SQS_TIER_REQUESTS = 100_000_000_000
