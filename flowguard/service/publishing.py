"""A sensor that only meters: `flowguard flows -o kafka://...`."""

import socket
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import closing

import msgspec

from flowguard.config import Config, Destination
from flowguard.counters import Counters
from flowguard.kafka.batches import BadBatchError, Packer, read_header
from flowguard.kafka.sink import KafkaSink
from flowguard.meter.record import FlowBatch
from flowguard.service.supervisor import Supervisor
from flowguard.sinks.sink import RejectedError, failure

_CLOCK_SECONDS = 5  # a quiet sensor still tells the time this often, so that its incidents end


class BatchSink(KafkaSink):
    carries = "batches"

    def key_of(self, line: bytes) -> bytes:
        try:
            return read_header(line)[0].sensor.encode()
        except BadBatchError as error:  # as from a spool that was filled before an upgrade
            raise RejectedError(str(error)) from None


def as_sensor(config: Config) -> Config:
    """Sensors with one name would share their windows, so one that runs on takes its machine's by default."""
    outputs = msgspec.structs.replace(config.outputs, heartbeat_seconds=0)
    name = config.sensor or (socket.gethostname() if config.is_endless else None)
    return msgspec.structs.replace(config, sensor=name, outputs=outputs)


def publish(
    batches: Iterable[FlowBatch], url: str, config: Config, counters: Counters, stop: threading.Event | None
) -> None:
    sink = BatchSink(Destination(url), config.kafka)
    if stop:
        return _publish_for_ever(batches, sink, config, counters, stop)
    with closing(sink):  # nothing is spooled, since the input can be read again
        for _, messages in _packed(batches, counters):
            try:
                sink.connect()
                for message in messages:
                    sink.send(message)
            except OSError as error:
                raise failure(sink, error) from None
    return None


def _publish_for_ever(
    batches: Iterable[FlowBatch], sink: BatchSink, config: Config, counters: Counters, stop: threading.Event
) -> None:
    supervisor = Supervisor(config, "none", counters, stop, sink.carries)
    supervisor.monitor.needs_sinks = True
    with supervisor.running({f"flows of {config.sensor_name} to {sink.name}": sink}, config.kafka.spool_megabytes):
        for batch, messages in _packed(batches, counters):
            for message in messages:
                supervisor.sinks.put(message)
            supervisor.monitor.after_batch(batch)


def _packed(batches: Iterable[FlowBatch], counters: Counters) -> Iterator[tuple[FlowBatch, list[bytes]]]:
    packer, clock_due = Packer(), 0.0
    for batch in batches:
        messages = []
        if len(batch.flows) or time.monotonic() >= clock_due:
            messages, clock_due = list(packer.pack(batch)), time.monotonic() + _CLOCK_SECONDS
        counters.add("slices_packed", len(batch.flows))
        counters.add("batches_packed", len(messages))
        yield batch, messages
