"""Topics on the test broker, and flowguard processes that use them."""

import contextlib
import http.client
import json
import signal
import subprocess
import sys
import uuid
from collections import Counter

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition

from tests.support.daemon import PATIENCE_SECONDS, events, free_port, until


class Process:
    """A flowguard command that runs on, with a folder of its own as if on another machine."""

    def __init__(self, folder, arguments, settings, **options):
        folder.mkdir()
        self.alerts, self.summary, self.config, self._log = (folder / name for name in ("eve", "sum", "yaml", "log"))
        self._port = free_port()
        service = {"listen": f"127.0.0.1:{self._port}", "state_folder": str(folder)}
        small = {"windows": {"max_keys": 20_000}, "meter": {"max_flows": 50_000}, "service": service}
        self.config.write_text(json.dumps(small | {"alerts": [str(self.alerts)]} | settings))
        command = [
            sys.executable,
            "-m",
            "flowguard",
            *map(str, arguments),
            "-c",
            self.config,
            "--summary",
            self.summary,
        ]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(command, stderr=log, **options)

    @property
    def log(self):
        return self._log.read_text()

    def get(self, path):
        assert self.process.poll() is None, self.log
        with (
            contextlib.suppress(OSError),
            contextlib.closing(http.client.HTTPConnection("127.0.0.1", self._port)) as to,
        ):
            to.request("GET", path)
            return to.getresponse().read().decode()
        return None

    def health(self):
        return json.loads(until(lambda: self.get("/health")))

    def count(self, name):
        return self.health()["counters"].get(name, 0)

    def wait(self, condition):
        try:
            return until(condition, PATIENCE_SECONDS)
        except AssertionError:
            raise AssertionError(self.log) from None

    def finish(self):
        """Wait for its end, and return its counters."""
        assert self.process.wait(PATIENCE_SECONDS) == 0, self.log
        return Counter(json.loads(self.summary.read_text()))

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.finish()

    def kill(self):
        self.process.kill()
        self.process.wait()


class Cluster:
    def __init__(self, broker, folder):
        self.broker, self.processes, self._folder = broker, [], folder

    def close(self):
        for process in self.processes:
            process.kill()

    def client(self, kind, **options):
        return contextlib.closing(kind(bootstrap_servers=self.broker.address, **options))

    def topic(self, partitions=1, name=None, **layout):
        name = name or uuid.uuid4().hex[:12]
        with self.client(KafkaAdminClient) as admin:
            admin.create_topics({name: {"num_partitions": partitions} | layout}, wait_for_metadata=True)
        return name

    def url(self, topic):
        return f"kafka://{self.broker.address}/{topic}"

    def send(self, topic, messages, **options):
        """Each message is a value, or the arguments of a producer's `send`."""
        with self.client(KafkaProducer, linger_ms=20, batch_size=1 << 18, **options) as producer:
            sent = [producer.send(topic, **(each if isinstance(each, dict) else {"value": each})) for each in messages]
            for future in sent:
                future.get(60)

    def _ends(self, consumer, topic):
        return consumer.end_offsets([TopicPartition(topic, each) for each in consumer.partitions_for_topic(topic)])

    def read(self, topic):
        with self.client(
            KafkaConsumer, auto_offset_reset="earliest", fetch_max_wait_ms=50, enable_auto_commit=False
        ) as consumer:
            ends, messages = self._ends(consumer, topic), []
            consumer.assign(list(ends))
            while any(consumer.position(partition) < end for partition, end in ends.items()):
                messages += [message for run in consumer.poll(100).values() for message in run]
            return messages

    def uncommitted(self, topic):
        """How many messages the topic's default group has not committed."""
        with self.client(KafkaConsumer, group_id=f"flowguard-{topic}", enable_auto_commit=False) as consumer:
            return sum(end - (consumer.committed(at) or 0) for at, end in self._ends(consumer, topic).items())

    def start(self, *arguments, settings=None, **options):
        self.processes.append(Process(self._folder / str(len(self.processes)), arguments, settings or {}, **options))
        return self.processes[-1]

    def worker(self, topic, *arguments, settings=None, **kafka):
        settings = {"kafka": {"session_seconds": 6} | kafka} | (settings or {})
        return self.start("run", self.url(topic), *arguments, settings=settings)

    def drain(self, topic, *arguments, **settings):
        """Return the alerts and the counters of one worker that reads a topic to its end."""
        worker = self.worker(topic, "--drain", *arguments, **settings)
        counters = worker.finish()
        return events(worker.alerts), counters

    def alerts(self):
        """Those in the files of all workers."""
        return [alert for process in self.processes for alert in events(process.alerts)]


def note(alert, name):
    return alert["alert"]["metadata"][name][0]


def incidents(alerts):
    """What must be the same however the alerts came about. An end may be still to come."""
    starts = [alert for alert in alerts if note(alert, "stage") == "start"]
    return {(note(each, "incident_id"), each["host"], each["src_ip"], note(each, "family")) for each in starts}
