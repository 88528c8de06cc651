"""Sinks against real sockets on loopback, and the spool behind them."""

import contextlib
import http.server
import re
import resource
import socket
import sqlite3
import ssl
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from flowguard.config import Config, Destination
from flowguard.errors import FlowguardError
from flowguard.incidents.eve import eve_test_alert
from flowguard.sinks.alerts import make_sinks
from flowguard.sinks.outlet import Outlet
from flowguard.sinks.sink import SinkState
from flowguard.sinks.spool import Spool
from tests.support.daemon import until
from tests.support.programs import require

LINE = msgspec.json.encode(eve_test_alert(1_700_000_000_000_001, "tap é"))
MESSAGE = rb"<133>1 2023-11-14T22:13:20\.000001Z tap__ flowguard \d+ alert - " + re.escape(LINE)


def sink_for(url, **settings):
    (sink,) = make_sinks(Config(alerts=[Destination(url, **settings)])).values()
    return sink


def drained(spool):
    lines = []
    while line := spool.first():
        lines.append(line)
        spool.remove_first()
    return lines


@pytest.fixture
def server():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        listening.settimeout(30)
        yield listening


def receive_frame(server, tls=None):
    connection = server.accept()[0]
    with tls.wrap_socket(connection, server_side=True) if tls else connection as peer, peer.makefile("rb") as stream:
        length = b"".join(iter(lambda: stream.read(1).strip(), b""))
        return stream.read(int(length))


def test_a_file_that_is_rotated_or_deleted_is_made_anew(tmp_path):
    sink = sink_for(str(path := tmp_path / "eve.json"))
    sink.send(b"1")
    first = path.rename(tmp_path / "eve.json.1")
    sink.send(b"2")
    second = path.rename(tmp_path / "eve.json.2")
    path.touch()
    sink.send(b"3")
    assert [file.read_bytes() for file in (first, second, path)] == [b"1\n", b"2\n", b"3\n"]
    path.unlink()
    sink.send(b"4")
    assert path.read_bytes() == b"4\n"


def test_syslog_over_udp_is_one_message_a_datagram():
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        server.settimeout(30)
        sink_for(f"syslog://127.0.0.1:{server.getsockname()[1]}").send(LINE)
        assert re.fullmatch(MESSAGE, server.recv(65535))


def test_syslog_over_tcp_counts_octets_and_loses_nothing_to_a_hang_up(server):
    sink = sink_for(f"syslog+tcp://127.0.0.1:{server.getsockname()[1]}")
    for _ in range(2):
        sink.send(LINE)
        assert re.fullmatch(MESSAGE, receive_frame(server))


@pytest.fixture
def identity(tmp_path):
    """A server's TLS context, with the certificate for 127.0.0.1 and the key that are in it."""
    key, certificate = str(tmp_path / "key"), str(tmp_path / "certificate")
    request = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=a -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run([require("openssl"), *request.split(), "-keyout", key, "-out", certificate], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    return tls, certificate, key


def test_a_syslog_server_that_refuses_the_sensors_certificate_is_no_delivery(server, identity):
    (tls, certificate, key), url = identity, f"syslog+tls://127.0.0.1:{server.getsockname()[1]}"
    tls.verify_mode, tls.minimum_version = ssl.CERT_REQUIRED, ssl.TLSVersion.TLSv1_3
    tls.load_verify_locations(certificate)

    def refuse_from_afar():
        with tls.wrap_socket(server.accept()[0], server_side=True, do_handshake_on_connect=False) as peer:
            peer.setblocking(False)
            while True:
                time.sleep(0.1)
                with contextlib.suppress(ssl.SSLWantReadError):
                    return peer.do_handshake()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(refuse_from_afar)
        with pytest.raises(OSError, match="certificate required"):
            sink_for(url, ca_file=certificate).send(LINE)
        frame = pool.submit(receive_frame, server, tls)
        sink_for(url, ca_file=certificate, certificate_file=certificate, key_file=key).send(LINE)
        assert re.fullmatch(MESSAGE, frame.result())


def test_syslog_over_tls_verifies_the_certificate_and_its_name(server, identity):
    (tls, certificate, _), port = identity, server.getsockname()[1]
    with ThreadPoolExecutor(1) as pool:
        for url, ca_file in (
            ("syslog+tls://127.0.0.1", None),
            ("https://127.0.0.1", None),
            ("syslog+tls://localhost", certificate),
        ):
            pool.submit(receive_frame, server, tls)
            with pytest.raises(ssl.SSLCertVerificationError):
                sink_for(f"{url}:{port}", ca_file=ca_file).send(LINE)
        frame = pool.submit(receive_frame, server, tls)
        (sink := sink_for(f"syslog+tls://127.0.0.1:{port}", ca_file=certificate)).send(LINE)
        assert re.fullmatch(MESSAGE, frame.result())
        sink.close()


@pytest.mark.parametrize("source", ["authorization_file", "authorization_env"])
def test_a_webhook_is_retried_in_order_and_a_rejected_line_is_counted(tmp_path, monkeypatch, caplog, source):
    statuses, seen = [503, 302, 200, 400, 204], []

    class Hook(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            seen.append((self.path, self.headers["Authorization"], self.rfile.read(1)))
            self.send_response(statuses.pop(0))
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    (tmp_path / "TOKEN").write_text("Bearer hush\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TOKEN", "Bearer hush")
    with http.server.HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        sink = sink_for(f"http://127.0.0.1:{server.server_port}/a?key=hush", **{source: "TOKEN"})
        outlet = Outlet(sink.name, sink, Spool(tmp_path / "spool", 1000))
        for line in (b"1", b"2", b"3"):
            outlet.put(line)
        until(lambda: outlet.tend() or outlet.state() == SinkState(0, 2, 1, None))
        outlet.close(0)
        server.shutdown()
    assert seen == [("/a?key=hush", "Bearer hush", line) for line in (b"1", b"1", b"1", b"2", b"3")]
    assert "dropped 1 alerts" in caplog.text
    assert "hush" not in caplog.text


@pytest.mark.parametrize(
    "url",
    ["https://me:hush@localhost/", "https://localhost:hush/", "https://localhost/hush hush", "ftp://localhost/hush"],
)
def test_a_bad_url_is_refused_without_quoting_it(url):
    with pytest.raises(FlowguardError) as refusal:
        sink_for(url)
    assert "hush" not in str(refusal.value)


def test_a_full_spool_drops_its_oldest_and_keeps_the_rest_over_a_restart(tmp_path):
    spool = Spool(tmp_path / "spool", 30)
    for number in range(100, 125):
        spool.add(b"%d" % number)
    assert "another flowguard" in Spool(tmp_path / "spool", 30).fault
    spool.remove_first()
    spool.close()
    assert (spool.dropped, drained(Spool(tmp_path / "spool", 30))) == (15, [b"%d" % n for n in range(116, 125)])


def test_lines_wait_in_memory_while_the_spool_cannot_grow(tmp_path):
    spool, limits = Spool(tmp_path / "spool", 1 << 20), resource.getrlimit(resource.RLIMIT_FSIZE)
    spool.add(b"1")
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        spool.add(b"2")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert ("cannot write the spool" in spool.fault, spool.unstored) == (True, 1)
    spool.close()
    assert (spool.fault, drained(Spool(tmp_path / "spool", 1 << 20))) == (None, [b"1", b"2"])


def test_a_damaged_spool_is_set_aside_and_a_newer_one_refused(tmp_path):
    (path := tmp_path / "a.spool").write_bytes(b"junk" * 100)
    (spool := Spool(path, 30)).close()
    assert (spool.fault, path.with_suffix(".damaged").read_bytes()) == (None, b"junk" * 100)
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(FlowguardError, match="format 2 needs a newer"):
        Spool(path, 30)
