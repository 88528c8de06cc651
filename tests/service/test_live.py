"""The sensor on real interfaces, with traffic between the lab's own hosts."""

import signal
import sys
from datetime import datetime

import polars as pl
import pytest
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Dot1AD, Dot1Q, Ether

from flowguard.compiled import cache_root
from lab.live import Lab
from lab.live.capture import capture
from lab.live.testing import require_lab
from tests.support.craft import write_pcap
from tests.support.daemon import PATIENCE_SECONDS, Sensor, command, events, notes
from tests.support.running import flowguard

pytestmark = pytest.mark.lab
# Kernels number their datagrams, so none is taken for a copy.
SEND = "for _ in $(seq {count}); do echo x > /dev/udp/{address}/{port}; done"


@pytest.fixture
def hosts():
    require_lab("nmap", "hping3", "curl", "tcpdump", "tcpreplay", "setpriv")
    with Lab() as lab:
        yield lab.add_host(), lab.add_host()


def send(host, address, count, port=9):
    host.run(SEND.format(count=count, address=address, port=port))


def scan(attacker, victim):
    attacker.run(f"nmap -n -Pn -sS -p 1-500 {victim.address()}")


def flood(attacker, victim):
    attacker.run(f"hping3 -q -n -S -p 80 -i u500 -c 1500 {victim.address()}")


def metering(place, arguments, out):
    process = place.start(command(f"flows {arguments} -o {out}"))
    process.wait_until(lambda: "listening on" in process.output, PATIENCE_SECONDS)
    return process


@pytest.mark.parametrize(("attack", "signature_id"), [(scan, 9_100_001), (flood, 9_100_003)])
def test_an_attack_is_alerted_on_a_silent_link_and_as_from_a_file(hosts, attack, signature_id):
    victim, attacker = hosts
    sensor = Sensor(victim, "-i eth0 --sensor tap1")
    assert "promiscuity 1" in victim.run("ip -d link show eth0")
    recording = victim.lab.folder / "same.pcap"
    with capture(victim, recording):
        attack(attacker, victim)
        sensor.wait(lambda: notes(sensor.alerts))
    assert sensor.process.stop(30) == 0
    first = events(sensor.alerts)[0]
    assert (first["host"], first["src_ip"], first["alert"]["signature_id"]) == (
        "tap1",
        attacker.address(),
        signature_id,
    )
    raised, began = map(datetime.fromisoformat, (first["timestamp"], first["flow"]["start"]))
    assert (raised - began).total_seconds() < 5
    flowguard("run", recording, "--sensor", "tap1", "--alerts", from_file := victim.lab.folder / "file.json")

    def essence(path):
        return [(alert["stage"], alert["family"], alert["flows"], alert["filter"]) for alert in notes(path)]

    assert essence(sensor.alerts) == essence(from_file)
    assert [alert["stage"] for alert in notes(sensor.alerts)] == ["start", "end"]


def test_interfaces_are_merged_and_loopback_counts_once(hosts):
    host, peer = hosts
    out = host.lab.folder / "flows.csv"
    process = metering(host, "-i eth0 -i lo --no-dedup --filter 'udp dst portrange 100-139'", out)
    host.run("\n".join(f"echo x > /dev/udp/{('127.0.0.1', peer.address())[n % 2]}/{n}" for n in range(100, 150)))
    assert process.stop(120) == 0
    flows = pl.read_csv(out).sort("flow_id")
    assert flows["dest_port"].to_list() == list(range(100, 140))
    assert flows["pkts_toserver"].to_list() == [1] * 40


@pytest.mark.parametrize(
    ("expression", "expected"),
    [("udp and not port 7", [(None, None), (10, None), (20, 30)]), ("vlan 10 and udp port 9", [(10, None)])],
)
def test_tags_are_put_back_and_filters_see_through_them(hosts, expression, expected):
    host, peer = hosts
    link, out = Ether(src=peer.mac, dst=host.mac), host.lab.folder / "flows.csv"
    frames = [
        (0, tagged / IP(src=peer.address(), dst=host.address()) / UDP(sport=5000 + index, dport=port))
        for index, tagged in enumerate([link, link / Dot1Q(vlan=10), link / Dot1AD(vlan=20) / Dot1Q(vlan=30)])
        for port in (7, 9)
    ]
    process = metering(host, f"-i eth0 --filter '{expression}'", out)
    peer.run(f"tcpreplay -q -t -i eth0 {write_pcap(host.lab.folder / 'tagged.pcap', frames)}")
    assert process.stop(120) == 0
    flows = pl.read_csv(out, schema_overrides={"vlan": pl.Int64, "inner_vlan": pl.Int64}).sort("src_port")
    assert flows.select("vlan", "inner_vlan").rows() == expected
    assert set(flows.select("dest_port", "bytes_toserver").rows()) == {(9, 28)}


def test_it_outlasts_its_link_and_its_interface_and_takes_a_new_filter(hosts):
    host, _ = hosts
    make = """
        ip link add tap0 type veth peer name tap1; ip link set tap0 up; ip link set tap1 up
        ip route add 10.77.8.1 dev tap0; ip neighbour add 10.77.8.1 lladdr 02:77:00:00:00:02 dev tap0"""
    host.run(make)
    sensor = Sensor(host, "-i tap1", "capture: {filter: udp port 9}")
    for total, (harm, problem, cure) in enumerate(
        [
            ("ip link set tap1 down", "the link is down", "ip link set tap1 up"),
            ("ip link del tap0", "the interface is gone", make),
        ],
        1,
    ):
        host.run(harm)
        sensor.wait(lambda problem=problem: sensor.health()["problems"] == [f"tap1: {problem}"])
        assert sensor.health()["status"] == "not ready"
        host.run(cure)
        sensor.wait(lambda: sensor.health()["status"] == "ok")
        host.run("ip neighbour replace 10.77.8.1 lladdr 02:77:00:00:00:02 dev tap0")
        send(host, "10.77.8.1", 3)
        sensor.wait(lambda total=total: sensor.count("packets") == 3 * total)
    sensor.reload("capture: {filter: udp port 7}")
    send(host, "10.77.8.1", 3)
    send(host, "10.77.8.1", 1, port=7)
    assert sensor.process.stop(30) == 0
    assert "packets 7," in sensor.process.output


@pytest.mark.parametrize(
    "output", ["kafka://127.0.0.1:9092/flows", "{}/flows.csv", "{}/flows.parquet --features nsl-kdd"]
)
def test_a_sensor_that_only_meters_compiles_before_it_listens(hosts, output):
    host, peer = hosts
    cache = host.lab.folder / "cache"
    start = command(f"flows -i eth0 -o {output.format(host.lab.folder)}").replace(str(cache_root()), str(cache))
    process = host.start(f"env STATE_DIRECTORY={host.lab.folder} {start}")
    process.wait_until(lambda: "listening on" in process.output, PATIENCE_SECONDS)
    compiled = set(cache.rglob("*.nbc"))
    scan(peer, host)
    assert process.stop(PATIENCE_SECONDS) == 0
    assert set(cache.rglob("*.nbc")) == compiled != set()


def test_a_flow_times_out_with_no_further_packet(hosts):
    host, peer = hosts
    process = metering(host, f"-i eth0 -c {host.lab.write('meter: {other_idle_seconds: 1}')}", "-")
    peer.run(f"hping3 -n --icmp -c 1 {host.address()}")
    process.wait_until(lambda: ",ICMP," in process.output, 120)


def test_a_stalled_reader_gives_the_same_record(hosts):
    host, peer = hosts
    out = host.lab.folder / "flows.csv"
    host.start(f"{sys.executable} -m http.server 80").wait_until(lambda: host.run("ss -Hlnt sport = :80"), 60)
    process = metering(host, f"-i eth0 --filter tcp -c {host.lab.write('meter: {tcp_idle_seconds: 2}')}", out)
    talk = peer.spawn(
        f"exec 3<>/dev/tcp/{host.address()}/80; echo open; sleep 1; echo -e 'GET /x HTTP/1.0\\r\\n\\r' >&3; cat <&3"
    )
    talk.wait_until(lambda: "open" in talk.output)
    process.send_signal(signal.SIGSTOP)
    assert talk.wait(60) == 0
    assert process.wait(7) is None
    process.send_signal(signal.SIGCONT)
    assert process.stop(120) == 0
    assert pl.read_csv(out).select("state", "part").rows() == [("SF", 0)]


def test_overload_shows_by_stage_in_health_and_in_alerts(hosts):
    victim, attacker = hosts
    slowed = """
import signal, time
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})  # before these imports start threads
from flowguard.cli.main import main
from flowguard.model.scorer import Scorer
score = Scorer.__call__
Scorer.__call__ = lambda self, values: time.sleep(0.5 * bool(len(values))) or score(self, values)
main()"""
    script = victim.lab.write(slowed)
    sensor = Sensor(
        victim,
        "-i eth0",
        "{capture: {ring_megabytes: 1}, meter: {max_flows: 64}}",
        lambda arguments: command(arguments).replace("-m flowguard", str(script)),
    )
    flooding = attacker.start(f"timeout --foreground 60 hping3 -q -n -S -p 80 -i u50 -c 1000000 {victim.address()}")
    sensor.wait(lambda: sensor.count("kernel_drops"))
    flooding.stop()
    health = sensor.health()
    assert health["status"] == "degraded"
    assert {"capture", "meter"} <= {problem.partition(":")[0] for problem in health["problems"]}
    assert "flowguard_kernel_drops_total 0.0" not in victim.run("curl -s 127.0.0.1:9750/metrics | grep kernel_drops")
    sensor.wait(lambda: sensor.health()["delay_seconds"] < 2)
    assert sensor.process.stop(30) == 0
    assert events(sensor.alerts)[-1]["alert"]["metadata"]["loss"] == ["kernel_drops", "flows_evicted"]


def test_a_missing_capability_and_a_bad_filter_are_named(hosts):
    host, _ = hosts
    for action in ("run", "check"):
        refused = host.start(f"setpriv --bounding-set -net_raw {command(f'{action} -i eth0')}")
        assert refused.wait(PATIENCE_SECONDS) == 1
        assert "CAP_NET_RAW" in refused.output
    refused = host.start(command("run -i eth0 --filter 'prot 80'"))
    assert refused.wait(PATIENCE_SECONDS) == 1
    assert "the capture filter 'prot 80'" in refused.output
