"""nfstream as the meter, for files and for an interface in the lab."""

import gzip
import json
import sys
from pathlib import Path

import pytest
from scapy.layers.inet import ICMP

from flowguard.compiled import cache_root
from flowguard.config import load_config
from flowguard.counters import Counters
from flowguard.errors import FlowguardError
from flowguard.sources.inputs import Inputs
from lab.live.network import Lab
from lab.live.testing import require_lab
from tests.sources.peers import require_nfstream
from tests.sources.samples import described, written
from tests.support.craft import Connection, ethernet, in_order, ip, write_pcap
from tests.support.running import error_of, flowguard, flows_of

REQUEST = b"GET / HTTP/1.1\r\nHost: example.test\r\n\r\n"


@pytest.fixture
def capture(tmp_path):
    require_nfstream()
    unreachable = [(1, ethernet() / ip() / ICMP(type=3, code=1) / bytes(28))]
    return write_pcap(tmp_path / "a.pcap", in_order(Connection().open().exchange(REQUEST).close().packets, unreachable))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_it_gives_the_meters_flows_and_names_their_application(capture, tmp_path, pack):
    name = str(written(tmp_path / "packed", pack(capture.read_bytes())))
    inputs = Inputs([name], load_config(None, input__engine="nfstream"), Counters())
    (batch,) = inputs.flows()
    inputs.check()
    assert not inputs.has_packets
    assert (
        list(map(described, batch.flows)) == sorted(map(described, flows_of(capture)[0]), key=lambda row: row[1])[::-1]
    )
    assert [batch.applications[index] for index in batch.flows["application"]] == ["HTTP", "ICMP"]


def test_alerts_name_the_application(tmp_path):
    require_nfstream()
    probes = [Connection(host / 100, server=f"10.0.1.{host}", server_port=23).client("S") for host in range(1, 250)]
    capture = write_pcap(tmp_path / "sweep.pcap", in_order(*(probe.packets for probe in probes)))
    alerts = map(json.loads, flowguard("run", capture, "--engine", "nfstream").stdout.splitlines())
    assert {alert["app_proto"] for alert in alerts} == {"Telnet"}


def test_a_capture_that_is_cut_off_gives_what_came_before(capture):
    written(capture, capture.read_bytes()[:-10])
    assert flows_of(capture, input__engine="nfstream")[0]["side"]["packets"].tolist() == [[6, 3]]


def test_its_failure_is_one_line(capture):
    with pytest.raises(FlowguardError, match=r"a\.pcap: "):
        flows_of(written(capture, capture.read_bytes()[:10]), input__engine="nfstream")


def test_it_says_how_to_get_nfstream(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "nfstream", None)
    with pytest.raises(FlowguardError, match=r"pip install '\.\[nfstream\]'"):
        flows_of(write_pcap(tmp_path / "a.pcap", []), input__engine="nfstream")


def test_an_interface_must_exist():
    require_nfstream()
    assert "absent0: no such interface" in error_of("run", "-i", "absent0")
    assert "absent0: no such interface" in error_of("run", "-i", "absent0", "--engine", "nfstream")
    assert "name either some inputs or" in error_of("run")


@pytest.mark.lab
def test_it_meters_an_interface_until_it_is_stopped():
    require_nfstream()
    require_lab()
    with Lab() as lab:
        sensor, client = lab.add_host(), lab.add_host()
        config = lab.write("{input: {engine: nfstream}, meter: {other_idle_seconds: 1}}")
        settings = f"PYTHONPATH={Path(__file__).parents[2]} NUMBA_CACHE_DIR={cache_root()}"
        process = sensor.start(f"env {settings} {sys.executable} -m flowguard flows -i eth0 -c {config} -o -")
        # nfstream gives no sign that it is listening, so knock until a flow shows.
        knock = f"(: > /dev/tcp/{sensor.address()}/9) 2> /dev/null || sleep 0.5"
        client.spawn(f"for _ in $(seq 600); do {knock}; done")
        process.wait_until(lambda: f"{sensor.address()},9,TCP,REJ,1,1,60,40," in process.output, 300)
        assert process.stop(60) == 0
        assert "flowguard: records" in process.output
        assert "nfstream_worker" not in lab.run("cat /proc/[0-9]*/cmdline || true")
