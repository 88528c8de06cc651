"""Send alerts as RFC 5424 messages, over UDP (RFC 5426), TCP (RFC 6587) or TLS (RFC 5425)."""

import contextlib
import json
import os
import re
import socket
import ssl

import msgspec

from flowguard.config import Destination
from flowguard.errors import FlowguardError
from flowguard.sinks.remote import is_closed, parse_address, tls_context
from flowguard.sinks.sink import TIMEOUT_SECONDS, Sink

_PORTS = {"syslog": 514, "syslog+udp": 514, "syslog+tcp": 514, "syslog+tls": 6514}
_LOCAL0 = 16
_SEVERITIES = {1: 2, 2: 4, 3: 5}  # EVE's, as critical, warning and notice
_INFORMATIONAL = 6
_UNACKNOWLEDGED_MILLISECONDS = 30_000
_VERDICT_SECONDS = 1


def syslog_message(line: bytes) -> bytes:
    """The message is the EVE object. It has no byte-order mark, at which readers of JSON would stop."""
    event = msgspec.json.decode(line)
    priority = 8 * _LOCAL0 + _SEVERITIES.get(event.get("alert", {}).get("severity"), _INFORMATIONAL)
    time, host = event["timestamp"].replace("+0000", "Z"), re.sub("[^!-~]", "_", event["host"])
    if not (body := line.decode()).isprintable():  # JSON must escape only the C0 controls
        body = "".join(letter if letter.isprintable() else json.dumps(letter)[1:-1] for letter in body)
    return f"<{priority}>1 {time} {host} flowguard {os.getpid()} {event['event_type']} - {body}".encode()


class SyslogSink(Sink):
    def __init__(self, destination: Destination) -> None:
        self._address = parse_address(destination, _PORTS)
        self.name = self._address.name
        if destination.authorization_file or destination.authorization_env:
            raise FlowguardError(f"{self.name}: only a webhook takes an authorization")
        self._tls = tls_context(destination, self.name, destination.scheme == "syslog+tls")
        self._is_stream = destination.scheme in ("syslog+tcp", "syslog+tls")
        self._socket: socket.socket | None = None

    def connect(self) -> None:
        if self._socket and self._is_stream and is_closed(self._socket):
            self.close()
        if self._socket:
            return
        _, host, port, _ = self._address
        if not self._is_stream:
            family, kind, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)[0]
            self._socket = socket.socket(family, kind)
            self._socket.settimeout(TIMEOUT_SECONDS)
            self._socket.connect(address)
            return
        sock = socket.create_connection((host, port), TIMEOUT_SECONDS)
        # Alerts are rare, and a firewall may forget an idle connection without a word.
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        if hasattr(socket, "TCP_USER_TIMEOUT"):
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 30)
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _UNACKNOWLEDGED_MILLISECONDS)
        self._socket = _accepted(self._tls.wrap_socket(sock, server_hostname=host)) if self._tls else sock

    def send(self, line: bytes) -> None:
        self.connect()
        assert self._socket
        message = syslog_message(line)
        self._socket.sendall(b"%d %b" % (len(message), message) if self._is_stream else message)
        if code := self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):  # such as a closed UDP port
            raise OSError(code, os.strerror(code))

    def close(self) -> None:
        sock, self._socket = self._socket, None
        if sock:
            sock.close()


def _accepted(sock: ssl.SSLSocket) -> ssl.SSLSocket:
    """In TLS 1.3 a server refuses a client after the handshake. Until then a write seems to succeed, and is lost."""
    sock.settimeout(_VERDICT_SECONDS)
    with contextlib.suppress(TimeoutError):
        if not sock.recv(1):
            raise OSError("the server hangs up after the TLS handshake; it may want another certificate_file")
    sock.settimeout(TIMEOUT_SECONDS)
    return sock
