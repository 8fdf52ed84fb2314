"""What this host's AWS settings give a sender: the route to SQS, and the latest keys."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import botocore.session
from botocore import UNSIGNED
from botocore.config import Config

from experiment.aws_errors import SettingsError, translate, unusable_settings
from experiment.errors import InputError, UserError
from experiment.scrubbing import keep_secret
from loadgen.credentials.login import AccessKeys, KeySource, Login
from loadgen.sqs.request import Signer
from loadgen.sqs.route import Route

log = logging.getLogger(__name__)


class Access:
    """The constructor raises `UserError` if the AWS settings are unusable."""

    def __init__(self, source: KeySource) -> None:
        self._source = source
        self._keys: AccessKeys | None = None
        self._signer: Signer | None = None
        with _explained():
            settings = botocore.session.get_session()
            sqs = settings.create_client("sqs", config=Config(signature_version=UNSIGNED))
            self.region: str = sqs.meta.region_name
            self.route = Route(sqs.meta.endpoint_url, settings)

    def keys(self) -> AccessKeys:
        if (keys := self._source.keys) is not self._keys:
            keep_secret(keys.secret_key, keys.token)
            self._keys, self._signer = keys, None
        return keys

    def signer(self) -> Signer:
        """Return the native client's request signer, for the latest keys."""
        keys = self.keys()
        self._signer = self._signer or Signer(self.route.url, self.region, keys)
        return self._signer

    def renew(self, expired: AccessKeys) -> bool:
        """Ask for new keys, after SQS rejected these as expired. Return False once renewing has proved useless."""
        self._source.renew(expired.access_key)
        return not self._source.keys.spent


def sign_in() -> Login:
    """Sign in to AWS for a command that only sends messages, turning failures into `UserError`."""
    with _explained():
        return Login()


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        log.warning("the senders' settings or credentials could not be had", exc_info=True)
        failure = translate(error)
        if failure is None and isinstance(error, ValueError | OSError):  # a malformed value, or a missing file
            failure = unusable_settings(error)
        if failure is None:
            raise
        raise (InputError(str(failure)) if isinstance(failure, SettingsError) else failure) from error
