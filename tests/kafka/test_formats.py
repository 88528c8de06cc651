"""What goes in and what comes out, on a real broker and with other people's clients."""

import contextlib
import json
import subprocess

import pytest
from kafka import KafkaProducer

from flowguard.config import Destination, KafkaConfig
from flowguard.features.catalogue import feature_set
from flowguard.kafka.sink import KafkaSink
from flowguard.sinks.sink import RejectedError
from tests.kafka.broker import java
from tests.kafka.cluster import incidents, note
from tests.kafka.streams import STEADY_SCANNER, alerts_without_kafka, encoded, scans
from tests.sources.samples import SESSION, eve
from tests.support.craft import in_order, write_pcap
from tests.support.daemon import events
from tests.support.datasets import kdd_rows, write_rows
from tests.support.programs import require
from tests.support.running import error_of, flowguard
from tests.support.traffic import browsing, port_scan, spoofed_flood

GOOD = json.dumps(SESSION).encode()


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    traffic = in_order(browsing(), port_scan(300), spoofed_flood(2500, 20, target="10.0.0.9"))
    return write_pcap(tmp_path_factory.mktemp("capture") / "traffic.pcap", traffic)


def output(*command, given=None):
    return subprocess.run(command, input=given, stdout=subprocess.PIPE, check=True, timeout=120).stdout


def test_a_sensor_and_a_worker_raise_the_alerts_of_one_process(cluster, capture):
    topic = cluster.topic(3)
    flowguard("flows", capture, "-o", cluster.url(topic), "--sensor", "gate")
    expected = [json.loads(line) for line in flowguard("run", capture, "--sensor", "gate").stdout.splitlines()]
    worker = cluster.worker(topic, settings={"incidents": {"quiet_seconds": 20}})
    worker.wait(lambda: len(events(worker.alerts)) >= len(expected))  # the sensor is silent, and incidents still end
    assert {note(alert, "family") for alert in expected} == {"scan", "flood"}
    assert sorted(events(worker.alerts), key=str) == sorted(expected, key=str)
    assert {message.key for message in cluster.read(topic)} == {b"gate"}


def test_a_sensors_bad_tap_shows_in_its_workers_health(cluster):
    one_sided = [SESSION | {"history": "SADF", "resp_pkts": 0, "resp_ip_bytes": 0}] * 30
    cluster.send(topic := cluster.topic(), encoded(one_sided))
    worker = cluster.worker(topic, "--sensor", "gate")
    worker.wait(lambda: any("tap of gate: looks one-sided" in problem for problem in worker.health()["problems"]))
    assert worker.health()["status"] == "degraded"


def test_a_header_whose_name_is_not_text_harms_no_message(cluster):
    topic = cluster.topic()
    output(require("kcat"), "-P", "-b", cluster.broker.address, "-t", topic, "-H", b"\xff=1", given=GOOD)
    _, counters = cluster.drain(topic)
    assert (counters["flows_scored"], counters["discarded_messages"]) == (1, 0)


def test_a_batch_that_rots_on_the_brokers_disk_is_counted_dead_lettered_and_passed(cluster):
    topic, dead, rotten = cluster.topic(), cluster.topic(), GOOD.replace(b"C1", b"Crotten")
    for given in (GOOD, b"\n".join([GOOD, rotten, GOOD]), GOOD):
        output(require("kcat"), "-P", "-b", cluster.broker.address, "-t", topic, "-X", "linger.ms=500", given=given)
    with cluster.broker.segment(topic).open("r+b") as segment:
        segment.seek(segment.read().index(b"Crotten"))
        segment.write(b"X")
    _, counters = cluster.drain(topic, dead_letter_topic=dead)
    assert (counters["flows_scored"], counters["discarded_messages"], cluster.uncommitted(topic)) == (2, 3, 0)
    letters = cluster.read(dead)
    assert [dict(letter.headers)["flowguard.offset"] for letter in letters] == [b"1", b"2", b"3"]
    assert letters[0].value.count(GOOD) == 2
    assert "offset 1: skipped a message: its batch fails Kafka's checksum" in cluster.processes[0].log


def test_what_unpacks_to_too_much_is_passed_and_what_takes_several_polls_is_not(cluster):
    topic, padded = cluster.topic(), GOOD[:-1] + b" " * (3 << 20) + b"}"
    values = [GOOD + b" " * (65 << 20), GOOD + b" " * (5 << 20), *[padded] * 30]
    cluster.send(topic, values, compression_type="zstd", max_request_size=1 << 27)
    _, counters = cluster.drain(topic)
    assert (counters["flows_scored"], counters["discarded_messages"], counters["messages_expired"]) == (30, 2, 0)
    assert "offset 0: skipped a message: its batch unpacks to more than 64 MiB" in cluster.processes[0].log
    assert "offset 1: skipped a message: it is longer than 4 MiB" in cluster.processes[0].log


def test_kcat_and_the_console_consumer_read_alerts_keyed_by_incident(cluster, capture, tmp_path):
    topic, address = cluster.topic(3), cluster.broker.address
    flowguard("run", capture, "--alerts", cluster.url(topic), "--alerts", tmp_path / "eve")
    lines = (tmp_path / "eve").read_text().splitlines()
    expected = sorted(f"{note(json.loads(line), 'incident_id')}\t{line}" for line in lines)
    assert len(expected) >= 4
    kcat = output(require("kcat"), "-C", "-b", address, "-t", topic, "-e", "-q", "-K", "\t")
    console = ["--bootstrap-server", address, "--topic", topic, "--from-beginning", "--max-messages", len(lines)]
    console += ["--formatter-property", "print.key=true"]
    shown = output(*java("org.apache.kafka.tools.consumer.ConsoleConsumer", *console))
    assert sorted(kcat.decode().splitlines()) == expected
    assert sorted(line for line in shown.decode().splitlines() if "\t" in line) == expected


def test_reads_what_kcat_and_the_console_producer_send_with_every_codec(cluster):
    topic, address, codecs = cluster.topic(), cluster.broker.address, ("none", "gzip", "snappy", "lz4", "zstd")
    for number, codec in enumerate(codecs):
        lines = b"\n".join(encoded(scans(1, number)))
        output(require("kcat"), "-P", "-b", address, "-t", topic, "-z", codec, given=lines)
    for number, codec in enumerate(codecs[1:], len(codecs)):
        lines = b"\n".join(encoded({"conn": record} for record in scans(1, number)))
        console = ["--bootstrap-server", address, "--topic", topic, "--compression-codec", codec]
        output(*java("org.apache.kafka.tools.ConsoleProducer", *console), given=lines)
    alerts, counters = cluster.drain(topic)
    assert (counters["flows_scored"], counters["discarded_messages"]) == (1800, 0)
    assert incidents(alerts) == incidents(alerts_without_kafka(scans(9), topic))
    assert STEADY_SCANNER in {alert["src_ip"] for alert in alerts}


def test_bad_messages_are_counted_named_and_dead_lettered(cluster):
    topic, dead = cluster.topic(), cluster.topic()
    bad = [GOOD[:90], GOOD.replace(b"C1", b"\xff"), None, b"[]"]
    cluster.send(topic, [{"value": value, "key": b"k"} for value in (GOOD, *bad, json.dumps(eve()).encode())])
    _, counters = cluster.drain(topic, dead_letter_topic=dead)
    assert (counters["flows_scored"], counters["discarded_messages"], counters["dead_letters"]) == (2, 4, 4)
    letters = [(message.value, dict(message.headers)) for message in cluster.read(dead)]
    assert [(value, notes["flowguard.offset"], notes["flowguard.cause"]) for value, notes in letters] == [
        (bad[0], b"1", b"not a whole JSON object"),
        (bad[1], b"2", b"not UTF-8 text"),
        (b"", b"3", b"it is empty"),
        (b"[]", b"4", b"not a JSON object"),
    ]
    assert f"{topic}, partition 0, offset 2: skipped a message: not UTF-8 text" in cluster.processes[0].log
    assert cluster.uncommitted(topic) == 0


def test_a_dead_letter_that_its_topic_finds_too_large_is_cut(cluster):
    topic, dead = cluster.topic(), cluster.topic(configs={"max.message.bytes": "50000"})
    cluster.send(topic, [b"a", bytes(60_000), b"c", GOOD])
    _, counters = cluster.drain(topic, dead_letter_topic=dead)
    letters = {dict(message.headers)["flowguard.offset"]: message.value for message in cluster.read(dead)}
    assert (counters["flows_scored"], letters) == (1, {b"0": b"a", b"1": bytes(30_000), b"2": b"c"})


def test_a_line_that_its_topic_finds_too_large_takes_no_later_one_with_it(cluster):
    topic = cluster.topic(configs={"max.message.bytes": "50000"})
    with contextlib.closing(KafkaSink(Destination(cluster.url(topic)), KafkaConfig())) as sink:
        with pytest.raises(RejectedError, match="takes no message of 60,015 bytes"):
            sink.send(b'{"host":"gate"}' + b" " * 60_000)
        sink.send(b'{"host":"gate"}')
    assert [message.value for message in cluster.read(topic)] == [b'{"host":"gate"}']


def test_an_aborted_transaction_is_not_scored(cluster):
    topic = cluster.topic()
    with cluster.client(KafkaProducer, transactional_id=topic) as producer:
        producer.init_transactions()
        for count, end in ((3, producer.abort_transaction), (2, producer.commit_transaction)):
            producer.begin_transaction()
            for _ in range(count):
                producer.send(topic, GOOD).get(60)
            end()
    worker = cluster.worker(topic)
    worker.wait(lambda: cluster.uncommitted(topic) == 0)
    counters = worker.stop()
    assert (counters["flows_scored"], counters["messages_expired"]) == (2, 0)


def test_scores_vectors_with_a_model_for_tables(cluster, tmp_path):
    write_rows(tmp_path / "train.txt", kdd_rows())
    flowguard("train", "--data", "train.txt", "--all-columns", "--out", "m", cwd=tmp_path)
    topic, rows = cluster.topic(), kdd_rows(1, normal=20, neptune=10)
    vectors = [dict(zip(feature_set("nsl-kdd").columns, row, strict=False)) for row in rows]
    cluster.send(topic, [*encoded(vectors), GOOD])
    alerts, counters = cluster.drain(topic, "--model", tmp_path / "m")
    expected = [(str(offset), "DoS") for offset, row in enumerate(rows) if row[41] == "neptune"]
    assert [(note(alert, "row"), note(alert, "family")) for alert in alerts] == expected
    assert (counters["flows_scored"], counters["discarded_messages"]) == (30, 1)
    assert "the model scores only vectors" in cluster.processes[0].log


def test_a_run_that_ends_names_a_missing_topic(cluster, capture):
    url = cluster.url("absent")
    assert error_of("flows", capture, "-o", url).endswith(f"{url}: the topic absent does not exist")
    assert f"{url}: the topic absent does not exist" in flowguard("check", url, status=1).stdout
