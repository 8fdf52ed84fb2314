"""This host's way to SQS, as boto3 would take it: the endpoint, any proxy, and the certificates to trust."""

import os
import ssl
from base64 import b64encode
from pathlib import Path
from typing import NamedTuple
from urllib.parse import SplitResult, quote, unquote, urlsplit

from botocore.httpsession import get_cert_path
from botocore.session import Session
from botocore.utils import get_environ_proxies

from experiment.errors import InputError

_PORTS = {"http": 80, "https": 443}


class Hop(NamedTuple):
    host: str
    port: int
    tls: ssl.SSLContext | None


class Route:
    def __init__(self, url: str, settings: Session) -> None:
        address, proxy = urlsplit(url), _proxy_for(url)
        tls = _trusting(settings) if address.scheme == "https" or (proxy and proxy.scheme == "https") else None
        self.url = url
        self.endpoint = _hop(address, tls)
        self.first_hop = _hop(proxy, tls) if proxy else self.endpoint
        self.proxy_url = f"{proxy.scheme}://{proxy.netloc.rpartition('@')[2]}" if proxy else None
        self.proxy_login = _login(proxy) if proxy else {}  # as headers
        self.connect = b""  # the request that opens a tunnel, if one is needed

        host = f"[{self.endpoint.host}]" if ":" in self.endpoint.host else self.endpoint.host
        authority = f"{host}:{self.endpoint.port}"
        host = host if self.endpoint.port == _PORTS[address.scheme] else authority  # as botocore signs it
        self.origin = f"{address.scheme}://{host}"
        path = quote(address.path or "/", safe="/%:@!$&'()*+,;=")
        login = "".join(f"{name}: {value}\r\n" for name, value in self.proxy_login.items())
        if proxy and self.endpoint.tls:
            self.connect = f"CONNECT {authority} HTTP/1.1\r\nhost: {authority}\r\n{login}\r\n".encode()
            login = ""
        elif proxy:
            path = self.origin + path
        # The request line after its method, and the headers that are the same in every request.
        self.head = f" {path} HTTP/1.1\r\nhost: {host}\r\nuser-agent: pollerbench\r\n{login}".encode()


def _hop(address: SplitResult, tls: ssl.SSLContext | None) -> Hop:
    return Hop(
        address.hostname or "", address.port or _PORTS[address.scheme], tls if address.scheme == "https" else None
    )


def _proxy_for(url: str) -> SplitResult | None:
    if not (text := get_environ_proxies(url).get(urlsplit(url).scheme)):
        return None
    try:
        proxy = urlsplit(text if "://" in text else f"http://{text.removeprefix('//')}")
        if proxy.scheme in _PORTS and proxy.hostname and proxy.port != 0:
            return proxy
    except ValueError:
        pass
    # The address is not repeated, since it may hold a password.
    raise InputError("HTTPS_PROXY or HTTP_PROXY is not an HTTP proxy's URL: write it like http://proxy:3128")


def _login(proxy: SplitResult) -> dict[str, str]:
    if not proxy.username:
        return {}
    login = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}"
    return {"proxy-authorization": f"Basic {b64encode(login.encode()).decode()}"}


def _trusting(settings: Session) -> ssl.SSLContext:
    """Return a TLS context that trusts botocore's CA bundle as well as the system's certificates.

    `ssl.create_default_context` is not used: from Python 3.13 it refuses some certificates that botocore accepts.
    """
    ca_bundle = settings.get_config_variable("ca_bundle") or os.environ.get("REQUESTS_CA_BUNDLE") or get_cert_path(True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_default_certs()
    try:
        context.load_verify_locations(Path(str(ca_bundle)).expanduser())
    except OSError as error:
        raise InputError(f"{ca_bundle} holds no readable PEM certificates: correct AWS_CA_BUNDLE") from error
    return context
