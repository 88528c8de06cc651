import contextlib
import os
import socketserver
import subprocess
import sys
import threading

import pytest
from kafka import KafkaAdminClient
from kafka.admin import ACL, ACLOperation, ACLPermissionType, ResourcePattern, ResourceType

from flowguard.config import Destination, KafkaConfig, load_config
from flowguard.errors import FlowguardError
from flowguard.kafka.clients import open_producer
from flowguard.kafka.sink import KafkaSink
from flowguard.kafka.topic import Topic
from tests.kafka.broker import GUEST, PASSWORD, USER
from tests.kafka.streams import encoded, scans
from tests.support.running import error_of

LINE = b'{"host":"gate"}'
LOGIN = {"username": USER, "password_env": "KAFKA_PASSWORD"}


def send(cluster, listener, topic, host="127.0.0.1", **settings):
    url = f"kafka+tls://{host}:{cluster.broker.ports[listener]}/{topic}"
    config = KafkaConfig(**{"ca_file": str(cluster.broker.ca_file)} | settings)
    with contextlib.closing(KafkaSink(Destination(url), config)) as sink:
        sink.send(LINE)


def test_tls_with_each_way_to_log_in(cluster, monkeypatch):
    topic = cluster.topic()
    monkeypatch.setenv("KAFKA_PASSWORD", PASSWORD)
    send(cluster, "SSL", topic)
    send(cluster, "MUTUAL", topic, certificate_file=str(cluster.broker.client_file))
    for mechanism in ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"):
        send(cluster, "SASL_SSL", topic, sasl=mechanism, **LOGIN)
    assert [message.value for message in cluster.read(topic)] == [LINE] * 5


@pytest.mark.parametrize(
    ("listener", "settings", "cause"),
    [
        ("SSL", {"ca_file": None}, "certificate is not trusted"),
        ("SSL", {"host": "localhost"}, "certificate is not trusted: Hostname mismatch"),
        ("MUTUAL", {}, "TLS failed"),
        ("PLAINTEXT", {}, "TLS failed"),
        ("SASL_SSL", {"sasl": "PLAIN", **LOGIN}, "refuses the user name or password"),
        ("SSL", {"sasl": "PLAIN", **LOGIN}, "does not offer this SASL mechanism"),
    ],
)
def test_a_refusal_names_its_cause(cluster, monkeypatch, listener, settings, cause):
    monkeypatch.setenv("KAFKA_PASSWORD", "wrong")
    with pytest.raises(OSError, match=cause):
        send(cluster, listener, "any", **settings)


def test_a_hang_up_during_the_login_points_to_the_password(monkeypatch):
    class HangUp(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(4096)

    monkeypatch.setenv("KAFKA_PASSWORD", "wrong")
    with socketserver.TCPServer(("127.0.0.1", 0), HangUp) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        topic = Topic(f"kafka://127.0.0.1:{server.server_address[1]}/flows", KafkaConfig(sasl="PLAIN", **LOGIN))
        with pytest.raises(OSError, match="is cut, as when the broker refuses the user name or password"):
            open_producer(topic)
        server.shutdown()


def test_a_worker_logs_in_and_shows_no_secret_right_or_wrong(cluster, tmp_path):
    topic, out = cluster.topic(), cluster.topic()
    cluster.send(topic, encoded(scans(1)))
    (secret := tmp_path / "password").write_text(f"{PASSWORD}\n")
    url = f"kafka+tls://127.0.0.1:{cluster.broker.ports['SASL_SSL']}"
    kafka = {"ca_file": str(cluster.broker.ca_file), "sasl": "SCRAM-SHA-512", "username": USER}
    arguments = "run", f"{url}/{topic}", "--alerts", f"{url}/{out}"
    right = cluster.start(*arguments, settings={"kafka": kafka | {"password_file": str(secret)}})
    variables = os.environ | {"KAFKA_PASSWORD": f"not-{PASSWORD}"}
    wrong = cluster.start(*arguments, settings={"kafka": kafka | LOGIN}, env=variables)
    right.wait(lambda: cluster.read(out))
    wrong.wait(lambda: "the broker refuses the user name or password" in wrong.log)
    assert wrong.health()["status"] == "not ready"
    for worker in (right, wrong):
        shown = worker.get("/health") + worker.get("/metrics")
        worker.stop()
        assert PASSWORD not in shown + worker.log + worker.summary.read_text()


def test_a_worker_names_each_right_that_it_lacks_and_needs_only_those_in_the_manual(cluster):
    topic, out, state = cluster.topic(), cluster.topic(), "state-of-a-guest"
    cluster.send(topic, encoded(scans(1)))
    url = f"kafka+tls://127.0.0.1:{cluster.broker.ports['SASL_SSL']}"
    kafka = LOGIN | {"ca_file": str(cluster.broker.ca_file), "sasl": "PLAIN", "username": GUEST, "state_topic": state}
    variables = os.environ | {"KAFKA_PASSWORD": PASSWORD}
    arguments = "run", f"{url}/{topic}", "--alerts", f"{url}/{out}"
    worker = cluster.start(*arguments, settings={"kafka": kafka}, env=variables)

    def allow(complaint, operation, name, kind=ResourceType.TOPIC):
        worker.wait(lambda: complaint in worker.log)
        right = ACLOperation[operation], ACLPermissionType.ALLOW, ResourcePattern(kind, name)
        with cluster.client(KafkaAdminClient) as admin:
            assert not admin.create_acls([ACL(f"User:{GUEST}", "*", *right)])["failed"]

    allow(f"the topic {topic} does not exist, or this user may not see it", "DESCRIBE", topic)
    allow(f"this user may not make the topic {state}", "CREATE", state)
    allow(f"denies access to the topic {state}", "DESCRIBE", state)
    allow("denies access to the consumer group", "READ", f"flowguard-{topic}", ResourceType.GROUP)
    allow(f"denies access to the topic {topic}", "READ", topic)
    allow("this user may write to no topic", "WRITE", state)
    allow(f"denies access to the topic {out}", "WRITE", out)
    worker.wait(lambda: len(cluster.read(out)) == 2 and cluster.uncommitted(topic) == 0)
    worker.stop()
    worker = cluster.start(*arguments, "--drain", settings={"kafka": kafka}, env=variables)
    allow(f"denies access to the topic {state}", "READ", state)
    assert worker.finish()["checkpoints_lost"] == 0


@pytest.mark.parametrize(
    ("url", "settings", "cause"),
    [
        ("kafka://me:hunter2@broker.example/flows", {}, "may hold no password"),
        ("kafka://broker.example/flows?password=hunter2", {}, "a topic is kafka://HOST:PORT/TOPIC"),
        ("kafka://broker.example:9092", {}, "a topic is kafka://HOST:PORT/TOPIC"),
        ("kafka://broker.example:hunter2/flows", {}, "bad host or port"),
        ("kafka:///flows", {}, "needs a host"),
        ("kafka://broker.example/flows", {"sasl": "PLAIN", **LOGIN}, "would send the password unencrypted"),
        ("kafka://broker.example/flows", {"ca_file": "ca.pem"}, "does not use TLS"),
    ],
)
def test_an_unsafe_or_bad_url_is_refused_before_anything_is_sent(monkeypatch, url, settings, cause):
    monkeypatch.setenv("KAFKA_PASSWORD", "hunter2")
    with pytest.raises(FlowguardError, match=cause) as refusal:
        Topic(url, KafkaConfig(**settings))
    assert "hunter2" not in str(refusal.value)


def test_a_url_can_name_several_brokers():
    topic = Topic("kafka+tls://a.example,[::1]:19093/flows", KafkaConfig())
    assert topic.options["bootstrap_servers"] == ["a.example:9093", "[::1]:19093"]


def test_a_run_that_names_no_topic_does_not_load_the_client():
    program = "import sys; sys.modules.update(kafka=None, zstandard=None); import flowguard.__main__"
    subprocess.run([sys.executable, "-c", program, "run", "demo/demo.pcap.gz"], check=True, capture_output=True)


def test_half_a_login_is_refused():
    with pytest.raises(FlowguardError, match="go together"):
        load_config(None, kafka__username="me")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "kafka://127.0.0.1:1/a", "demo/demo.pcap.gz"], "one Kafka topic, and no other input"),
        (["run", "kafka://127.0.0.1:1/a", "--alerts", "kafka://127.0.0.1:1/a"], "write to the topic that it reads"),
        (["flows", "kafka://127.0.0.1:1/a", "-o", "-"], "only `flowguard run` reads a Kafka topic"),
    ],
)
def test_a_command_that_cannot_work_is_refused(arguments, cause):
    assert cause in error_of(*arguments)
