"""Say in one sentence why a call to AWS failed, and what to do. Both boto3's calls and the senders' use this."""

from typing import Any

from experiment.errors import AwsError
from experiment.scrubbing import quote

EXPIRED = {"ExpiredToken", "ExpiredTokenException", "TokenRefreshRequired"}
THROTTLED = {
    *("Throttling", "ThrottlingException", "TooManyRequestsException", "RequestThrottled"),
    *("KmsThrottled", "KMS.ThrottlingException"),
}
_REJECTED = {
    *("InvalidClientTokenId", "UnrecognizedClientException"),
    *("SignatureDoesNotMatch", "InvalidSignatureException", "IncompleteSignature"),
}
_DENIED = {"AccessDenied", "AccessDeniedException", "UnauthorizedOperation"}
_NO_QUEUE = {"QueueDoesNotExist", "AWS.SimpleQueueService.NonExistentQueue"}
_RENEW = "sign in again, for example with `aws sso login`"


class AccessError(AwsError):
    """The user's credentials, Region or permissions are at fault, not AWS."""


class SettingsError(AccessError):
    """The user's AWS settings cannot be read, or are incomplete."""


# botocore's exceptions are matched by class name, as this package imports nothing that uses the network. The most
# specific class wins.
_NO_CREDENTIALS = AccessError, "No AWS credentials were found: sign in, or name a profile with --profile."
_HAVE_EXPIRED = AccessError, f"Your AWS credentials have expired: {_RENEW}."
_UNUSABLE = SettingsError, "Your AWS settings cannot be used: {}"
_UNREACHABLE = AwsError, "AWS could not be reached: check the network and any proxy ({})."
BOTOCORE_ERRORS: dict[str, tuple[type[AwsError], str]] = {
    "NoCredentialsError": _NO_CREDENTIALS,
    "PartialCredentialsError": _NO_CREDENTIALS,
    "TokenRetrievalError": _HAVE_EXPIRED,
    "SSOError": _HAVE_EXPIRED,
    "CredentialRetrievalError": (AccessError, "Your AWS credentials could not be fetched: {}"),
    "NoRegionError": (SettingsError, "No AWS Region is set: give --region, or set AWS_REGION."),
    "ProfileNotFound": _UNUSABLE,
    "ConfigParseError": _UNUSABLE,
    "InvalidRegionError": _UNUSABLE,
    "InvalidConfigError": _UNUSABLE,
    "ConnectionError": _UNREACHABLE,
    "HTTPClientError": _UNREACHABLE,
    "ResponseParserError": (AwsError, "The reply did not come from AWS: check the endpoint and any proxy."),
    "BotoCoreError": (AwsError, "A call to AWS failed: {}"),
}


def translate(error: Any) -> AwsError | None:
    """The `AwsError` that explains one of botocore's exceptions, or None for any other exception."""
    # botocore raises no class of its own for this.
    if isinstance(error, RuntimeError) and "credentials are still expired" in str(error):
        return AccessError(_HAVE_EXPIRED[1])
    for name in (kind.__name__ for kind in type(error).__mro__ if kind.__module__.startswith("botocore.")):
        if name == "ClientError":
            return _refusal_in(error.response, error.operation_name)
        if name == "WaiterError" and "Error" in error.last_response:
            return _refusal_in(error.last_response, "DescribeStacks")
        if name in BOTOCORE_ERRORS:
            failure, sentence = BOTOCORE_ERRORS[name]
            return failure(sentence.format(quote(error)))
    return None


def unusable_settings(error: Exception) -> AwsError:
    return SettingsError(_UNUSABLE[1].format(quote(error)))


def _refusal_in(response: dict[str, Any], call: str) -> AwsError:
    error = response.get("Error", {})
    return refusal(call, error.get("Code", ""), error.get("Message"))


def refusal(call: str, code: str, message: object) -> AwsError:
    """The `AwsError` that explains an error reply from AWS."""
    said, sending = ": ".join(filter(None, [quote(code), quote(message or "")])), call == "SendMessageBatch"
    if code in EXPIRED:
        return AccessError(f"Your AWS credentials have expired ({quote(code)}): {_RENEW}.")
    if code in _REJECTED:
        return AccessError(
            f"AWS rejected your credentials ({said}): check the credentials, the Region and this machine's clock."
        )
    if code in _DENIED:
        step = "allow sqs:SendMessage on the queue" if sending else "grant that permission, and try again"
        return AccessError(f"AWS denied {call} ({quote(message or code)}): {step}.")
    if code in THROTTLED:
        slower = "lower the rate or, on a FIFO queue, use more groups and high-throughput mode"
        step = slower if sending else "try again when the account is quieter"
        return AwsError(f"AWS kept throttling {call} ({quote(code)}): {step}.")
    if code in _NO_QUEUE:
        said += ": check the queue's URL, and that the Region and the account are the queue's"
    elif sending:
        said += ": check the queue's settings, or try again later"
    return AwsError(f"SQS answered {said}." if sending else f"AWS refused {call} with {said}.")
