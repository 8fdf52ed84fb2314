"""Look up a profile's credentials as the AWS CLI would, with control over whether the user may be prompted."""

import getpass
import shlex
import subprocess
from typing import Any

import botocore.session
from botocore.credentials import Credentials, ProcessProvider
from botocore.exceptions import CredentialRetrievalError, NoCredentialsError

from experiment.errors import InputError
from experiment.scrubbing import quote

_PROCESS_TIMEOUT_S = 60


class ProfileLookup:
    """Wraps botocore's provider chain, setting two private attributes because no public API turns its prompts off."""

    def __init__(self, *, may_prompt: bool) -> None:
        self.may_prompt = may_prompt
        self.mfa_ends: list[float] = []  # when each role session that took an MFA code expires, in epoch seconds
        self._session = session = botocore.session.get_session()
        session.register("before-parameter-build.sts.AssumeRole", self._note_request)
        session.register("after-call.sts.AssumeRole", self._note_reply)
        self._name = session.get_config_variable("profile") or "default"
        chain = session.get_component("credential_provider")
        roles = chain.get_provider("assume-role")
        roles._prompter = self._ask_for_code
        roles._profile_provider_builder._create_process_provider = self._process_provider
        chain.insert_before("custom-process", self._process_provider(self._name))

    def credentials(self) -> Credentials:
        found: Credentials | None = self._session.get_credentials()
        if found is None:
            raise NoCredentialsError
        return found

    def _process_provider(self, name: str) -> ProcessProvider:
        """Return the profile's `credential_process` provider. For an `aws login` profile, that process is the AWS CLI.

        `aws login` caches a refresh token that is bound to a private key, and replaces it at each use. The pinned
        botocore knows neither that cache nor the sign-in service.
        """
        profile = dict(self._session.full_config["profiles"].get(name, {}))
        if "login_session" in profile:
            export = ["aws", "configure", "export-credentials", "--no-cli-auto-prompt", "--format", "process"]
            # A token is refreshed in the Region of its login, which need not be the run's.
            region = [f"--region={profile['region']}"] if "region" in profile else []
            profile["credential_process"] = shlex.join([*export, f"--profile={name}", *region])
        return ProcessProvider(name, lambda: {"profiles": {name: profile}}, self._start)

    def _start(self, command: list[str], **pipes: Any) -> subprocess.Popen[bytes]:
        try:
            return subprocess.Popen(command, **pipes) if self.may_prompt else _Unattended(command, **pipes)
        except FileNotFoundError as error:
            missing = f"Profile {self._name} gets its credentials from `{command[0]}`, which was not found"
            raise InputError(f"{missing}: install it, or put it on the PATH.") from error

    def _ask_for_code(self, prompt: str) -> str:
        if not self.may_prompt:
            raise CredentialRetrievalError(provider="assume-role", error_msg="renewing them needs a new MFA code")
        try:
            return getpass.getpass(prompt).replace(" ", "")
        except EOFError as error:
            raise InputError(
                f"Profile {self._name} needs an MFA code, and none was typed: use a terminal, or put"
                " the session's keys in the environment with `aws configure export-credentials --format env`."
            ) from error

    def _note_request(self, **event: Any) -> None:
        code = event["context"]["mfa_code"] = event["params"].get("TokenCode")
        if code is not None and not (len(code) == 6 and code.isdigit()):
            raise InputError("An MFA code has six digits: try again.")

    def _note_reply(self, **event: Any) -> None:
        if not event["context"]["mfa_code"]:
            return
        if keys := event["parsed"].get("Credentials"):
            self.mfa_ends.append(keys["Expiration"].timestamp())
        elif (error := event["parsed"].get("Error", {})).get("Code") == "AccessDenied":
            refused = f"AWS refused the MFA code or the role ({quote(error.get('Message'))})"
            raise InputError(f"{refused}: try the next code, and check the profile.")


class _Unattended(subprocess.Popen[bytes]):
    """A credential process without a terminal to prompt on, and with a deadline."""

    def __init__(self, command: list[str], **pipes: Any) -> None:
        super().__init__(command, stdin=subprocess.DEVNULL, start_new_session=True, **pipes)

    def communicate(self, input: bytes | None = None, timeout: float | None = None) -> tuple[bytes, bytes]:
        with self:
            try:
                return super().communicate(timeout=_PROCESS_TIMEOUT_S)
            finally:
                self.kill()
