"""The account that the environment points at: its clients, its credentials, and whether it is really AWS."""

from __future__ import annotations

import logging
import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any, cast

import boto3
import dateutil.parser
from botocore.config import Config
from botocore.configloader import raw_config_parse

from experiment.aws_errors import AccessError, translate, unusable_settings
from experiment.errors import InputError
from loadgen.credentials.login import Login
from pollerbench.cloud.aws.clock import WallClock

if TYPE_CHECKING:
    from types_boto3_cloudformation import CloudFormationClient
    from types_boto3_cloudwatch import CloudWatchClient
    from types_boto3_lambda import LambdaClient
    from types_boto3_logs import CloudWatchLogsClient
    from types_boto3_scheduler import EventBridgeSchedulerClient
    from types_boto3_sqs import SQSClient
    from types_boto3_sts import STSClient

    from experiment.store.folder import Evidence

log = logging.getLogger(__name__)

# Where tools that hand out temporary keys record their expiry. botocore reads such keys once, and cannot renew them.
_END_VARIABLES = ("AWS_CREDENTIAL_EXPIRATION", "AWS_SESSION_EXPIRATION")
_END_FILE_KEYS = ("aws_expiration", "aws_session_expiration", "expiration", "x_security_token_expires")

_CONFIG = Config(retries={"mode": "standard"}, connect_timeout=10, read_timeout=30, max_pool_connections=64)
# A command's first call is to STS, so this is how long an endpoint that never replies goes unreported.
_FIRST_CALL = _CONFIG.merge(Config(read_timeout=10))
_QUIET_ATTEMPTS = 3  # a few retries are routine, and botocore's pauses between these add up to at most 3 s


@contextmanager
def explained(*, before_deploying: bool = False) -> Iterator[None]:
    """Turns botocore's exceptions into sentences. Before deploying, a fault in the user's settings is bad input."""
    try:
        yield
    except Exception as error:
        failure = translate(error)
        if failure is None:
            raise
        log.warning("%s", failure, exc_info=True)
        if before_deploying and isinstance(failure, AccessError):
            raise InputError(str(failure)) from error
        raise failure from error


class Account:
    def __init__(self, session: boto3.Session) -> None:
        """Create the clients, without calling AWS. See `connect`."""
        self.session = session
        self.region = session.region_name
        self.id = ""
        self.clock = WallClock()
        self.sts: STSClient = self.client("sts")
        self.cloudformation: CloudFormationClient = self.client("cloudformation")
        self.lambda_: LambdaClient = self.client("lambda")
        self.sqs: SQSClient = self.client("sqs")
        self.logs: CloudWatchLogsClient = self.client("logs")
        self.cloudwatch: CloudWatchClient = self.client("cloudwatch")
        self.scheduler: EventBridgeSchedulerClient = self.client("scheduler")

    @classmethod
    def connect(cls) -> Account:
        account = cls.open()
        account.identify()
        return account

    @classmethod
    def open(cls) -> Account:
        """Open the account without calling STS. Until `identify`, it has no id and uses this machine's clock.

        Opening signs in, and so may ask for an MFA code: do it only once in each command.
        """
        with explained(before_deploying=True):
            try:
                return cls(boto3.Session(botocore_session=Login().session))
            except InputError:
                raise
            except ValueError as error:  # botocore raises this for a malformed endpoint or setting
                raise InputError(str(unusable_settings(error))) from error

    def identify(self) -> None:
        with explained(before_deploying=True):
            identity = self.sts.get_caller_identity()
        self.id = identity["Account"]
        self.clock.correct(parsedate_to_datetime(identity["ResponseMetadata"]["HTTPHeaders"]["date"]).timestamp())

    @property
    def login(self) -> Login:
        """The account's login. Only an account that `open` made has one."""
        return cast(Login, self.session.get_credentials())

    def now(self) -> float:
        return self.clock.now()

    def require_credentials_for(self, seconds: float) -> None:
        ends = credentials_end(self.session)
        if ends is not None and (left := ends - self.now()) < seconds:
            raise InputError(
                f"Your AWS credentials expire in {max(0, left) // 60:.0f} minutes and cannot be renewed, but the run"
                f" may need {math.ceil(seconds / 60)}: get longer ones (with MFA, raise the profile's"
                " duration_seconds), or use a profile that renews itself."
            )

    @property
    def evidence(self) -> Evidence:
        clients = (self.sts, self.cloudformation, self.lambda_, self.sqs, self.logs, self.cloudwatch, self.scheduler)
        metas = [client.meta for client in clients]
        real = all(is_aws(meta.endpoint_url, meta.service_model.endpoint_prefix, self.region) for meta in metas)
        return "aws" if real else "emulated"

    def client(self, service: str) -> Any:
        client = self.session.client(service, config=_FIRST_CALL if service == "sts" else _CONFIG)
        client.meta.events.register("response-received", _log_reply)
        client.meta.events.register("request-created", _announce_retry)
        return client


def _log_reply(
    event_name: str, exception: Exception | None, parsed_response: Any, context: dict[str, Any], **_: object
) -> None:
    """Log each reply. This handles botocore's `response-received`, which follows every try, even a retried one."""
    call = event_name.partition(".")[2]
    context["unanswered"] = parsed_response is None
    if parsed_response is None:
        log.warning("%s: no answer: %s", call, exception)
        return
    reply, error = parsed_response.get("ResponseMetadata", {}), parsed_response.get("Error")
    said = f", {error.get('Code')}: {error.get('Message')}" if error else ""
    log.debug("%s: HTTP %s, request id %s%s", call, reply.get("HTTPStatusCode"), reply.get("RequestId"), said)


def _announce_retry(request: Any, operation_name: str, **_: object) -> None:
    """Tell the user about retries. This handles botocore's `request-created`, which precedes every try."""
    attempt, unanswered = request.context.get("retries", {}).get("attempt", 1), request.context.get("unanswered")
    if unanswered or attempt > _QUIET_ATTEMPTS:
        trouble = "did not answer" if unanswered else "is throttling or failing"
        log.warning("AWS %s %s. Retrying (attempt %d).", trouble, operation_name, attempt, extra={"for_user": True})


def credentials_end(session: boto3.Session) -> float | None:
    """When the credentials expire, in epoch seconds. None if they renew themselves, never expire, or do not say."""
    credentials = session.get_credentials()
    if credentials is None or not credentials.token:
        return None
    if isinstance(credentials, Login) and credentials.mfa_end:
        return credentials.mfa_end
    if credentials.method == "env":
        notes = [os.environ.get(name) for name in _END_VARIABLES]
    elif credentials.method == "shared-credentials-file":
        path = os.environ.get("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials")
        notes = [raw_config_parse(path).get(session.profile_name, {}).get(key) for key in _END_FILE_KEYS]
    else:
        return None
    for note in filter(None, notes):
        try:
            ends = dateutil.parser.parse(note)
        except (ValueError, OverflowError):
            continue
        return ends.replace(tzinfo=ends.tzinfo or UTC).timestamp()
    return None


def is_aws(endpoint: str, service: str, region: str) -> bool:
    """Whether the endpoint is this service's own in this Region: public, FIPS, dual-stack or a VPC endpoint."""
    domain = r"(amazonaws\.com(\.cn)?|amazonaws\.eu|api\.aws|api\.amazonwebservices\.(com\.cn|eu))"
    host = rf"(vpce-[\w-]+\.)?{service}(-fips)?\.({re.escape(region)}\.)?(vpce\.)?{domain}"
    return bool(re.fullmatch(rf"https://{host}(:443)?/?", endpoint))
