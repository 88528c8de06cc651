"""Measure one worker on a real broker, from topic to alert, beside a loop that only reads."""

import argparse
import json
import statistics
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
from kafka import KafkaAdminClient, KafkaProducer

from benchmarks.process import Cost, run, run_python
from tests.kafka.broker import Broker

_BARE_LOOP = """
import sys
from kafka import KafkaConsumer
consumer = KafkaConsumer(sys.argv[2], bootstrap_servers=sys.argv[1], group_id=sys.argv[3], auto_offset_reset="earliest")
left = int(sys.argv[4])
while left:
    left -= sum(map(len, consumer.poll(200).values()))
consumer.close()
"""
_FEW = 1000  # a run on so few flows measures the start and the stop
_FLOWS_A_SECOND = 5000
_PORTS = (53, 80, 443, 443, 443, 22, 445, 993)


def records(count: int) -> Iterator[bytes]:
    """Zeek's records of 2,000 clients and 500 servers, with a port scan in one of every hundred."""
    dice = np.random.default_rng(1)
    for number, row in enumerate(dice.integers(1, (2000, 500, 60_000), (count, 3))):
        client, server, size = row.tolist()
        packets = 4 + size // 1400
        record = {
            "ts": round(1_700_000_000 + number / _FLOWS_A_SECOND, 6), "uid": f"C{number:017x}",
            "id.orig_h": f"10.0.{client >> 8}.{client & 255}", "id.orig_p": 32768 + number % 28_000,
            "id.resp_h": f"198.18.{server >> 8}.{server & 255}", "id.resp_p": _PORTS[server % len(_PORTS)],
            "proto": "tcp", "duration": size / 20_000, "orig_bytes": 300 + size % 900, "resp_bytes": size,
            "conn_state": "SF", "local_orig": True, "local_resp": False, "missed_bytes": 0, "history": "ShADadFf",
            "orig_pkts": packets, "orig_ip_bytes": 300 + size % 900 + 52 * packets,
            "resp_pkts": packets, "resp_ip_bytes": size + 52 * packets,
        }  # fmt: skip
        if number % 100 == 0:
            record |= {"id.orig_h": "10.9.9.9", "id.resp_h": "10.0.0.1", "id.resp_p": 1 + number // 100 % 65_535}
            record |= {"duration": 0.001, "conn_state": "REJ", "history": "Sr", "orig_bytes": 0, "resp_bytes": 0}
            record |= {"orig_pkts": 1, "orig_ip_bytes": 44, "resp_pkts": 1, "resp_ip_bytes": 40}
        yield json.dumps(record, separators=(",", ":")).encode()


def median_of(costs: list[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


class Bench:
    def __init__(self, broker: Broker, folder: Path) -> None:
        self._address, self._folder, self._runs = broker.address, folder, 0
        self._config = folder / "config.yaml"
        self._config.write_text(json.dumps({"service": {"listen": None, "state_folder": str(folder)}}))
        self._make_topic("alerts", 1)

    def _make_topic(self, name: str, partitions: int) -> None:
        with closing(KafkaAdminClient(bootstrap_servers=self._address)) as admin:
            admin.create_topics({name: {"num_partitions": partitions}}, wait_for_metadata=True)

    def fill(self, count: int, copies: int) -> None:
        """Make a topic of each kind. That of batches gets the flows of so many sensors."""
        log = self._folder / "conn.log"
        with log.open("wb") as file:  # not held here, since a child's peak memory starts at its parent's
            file.writelines(line + b"\n" for line in records(count))
        for name, partitions in ((f"json-{count}", 1), (f"scattered-{count}", 4)):
            self._make_topic(name, partitions)
            producer = KafkaProducer(bootstrap_servers=self._address, batch_size=1 << 17, linger_ms=20)
            with closing(producer), log.open("rb") as lines:
                for line in lines:
                    producer.send(name, line.rstrip())
        self._make_topic(f"batches-{count}", 1)
        for sensor in range(copies):
            run("flows", log, "-o", self._url(f"batches-{count}"), "--sensor", sensor)

    def stored_bytes(self, topic: str) -> int:
        return sum(path.stat().st_size for path in self._folder.glob(f"data/{topic}-*/*.log"))

    def bare(self, topic: str, flows: int) -> Cost:
        self._runs += 1
        return run_python("-c", _BARE_LOOP, self._address, topic, self._runs, flows)[0]

    def worker(self, topic: str, flows: int) -> Cost:
        self._runs += 1
        summary = self._folder / "summary.json"
        options = "-c", self._config, "--alerts", self._url("alerts"), "--summary", summary, "--group", self._runs
        cost, _ = run("run", self._url(topic), "--drain", *options)
        counters = json.loads(summary.read_text())
        if counters["flows_scored"] != flows or not counters["incidents"]:
            sys.exit(f"{topic}: the worker missed flows or the scan: {counters}")
        return cost

    def _url(self, topic: str) -> str:
        return f"kafka://{self._address}/{topic}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flows", type=int, default=1_000_000)
    parser.add_argument("--sensors", type=int, default=4, help="that each publish the flows as batches")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder)) as broker:
        bench = Bench(broker, Path(folder))
        for count in (_FEW, options.flows):
            bench.fill(count, options.sensors)
        bench.worker(f"json-{_FEW}", _FEW)  # it may have to compile
        print(f"Medians of {options.rounds} rounds, less the cost of a run on {_FEW:,} flows")
        print(f"{'':38}{'flows/s':>10}{'flows/CPU-s':>13}{'peak MB':>9}{'bytes/flow':>12}")
        for label, read, kind, copies in (
            ("bare loop, JSON", bench.bare, "json", 1),
            ("worker, JSON", bench.worker, "json", 1),
            ("bare loop, JSON in 4 partitions", bench.bare, "scattered", 1),
            ("worker, JSON merged from 4 partitions", bench.worker, "scattered", 1),
            (f"worker, batches of {options.sensors} sensors", bench.worker, "batches", options.sensors),
        ):
            few, many = (
                median_of([read(f"{kind}-{count}", count * copies) for _ in range(options.rounds)])
                for count in (_FEW, options.flows)
            )
            flows = (options.flows - _FEW) * copies
            rates = (
                f"{flows / (many.seconds - few.seconds):10,.0f}{flows / (many.cpu_seconds - few.cpu_seconds):13,.0f}"
            )
            size = bench.stored_bytes(f"{kind}-{options.flows}") / options.flows / copies
            print(f"{label:38}{rates}{many.megabytes:9,.0f}{size:12,.0f}", flush=True)


if __name__ == "__main__":
    main()
