"""Take secrets out of text. Every error, problem and line of the log passes through here."""

import os
import re

_MARK = "[secret]"
_VARIABLES = ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN", "AWS_CONTAINER_AUTHORIZATION_TOKEN")
_MIN_LENGTH = 12  # a shorter value is a dummy, like "emulated", and may also be an ordinary word in the text

_VALUE = r"""[^\s"'&,;<>()\\]+"""
# What separates a name from its value in a header, a query, JSON, XML or a settings file.
_IS = r"""\\?["']?(?:\s?[:=]\s?|>)\\?["']?"""
# What the first group matches is kept, and the rest goes.
_SHAPES = [
    re.compile(pattern)
    for pattern in (
        r"""(://)[^\s/"']*(?=@)""",  # a URL's user and password
        rf"(?i)((?:security.?token|session.?token|secret.?access.?key|password|signature){_IS}){_VALUE}",
        rf"(?i)(authorization{_IS}(?:basic|bearer|negotiate|ntlm) ){_VALUE}",
        r"()\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",  # a key's id
        r"()(?<![\w/+.-])(?=\S{0,39}[A-Z])(?=\S{0,39}[0-9+])[A-Za-z0-9+][A-Za-z0-9/+]{39}(?![\w/+=-]|\.\w)",  # a key
        r"()\b(?:[A-Z][A-Za-z]o[A-Z]|eyJ)[\w/+=%.-]{100,}",  # a session token, or a web identity's
    )
]

_known: set[str] = set()


def keep_secret(*values: str | None) -> None:
    """Have `scrub` remove these values too. This is for credentials that do not come from the environment."""
    _known.update(value for value in values if value)


def scrub(text: str) -> str:
    """Remove secrets: by value where this process knows them, and otherwise by their patterns."""
    for secret in (*_known, *(os.environ.get(name, "") for name in _VARIABLES)):
        if len(secret) >= _MIN_LENGTH:
            text = text.replace(secret, _MARK)
    # A proxy's password may hold characters that the URL pattern stops at, or its URL may lack a scheme.
    if "@" in text:
        for name in ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"):
            if login := os.environ.get(name, "").split("://", 1)[-1].rpartition("@")[0]:
                text = text.replace(f"{login}@", f"{_MARK}@")
    for shape in _SHAPES:
        text = shape.sub(rf"\1{_MARK}", text)
    return text


def quote(outside: object, max_length: int = 600) -> str:
    """Another program's text as one short, printable line to put in a sentence. The log keeps the full text."""
    text = scrub(str(outside)).partition("The Canonical String")[0]  # from there on, AWS repeats the signed request
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())[:max_length].rstrip(".")
