"""The daemon on a followed log, which needs no rights."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import urllib.request

import msgspec
import pytest
from prometheus_client.parser import text_string_to_metric_families

from flowguard.model.bundle import SHIPPED_MODEL, Bundle, load_bundle
from tests.sources.samples import json_lines, probe, written
from tests.support.craft import write_pcap
from tests.support.daemon import PATIENCE_SECONDS, events, free_port, notes, until
from tests.support.running import error_of, flowguard
from tests.support.traffic import port_scan


class Following:
    def __init__(self, folder, program=("-m", "flowguard"), **settings):
        self.log, self.config, self.alerts = written(folder / "conn.log", ""), folder / "c.yaml", folder / "eve.json"
        self.address, self.said = f"127.0.0.1:{free_port()}", folder / "stderr"
        self.service = {"listen": self.address, "state_folder": str(folder / "state")}
        self.configure(**settings)
        with self.said.open("w") as said:
            self.process = subprocess.Popen([sys.executable, *program, "run", "-c", self.config], stderr=said)

    def configure(self, service=(), **settings):
        fixed = {"inputs": [str(self.log)], "input": {"follow": True}, "alerts": str(self.alerts)}
        self.config.write_text(json.dumps(fixed | settings | {"service": self.service | dict(service)}))

    def get(self, path):
        try:
            return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{self.address}{path}")
        except urllib.error.HTTPError as reply:
            return reply

    def health(self):
        try:
            return json.load(self.get("/health"))
        except OSError:
            assert self.process.poll() is None, self.said.read_text()
            return {"status": "not ready"}

    def append(self, text):
        with self.log.open("a") as file:
            file.write(text)

    def scan(self, first):
        self.append(json_lines(*(probe(port, port / 1000) for port in range(first, first + 300))))
        until(lambda: self.health()["counters"]["flows_scored"] == first + 299, PATIENCE_SECONDS)

    def hang_up(self, counter):
        before = self.health()["counters"][counter]
        self.process.send_signal(signal.SIGHUP)
        until(lambda: self.health()["counters"][counter] > before)

    def stop(self):
        self.process.terminate()
        assert self.process.wait(30) == 0, self.said.read_text()


@pytest.fixture
def start(tmp_path):
    started = []

    def start(**settings):
        started.append(daemon := Following(tmp_path, **settings))
        until(lambda: daemon.health()["status"] != "not ready", PATIENCE_SECONDS)
        return daemon

    yield start
    for daemon in started:
        daemon.process.kill()
        daemon.process.wait()


def test_a_reload_keeps_open_incidents_and_refuses_what_is_broken(start, tmp_path):
    model = tmp_path / "model"
    shutil.copy(SHIPPED_MODEL, model)
    daemon = start(model=str(model))
    daemon.scan(1)
    (begun,) = until(lambda: notes(daemon.alerts))

    model.write_bytes(SHIPPED_MODEL.read_bytes()[:1000])
    daemon.hang_up("reloads_refused")
    assert "damaged or cut off" in daemon.health()["problems"][0]
    daemon.config.write_text("meter: [")
    rotated = daemon.alerts.rename(tmp_path / "eve.1")
    daemon.hang_up("reloads_refused")
    assert (daemon.health()["status"], daemon.health()["model"]) == ("degraded", begun["model"])

    shipped = load_bundle(SHIPPED_MODEL)
    (newer := Bundle(msgspec.structs.replace(shipped.description, scores={"new": 1.0}), shipped.graph)).save(model)
    second = tmp_path / "second.json"
    daemon.configure(
        model=str(model), alerts=[str(daemon.alerts), str(second)], incidents={"quiet_seconds": 30}, sensor="other"
    )
    daemon.hang_up("reloads")
    assert daemon.health()["status"] == "ok"
    daemon.scan(301)
    daemon.configure(model=str(model), alerts=[str(daemon.alerts), str(second)], incidents={"quiet_seconds": 1})
    daemon.hang_up("reloads")
    until(lambda: [alert for alert in notes(second) if alert["stage"] == "end"])
    daemon.stop()
    ended = notes(daemon.alerts)[-1]
    assert (ended["incident_id"], ended["model"]) == (begun["incident_id"], newer.id)
    assert int(ended["flows"]) > 500
    assert (notes(rotated), notes(second)[-1]) == ([begun], ended)
    assert "changed only by a restart: sensor" in daemon.said.read_text()


def test_silence_names_the_stage_and_heartbeats_go_on(start):
    daemon = start(service={"silence_seconds": 2}, outputs={"heartbeat_seconds": 1})
    until(lambda: "input: nothing arrives" in daemon.said.read_text())
    assert daemon.health()["seconds_since_last_scored_flow"] > 2
    assert daemon.get("/health").status == 503
    until(lambda: [event for event in events(daemon.alerts) if event["heartbeat"]["status"] == "degraded"])
    assert "input: nothing arrives" in flowguard("status", "-c", daemon.config, status=3).stdout
    daemon.scan(1)
    until(lambda: daemon.append("junk\n") or "decoding: all that arrives is rejected" in daemon.said.read_text())


def test_a_full_disk_and_a_dead_sink_hold_up_nothing_and_the_backlog_outlives_a_restart(start, tmp_path):
    (full := tmp_path / "full").symlink_to("/dev/full")
    hook = f"http://127.0.0.1:{free_port()}"
    daemon = start(alerts=[str(full), f"{hook}/hush-hush", str(tmp_path / "eve.json")])
    daemon.scan(1)
    until(lambda: notes(daemon.alerts) and len(daemon.health()["problems"]) == 2)
    assert f"{full}: No space left on device" in daemon.health()["problems"]
    text = daemon.get("/metrics").read().decode()
    samples = {(s.name, *s.labels.values()): s.value for f in text_string_to_metric_families(text) for s in f.samples}
    assert samples["flowguard_sink_backlog", hook] == samples["flowguard_incidents_total",] == 1
    assert (samples["flowguard_flows_scored_total",], samples["flowguard_health", "degraded"]) == (300, 1)
    daemon.stop()
    assert "No space left" in daemon.said.read_text()
    assert "hush-hush" not in text + daemon.said.read_text()
    full.unlink()
    start(alerts=str(full))
    until(lambda: notes(full) == notes(daemon.alerts))


def test_a_sink_that_never_returns_does_not_delay_the_end(start, tmp_path):
    os.mkfifo(unread := tmp_path / "fifo")
    daemon = start(alerts=[str(unread), str(tmp_path / "eve.json")])
    daemon.scan(1)
    daemon.stop()
    assert [alert["stage"] for alert in notes(daemon.alerts)] == ["start", "end"]
    assert "2 alerts stay in the spool" in daemon.said.read_text()


def test_a_dead_thread_ends_the_process_with_an_error(start):
    broken = "from flowguard.sinks import local; local.FileSink.send = None; import flowguard.__main__"
    daemon = start(program=("-c", broken))
    daemon.append(json_lines(*(probe(port, port / 1000) for port in range(1, 301))))
    assert daemon.process.wait(PATIENCE_SECONDS) == 1
    assert "eve.json' died of TypeError" in daemon.said.read_text()


def test_a_run_on_a_file_starts_no_daemon_and_fails_if_a_sink_does(tmp_path):
    capture, state = write_pcap(tmp_path / "scan.pcap", port_scan(100)), tmp_path / "state"
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1", "STATE_DIRECTORY": str(state)}
    imports = flowguard("run", capture, "--alerts", tmp_path / "a", env=environment).stderr
    assert not [name for name in ("flowguard.service", "sqlite3", "prometheus", "sources.tap") if name in imports]
    assert not state.exists()
    assert "/dev/full: No space" in error_of("run", capture, "--alerts", "/dev/full", "--alerts", tmp_path / "b")
    assert events(tmp_path / "a") == events(tmp_path / "b") != []


def test_check_tries_each_sink_and_sends_only_on_request(tmp_path):
    alerts, dead = tmp_path / "eve.json", f"syslog+tcp://127.0.0.1:{free_port()}"
    assert "SYN flood raised: scan" in flowguard("check", "--alerts", alerts).stdout
    assert not alerts.exists()
    shown = flowguard("check", "--alerts", dead, "--alerts", alerts, "--send-test-alert", status=1).stdout
    assert f"FAILED  sink       {dead}: Connection refused" in shown
    assert [alert["family"] for alert in notes(alerts)] == ["test"]


def test_status_says_when_nothing_answers():
    assert "no flowguard answers on" in error_of("status", "--listen", f"127.0.0.1:{free_port()}")


@pytest.mark.parametrize("address", ["9750", "[]:9750", "a..b:9750", "localhost:0"])
def test_a_bad_address_is_named(address):
    assert f"{address}: an address is HOST:PORT" in error_of("status", "--listen", address)


def test_a_sensor_that_cannot_publish_tells_systemd_what_it_tells_status(tmp_path):
    address, topic = f"127.0.0.1:{free_port()}", f"kafka://127.0.0.1:{free_port()}/flows"
    words = ["flows", written(tmp_path / "conn.log", ""), "--follow", "-o", topic, "--listen", address]
    environment = os.environ | {"NOTIFY_SOCKET": str(tmp_path / "notify"), "STATE_DIRECTORY": str(tmp_path)}
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(environment["NOTIFY_SOCKET"])
        systemd.settimeout(PATIENCE_SECONDS)
        messages = iter(lambda: systemd.recv(4096).decode(), None)
        with subprocess.Popen([sys.executable, "-m", "flowguard", *words], env=environment) as sensor:
            try:
                assert next(text for text in messages if topic in text).startswith("STATUS=not ready;")
                assert "not ready" in flowguard("status", "--listen", address, status=3).stdout
            finally:
                sensor.terminate()
            assert "STOPPING=1" in messages
    assert sensor.returncode == 0


def test_a_running_daemon_takes_up_mutes_refuses_broken_ones_and_keeps_evidence(start, tmp_path):
    daemon = start()
    daemon.scan(1)
    (begun,) = until(lambda: notes(daemon.alerts))
    until(lambda: list((tmp_path / "state").glob("evidence/*.json")))
    assert begun["summary"] in flowguard("explain", begun["incident_id"], "-c", daemon.config).stdout
    flowguard("mute", begun["incident_id"], "-c", daemon.config)
    until(lambda: "mutes in force: 1" in daemon.said.read_text())
    daemon.scan(301)
    assert daemon.health()["counters"]["slices_muted"] == 300

    (tmp_path / "state/mutes.yaml").write_text("mutes:\n  - sorce: 10.0.0.1\n")
    until(lambda: "mutes.yaml:2: mutes.0.sorce: unknown setting; did you mean source?" in str(daemon.health()))
    daemon.scan(601)
    assert (daemon.health()["status"], daemon.health()["counters"]["slices_muted"]) == ("degraded", 600)

    (tmp_path / "state/mutes.yaml").write_text("mutes: []\n")
    until(lambda: "mutes in force: 0" in daemon.said.read_text())
    daemon.scan(901)
    assert (daemon.health()["status"], daemon.health()["counters"]["slices_muted"]) == ("ok", 600)
    daemon.stop()
