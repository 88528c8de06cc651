"""What the commands write, against docs/alert.schema.json."""

import copy
import json

import pytest
from jsonschema import Draft202012Validator
from scapy.layers.inet import ICMP, IP
from scapy.layers.l2 import Ether

from flowguard.incidents.eve import eve_row_alert, mark_loss
from flowguard.service.health import DETECTION_LOSSES
from tests.service.test_daemon import Following
from tests.sources.samples import json_lines, probe, written
from tests.support.craft import write_pcap
from tests.support.daemon import PATIENCE_SECONDS, PROJECT, events, until
from tests.support.row_model import write_row_model
from tests.support.running import flowguard

SCHEMA = json.loads((PROJECT / "docs/alert.schema.json").read_text())
VALIDATOR = Draft202012Validator(SCHEMA, format_checker=Draft202012Validator.FORMAT_CHECKER)


def checked(lines, kind):
    assert lines
    for line in lines:
        VALIDATOR.evolve(schema=SCHEMA | {"oneOf": [{"$ref": f"#/$defs/{kind}"}]}).validate(line)
        VALIDATOR.validate(line)
    return lines


def alerts_of(*arguments):
    return [json.loads(line) for line in flowguard("run", *arguments).stdout.splitlines()]


@pytest.fixture(scope="module")
def demo():
    return alerts_of(PROJECT / "demo/demo.pcap.gz")


def test_the_schema_is_one():
    Draft202012Validator.check_schema(SCHEMA)


def test_incidents_from_a_capture(demo):
    checked([*demo, mark_loss(copy.deepcopy(demo[0]), list(DETECTION_LOSSES))], "incident_alert")


def test_incidents_from_a_log_with_ipv6_and_applications(tmp_path):
    extra = {"id.resp_h": "2001:db8::2", "service": "http"}
    probes = (probe(port, port / 1000, "2001:db8::1") | extra for port in range(1, 300))
    last = checked(alerts_of(written(tmp_path / "conn.log", json_lines(*probes))), "incident_alert")[-1]
    assert (last["src_ip"], last["app_proto"]) == ("2001:db8::1", "http")


def test_incidents_with_no_ports(tmp_path):
    link = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")
    pings = [(host / 100, link / IP(src="10.0.0.1", dst=f"10.0.1.{host}") / ICMP()) for host in range(1, 250)]
    assert checked(alerts_of(write_pcap(tmp_path / "ping.pcap", pings)), "incident_alert")[-1]["icmp_type"] == 8


@pytest.mark.parametrize(
    "table",
    [
        "size,other\n5,1\n",
        "size,src_ip,dest_ip\n5,10.0.0.1,10.0.0.2\n",
        "size,src_ip,dest_ip\n5,=cmd,\n",
    ],
)
def test_rows_of_a_table(tmp_path, table):
    model = write_row_model(tmp_path / "model", "DoS")
    checked(alerts_of(written(tmp_path / "rows.csv", table), "--model", model), "row_alert")


def test_a_vector_at_the_start_of_a_topic():
    checked([eve_row_alert(0, "vectors", "dos", 0.9, [], {}, "tap1", "ab")], "row_alert")


def test_the_test_alert(tmp_path):
    settings = {"alerts": str(tmp_path / "eve.json"), "service": {"state_folder": str(tmp_path / "state")}}
    flowguard("check", "-c", written(tmp_path / "c.yaml", json.dumps(settings)), "--send-test-alert")
    checked(events(tmp_path / "eve.json"), "test_alert")


def test_heartbeats(tmp_path):
    daemon = Following(tmp_path, outputs={"heartbeat_seconds": 1})
    try:
        checked(until(lambda: events(daemon.alerts), PATIENCE_SECONDS), "heartbeat")
    finally:
        daemon.stop()


@pytest.mark.parametrize("path", [[], ["flow"], ["alert"], ["alert", "metadata"]])
def test_an_unknown_key_is_refused_at_every_level(demo, path):
    line = part = copy.deepcopy(demo[0])
    for key in path:
        part = part[key]
    part["novelty"] = ["1"]
    assert not VALIDATOR.is_valid(line)


def test_a_row_is_given_the_reasons_of_its_own_cells(tmp_path):
    model = write_row_model(tmp_path / "model", "DoS")
    alerts = alerts_of(written(tmp_path / "rows.csv", "size,note\n5,a\n-3,b\n700,c\n"), "--model", model)
    expected = [[f"size is {size}; usually at most -1"] for size in (5, 700)]
    assert [alert["alert"]["metadata"]["reasons"] for alert in alerts] == expected
