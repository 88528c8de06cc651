"""Scans, as Zeek's records and as our own batches, and what flowguard makes of them without Kafka."""

import json

from flowguard.config import load_config
from flowguard.counters import Counters
from flowguard.kafka.batches import Packer
from flowguard.kafka.messages import Message
from flowguard.model.scorer import load_scorer
from flowguard.pipeline import Detector
from flowguard.sources.logs.reader import LogReader
from flowguard.watch import Policy
from tests.sources.samples import probe

CONFIG = load_config(None, windows__max_keys=20_000)
STEADY_SCANNER = "10.0.0.9"
ROUND_SECONDS = 10


def scans(rounds, first=0):
    """One scan goes on through all rounds, and each has a short one of its own."""
    records = []
    for number in range(first, first + rounds):
        for step in range(100):
            at, port = ROUND_SECONDS * number + step / 10, 1000 + 100 * number + step
            records += [probe(port, at, STEADY_SCANNER), probe(port, at + 0.05, f"10.0.1.{number + 1}")]
    return records


def encoded(records):
    return [json.dumps(record).encode() for record in records]


def batches_of(records, sensor, size=200):
    config = load_config(None, input__batch_size=size).input
    text = iter([b"\n".join([*encoded(records), b""])])
    return list(LogReader(sensor, config, Counters(), []).read([(0, "log", text)]))


def packed(batches):
    packer = Packer()
    return [{"value": value, "key": batch.sensor.encode()} for batch in batches for value in packer.pack(batch)]


def alerts_without_kafka(records, *sensors):
    batches = [batch for sensor in sensors for batch in batches_of(records, sensor)]
    return list(Detector(Policy(load_scorer(None), CONFIG.incidents), CONFIG, Counters()).detect(batches))


def fetched(values, first=0, partition=0, key=None, stamp=0):
    """Messages as a consumer gives them."""
    return [Message("flows", partition, offset, stamp, key, value) for offset, value in enumerate(values, first)]
