"""Workers come, go and die, and the incidents are those of one process that reads everything."""

import contextlib
import json
import random
import re
import signal
import socket
import subprocess
import threading

import pytest
from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition

from flowguard.config import Destination, KafkaConfig
from flowguard.kafka.sink import KafkaSink
from tests.kafka.broker import Broker
from tests.kafka.cluster import Cluster, incidents, note
from tests.kafka.streams import STEADY_SCANNER, alerts_without_kafka, batches_of, encoded, packed, scans
from tests.sources.samples import json_lines
from tests.support.daemon import events, until

SENSORS = [f"site-{number}" for number in range(6)]


def rounds_of_batches(rounds):
    """For each round, one batch from each sensor. All see the same addresses."""
    return list(zip(*(packed(batches_of(scans(rounds), sensor)) for sensor in SENSORS), strict=True))


def share(worker):
    told = re.findall(r"this worker (?:reads partitions? ([\d, ]+) of|stands by)", worker.log)
    return set(re.findall(r"\d+", told[-1])) if told else None


def wait_for_shares(workers, sizes):
    def are_settled():
        shares = [share(worker) for worker in workers]
        return None not in shares and sorted(map(len, shares)) == sizes and len(set().union(*shares)) == sum(sizes)

    workers[0].wait(are_settled)


def wait_for_commits(cluster, topic):
    cluster.processes[-1].wait(lambda: cluster.uncommitted(topic) == 0)


def test_three_workers_find_what_one_finds(cluster):
    topic, records = cluster.topic(6), scans(3)
    workers = [cluster.worker(topic, sensor_in_key=True) for _ in range(3)]
    wait_for_shares(workers, [2, 2, 2])
    cluster.send(topic, [{"value": value, "key": sensor.encode()} for value in encoded(records) for sensor in SENSORS])
    wait_for_commits(cluster, topic)
    counts = [worker.stop()["flows_scored"] for worker in workers]
    assert sum(counts) == len(records) * len(SENSORS) > max(counts)
    together = cluster.alerts()
    alone, _ = cluster.drain(topic, "--group", "alone-" + topic, sensor_in_key=True)
    assert sorted(together, key=str) == sorted(alone, key=str)
    assert incidents(alone) == incidents(alerts_without_kafka(records, *SENSORS))
    assert len(incidents(alone)) == 4 * len(SENSORS)


def test_no_incident_is_lost_or_renamed_as_workers_are_killed_added_and_stopped(cluster):
    topic, rounds = cluster.topic(6), rounds_of_batches(8)
    first, second = cluster.worker(topic), cluster.worker(topic)
    wait_for_shares([first, second], [3, 3])
    cluster.send(topic, rounds[0] + rounds[1])
    first.wait(lambda: events(first.alerts))
    cluster.send(topic, rounds[2])
    first.kill()
    cluster.send(topic, rounds[3])
    third = cluster.worker(topic)
    wait_for_shares([second, third], [3, 3])
    cluster.send(topic, rounds[4] + rounds[5])
    second.stop()
    cluster.send(topic, rounds[6] + rounds[5] + rounds[7])  # a sensor may send a batch again
    wait_for_commits(cluster, topic)
    assert third.stop()["batches_repeated"] == len(SENSORS)
    expected = [alert for alert in alerts_without_kafka(scans(8), *SENSORS) if note(alert, "stage") != "end"]
    assert len(incidents(expected)) == 9 * len(SENSORS)
    assert set(map(json.dumps, cluster.alerts())) == set(map(json.dumps, expected))


def test_a_worker_that_stalls_past_its_session_comes_back_and_spoils_nothing(cluster):
    topic, rounds = cluster.topic(6), rounds_of_batches(4)
    stalled, other = cluster.worker(topic), cluster.worker(topic)
    wait_for_shares([stalled, other], [3, 3])
    cluster.send(topic, rounds[0])
    wait_for_commits(cluster, topic)
    cluster.send(topic, rounds[1])
    stalled.process.send_signal(signal.SIGSTOP)
    cluster.send(topic, rounds[2])
    wait_for_shares([other], [6])
    wait_for_commits(cluster, topic)
    stalled.process.send_signal(signal.SIGCONT)
    wait_for_shares([stalled, other], [3, 3])
    cluster.send(topic, rounds[3])
    wait_for_commits(cluster, topic)
    assert incidents(cluster.alerts()) == incidents(alerts_without_kafka(scans(4), *SENSORS))
    assert all(worker.stop()["checkpoints_lost"] == 0 for worker in (stalled, other))


def test_offsets_wait_for_the_sinks_and_a_kill_before_publishing_loses_nothing(cluster):
    topic, records = cluster.topic(), scans(2)
    cluster.send(topic, encoded(records))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        doomed = cluster.worker(topic, "--alerts", f"syslog+tcp://127.0.0.1:{closed.getsockname()[1]}")
        doomed.wait(lambda: any(sink["backlog"] for sink in doomed.health()["sinks"].values()))
        assert cluster.uncommitted(topic) == len(records)
        doomed.kill()
    alerts, counters = cluster.drain(topic)
    assert incidents(alerts) == incidents(alerts_without_kafka(records, topic))
    assert counters["flows_scored"] < len(records)  # they came with the checkpoint
    assert cluster.uncommitted(topic) == 0


def test_a_topic_that_is_not_keyed_goes_to_one_worker_in_order_of_time(cluster):
    topic, records, dice = cluster.topic(4), scans(4), random.Random(1)
    scattered = [{"value": value, "partition": dice.randrange(4)} for value in encoded(records)]
    cluster.send(topic, sorted(scattered[:400], key=lambda message: message["partition"]))
    workers = [cluster.worker(topic), cluster.worker(topic)]
    workers[0].wait(lambda: all("not keyed by sensor" in worker.log for worker in workers))
    wait_for_shares(workers, [0, 4])
    wait_for_commits(cluster, topic)
    standby, owner = sorted(workers, key=lambda worker: len(share(worker)))
    owner.kill()
    cluster.send(topic, scattered[400:])
    standby.wait(lambda: cluster.uncommitted(topic) == 0)
    assert standby.count("flows_scored") == 400
    assert incidents(cluster.alerts()) == incidents(alerts_without_kafka(records, topic))


def test_partitions_that_are_added_are_read_too(cluster):
    topic, values = cluster.topic(), encoded(scans(2))
    workers = [cluster.worker(topic), cluster.worker(topic)]
    wait_for_shares(workers, [0, 1])
    cluster.send(topic, values[:200])
    wait_for_commits(cluster, topic)
    with cluster.client(KafkaAdminClient) as admin:
        admin.create_partitions({topic: 2})
    wait_for_shares(workers, [1, 1])
    cluster.send(topic, [{"value": value, "partition": 1} for value in values[200:]])
    wait_for_commits(cluster, topic)
    assert incidents(cluster.alerts()) == incidents(alerts_without_kafka(scans(2), topic))


def test_waits_for_a_topic_that_is_not_there_yet(cluster):
    worker = cluster.worker("late")
    worker.wait(lambda: worker.count("batches_scored") >= 3)  # as many tries
    problem = f"{cluster.url('late')}: the topic late does not exist, or this user may not see it"
    assert (worker.health()["status"], worker.health()["problems"]) == ("not ready", [problem])
    cluster.send(cluster.topic(name="late"), encoded(scans(1)))
    worker.wait(lambda: events(worker.alerts) and worker.health()["status"] == "ok")
    assert worker.log.count("does not exist") == 1
    assert 'flowguard_kafka_lag{partition="0"} 0.0' in worker.get("/metrics")


def test_names_another_program_in_its_group_and_waits_for_it_to_leave(cluster):
    topic = cluster.topic()
    with cluster.client(KafkaConsumer, group_id=f"flowguard-{topic}") as stranger:
        stranger.subscribe([topic])
        until(lambda: stranger.poll(100) or stranger.assignment())
        worker = cluster.worker(topic)
        worker.wait(lambda: "another program uses this consumer group" in worker.log)
    wait_for_shares([worker], [1])


def test_all_recover_from_a_restart_of_the_broker(cluster, tmp_path):
    topic, out, log = cluster.topic(2), cluster.topic(), tmp_path / "conn.log"
    log.write_text(json_lines(*scans(1)))
    sensor = cluster.start("flows", log, "--follow", "-o", cluster.url(topic), "--sensor", "gate")
    worker, leaver = (cluster.worker(topic, "--alerts", cluster.url(out)) for _ in range(2))
    piped = cluster.start(
        "run",
        "-",
        "--follow",
        "--alerts",
        cluster.url(cluster.topic()),
        "--alerts",
        tmp_path / "eve",
        stdin=subprocess.PIPE,
    )
    wait_for_shares([worker, leaver], [1, 1])
    worker.wait(lambda: len(cluster.read(out)) >= 2)
    cluster.broker.stop(signal.SIGKILL)
    try:
        with log.open("a") as file:
            file.write(json_lines(*scans(2, 1)))
        piped.process.stdin.write(json_lines(*scans(1)).encode())
        piped.process.stdin.flush()
        piped.wait(lambda: events(tmp_path / "eve"))  # other outputs go on
        sensor.wait(lambda: sensor.count("slices_packed") == 600)
        worker.wait(lambda: all(each.health()["status"] == "not ready" for each in (sensor, worker, leaver)))
        leaver.stop()
        piped.stop()
        assert "alerts stay in the spool" in piped.log
    finally:
        cluster.broker.start()
    worker.wait(lambda: all(each.health()["status"] == "ok" for each in (sensor, worker)))

    def published():
        return [json.loads(message.value) for message in cluster.read(out)]

    worker.wait(lambda: len({alert["src_ip"] for alert in published()}) == 4)
    assert len({note(alert, "incident_id") for alert in published() if alert["src_ip"] == STEADY_SCANNER}) == 1
    assert [each.log.count(f"{topic}: the broker cannot be reached") for each in (sensor, worker)] == [1, 1]
    assert "Traceback" not in sensor.log + worker.log
    assert worker.stop()["batches_missed"] == sensor.stop()["batches_dropped"] == 0


def test_a_worker_goes_on_when_one_of_two_brokers_dies(broker, tmp_path_factory):
    folder, rounds = tmp_path_factory.mktemp, rounds_of_batches(4)
    with Broker(folder("first")) as first, contextlib.closing(Cluster(first, folder("cluster"))) as cluster:
        cluster.uncommitted(cluster.topic())  # puts the groups' offsets, which have one copy, on the broker that stays
        with Broker(folder("second"), joins=first) as second:
            topic = cluster.topic(-1, assignments={0: [2, 1], 1: [1, 2]})
            out = cluster.topic(-1, assignments={0: [2, 1]})
            worker = cluster.worker(topic, "--alerts", cluster.url(out))
            cluster.send(topic, rounds[0] + rounds[1])
            wait_for_commits(cluster, topic)
            cluster.send(topic, rounds[2])
            second.stop(signal.SIGKILL)
        cluster.send(topic, rounds[3])
        wait_for_commits(cluster, topic)
        published = [json.loads(message.value) for message in cluster.read(out)]
        assert incidents(published) == incidents(alerts_without_kafka(scans(4), *SENSORS))
        assert worker.stop()["checkpoints_lost"] == 0
        with cluster.client(KafkaAdminClient) as admin:
            [state] = admin.describe_topics([KafkaConfig().state_topic])
        assert len(state["partitions"][0]["replica_nodes"]) == 2


def test_a_broker_that_hangs_holds_up_no_stop_and_leaves_no_thread_behind(cluster):
    topic, threads = cluster.topic(), threading.active_count()
    worker, sink = cluster.worker(topic), KafkaSink(Destination(cluster.url(cluster.topic())), KafkaConfig())
    sink.connect()
    wait_for_shares([worker], [1])
    with cluster.broker.frozen():
        with pytest.raises(OSError, match="the broker cannot be reached"):
            sink.send(b'{"host":"gate"}')
        sink.close()
        worker.wait(lambda: threading.active_count() <= threads and worker.health()["status"] == "not ready")
        worker.stop()


def test_says_so_when_messages_or_a_checkpoint_have_been_deleted(cluster):
    topic, state = cluster.topic(), "state-of-its-own"
    cluster.send(topic, encoded(scans(1)))
    cluster.drain(topic, state_topic=state)
    cluster.send(topic, encoded(scans(1, 1)))
    with cluster.client(KafkaAdminClient) as admin:
        admin.delete_records({TopicPartition(topic, 0): 250, TopicPartition(state, 0): -1})
    _, counters = cluster.drain(topic, state_topic=state)
    assert (counters["messages_expired"], counters["checkpoints_lost"], counters["flows_scored"]) == (50, 1, 150)
