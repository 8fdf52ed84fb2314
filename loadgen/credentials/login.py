"""Keys that a thread keeps fresh, so that no call waits for a prompt or fails while its keys still work."""

import logging
import threading
import time
from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple, Protocol

import botocore.session
from botocore.credentials import Credentials, ReadOnlyCredentials
from botocore.exceptions import NoRegionError

from experiment.scrubbing import keep_secret
from loadgen.credentials.profile import ProfileLookup

_MIN_CHECK_S = 1
_MAX_CHECK_S = 60  # botocore decides when keys are old enough to be fetched again, and then fetches at each check
_RENEWALS = 4
_RENEWAL_PAUSE_S = 0.5
_RENEWAL_WAIT_S = 15

log = logging.getLogger(__name__)


class AccessKeys(NamedTuple):
    access_key: str
    secret_key: str
    token: str | None
    spent: bool = False  # SQS rejects these keys as expired, and renewing has brought no others


class KeySource(Protocol):
    """What a sender needs from a login. Neither `keys` nor `renew` blocks."""

    @property
    def keys(self) -> AccessKeys: ...

    def renew(self, access_key: str) -> None:
        """Ask for new keys to be looked up, after SQS rejected `access_key` as expired."""


class Login(Credentials):
    """Only the constructor may prompt the user, as for an MFA code. It raises botocore's exceptions."""

    def __init__(self) -> None:
        self.session = botocore.session.get_session()  # this session's clients sign with the login's keys
        if not self.session.get_config_variable("region"):
            raise NoRegionError
        self.keys = AccessKeys("", "", None)
        self._changed = threading.Condition()
        self._doubted = threading.Event()
        self._watchers: list[Callable[[AccessKeys], None]] = []
        lookup = ProfileLookup(may_prompt=True)
        self._fetch(lookup.credentials())
        lookup.may_prompt = False
        self.mfa_end = min(lookup.mfa_ends, default=None)  # in epoch seconds; nothing can be renewed past it
        self.session.register_component("credential_provider", self)
        threading.Thread(target=self._keep_fresh, daemon=True).start()

    def watch(self, on_keys: Callable[[AccessKeys], None]) -> None:
        """Call `on_keys` with the current keys at once, and again whenever they change."""
        with self._changed:
            self._watchers.append(on_keys)
            on_keys(self.keys)

    def renew(self, access_key: str) -> None:
        if access_key == self.keys.access_key:
            self._doubted.set()

    def load_credentials(self) -> Credentials:
        """botocore calls this, because the login is registered as the session's credential provider."""
        return self

    def get_frozen_credentials(self) -> ReadOnlyCredentials:
        """Return the keys. This waits for a renewal only if they have already expired, as after a laptop's sleep."""
        with self._changed:
            if self._expiry is not None and self._expiry < time.time():
                self._doubted.set()
                self._changed.wait(_RENEWAL_WAIT_S)
            return ReadOnlyCredentials(*self.keys[:3], None)

    def _fetch(self, source: Credentials) -> None:
        frozen = source.get_frozen_credentials()
        keep_secret(frozen.secret_key, frozen.token)
        expiry: datetime | None = getattr(source, "_expiry_time", None)  # private, but the AWS CLI reads it too
        keys = AccessKeys(frozen.access_key or "", frozen.secret_key or "", frozen.token)
        with self._changed:
            self._source, self._expiry = source, expiry.timestamp() if expiry else None
            if keys[:3] != self.keys[:3]:
                super().__init__(*keys[:3], source.method)
                self._futile_renewals = 0
                self._publish(keys)

    def _keep_fresh(self) -> None:
        """Renew the keys in a loop. A failure is only logged: the old keys may still work, and AWS will say if not."""
        while True:
            doubted = self._doubted.wait(self._next_check_s())
            self._futile_renewals += doubted  # `_fetch` resets this count when it gets different keys
            try:
                self._fetch(ProfileLookup(may_prompt=False).credentials() if doubted else self._source)
            except Exception:
                log.warning("the credentials could not be renewed", exc_info=True)
            if doubted:
                with self._changed:
                    if self._futile_renewals == _RENEWALS:
                        self._publish(self.keys._replace(spent=True))
                    self._doubted.clear()
                    self._changed.notify_all()
                time.sleep(_RENEWAL_PAUSE_S)

    def _next_check_s(self) -> float | None:
        """Checks come closer together as the expiry nears, and thin out again after it."""
        if self._expiry is None:
            return None
        return min(max(abs(self._expiry - time.time()) / 3, _MIN_CHECK_S), _MAX_CHECK_S)

    def _publish(self, keys: AccessKeys) -> None:
        self.keys = keys
        for watcher in self._watchers:
            watcher(keys)
        self._changed.notify_all()
