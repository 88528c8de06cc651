"""What destinations on the network share: their address, TLS and secrets."""

import os
import socket
import ssl
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from flowguard.config import Destination
from flowguard.errors import FlowguardError

_MAX_SECRET_BYTES = 8192


class Address(NamedTuple):
    scheme: str
    host: str
    port: int
    target: str  # the path and query, which often hold a token

    @property
    def name(self) -> str:
        return f"{self.scheme}://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"


def parse_address(destination: Destination, default_ports: dict[str, int]) -> Address:
    """No error quotes the URL."""
    scheme = destination.scheme
    try:
        url = urlsplit(destination.to)
        host, port = (url.hostname or "").encode("idna").decode(), url.port
    except ValueError:
        raise FlowguardError(f"a {scheme}:// destination has a bad host or port") from None
    if not host or not all("!" <= letter <= "~" for letter in host + url.path + url.query):
        raise FlowguardError(f"a {scheme}:// destination needs a host, and no spaces or unusual characters")
    if "@" in url.netloc:
        raise FlowguardError(f"a {scheme}:// destination may hold no password: use authorization_file")
    return Address(scheme, host, port or default_ports[scheme], (url.path or "/") + f"?{url.query}" * bool(url.query))


def tls_context(destination: Destination, name: str, uses_tls: bool) -> ssl.SSLContext | None:
    """Always verifies the server's certificate and name."""
    if not uses_tls:
        if destination.ca_file or destination.certificate_file or destination.key_file:
            raise FlowguardError(f"{name}: certificates are set, but this destination does not use TLS")
        return None
    loading = destination.ca_file
    try:
        context = ssl.create_default_context(cafile=loading)
        if loading := destination.certificate_file:
            context.load_cert_chain(loading, destination.key_file, password="")  # never ask at a terminal
    except OSError as error:
        raise FlowguardError(f"{name}: cannot load {loading}: {error.strerror}") from None
    return context


def read_secret(file: str | None, variable: str | None) -> str | None:
    if file and variable:
        raise FlowguardError(f"a secret is to come from both {file} and ${variable}: choose one")
    if file:
        with Path(file).open("rb") as opened:
            secret = opened.read(_MAX_SECRET_BYTES + 1).decode("latin-1").strip()
    elif variable:
        secret = os.environ.get(variable, "").strip()
    else:
        return None
    if not (0 < len(secret) < _MAX_SECRET_BYTES and secret.isascii() and secret.isprintable()):
        raise FlowguardError(f"{file or f'${variable}'}: must hold a secret of one line of ASCII")
    return secret


def is_closed(sock: socket.socket) -> bool:
    """Whether the peer has hung up on an idle connection. A write would seem to succeed, and be lost."""
    timeout = sock.gettimeout()
    sock.setblocking(False)
    try:
        return not sock.recv(4096)
    except BlockingIOError, ssl.SSLWantReadError:
        return False
    except OSError:
        return True
    finally:
        sock.settimeout(timeout)
