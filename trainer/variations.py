"""Show a recording as other networks and other sensors would have seen it."""

from collections.abc import Iterable, Iterator

import numpy as np

from flowguard.compiled import Array
from flowguard.config import Config
from flowguard.counters import Counters
from flowguard.meter.record import FLOW, PACKETS, ZEEK, FlowBatch
from flowguard.meter.roles import IS_SERVICE_PORT
from flowguard.meter.table import Meter
from flowguard.packets.record import ICMP, PACKET, SECOND, UDP
from flowguard.packets.sieve import sieve
from flowguard.sources.inputs import Inputs
from flowguard.sources.logs.timeline import HELD_ENTRIES
from trainer.corpus import Recording
from trainer.labels import is_among

_MOST_STRETCH = 3
_ONE_SIDED_SHARE = 0.12
_RECAST_SHARE = 0.3
_BUSY_PACKETS, _MOST_PROLONGING = 500, 300


def plain_flows(path: str, config: Config) -> Iterator[Array]:
    inputs = Inputs([path], config, Counters())
    yield from (batch.flows for batch in inputs.flows())
    inputs.check()


def varied_flows(recording: Recording, config: Config, rng: np.random.Generator) -> Iterator[Array]:
    """Meter a capture at another pace, and now and then through a tap that sees one direction."""
    counters = Counters()
    inputs = Inputs([recording.path], config, counters)
    if not inputs.has_packets:
        return plain_flows(recording.path, config)
    packets = inputs.packets()
    if recording.family == "flood" and rng.random() < _RECAST_SHARE:
        packets = _as_one_stream(packets, recording, rng)
    packets = _paced(sieve(packets, config.meter, counters), rng)
    if rng.random() < _ONE_SIDED_SHARE:
        packets = _one_sided(packets, keep_servers=not recording.is_attack and rng.random() < 0.5)
    return (batch.flows for batch in Meter("", config.meter, counters).run(packets))


def _paced(batches: Iterable[Array], rng: np.random.Generator) -> Iterator[Array]:
    stretch, phase, start = _MOST_STRETCH ** rng.uniform(-1, 1), rng.integers(SECOND), None
    for packets in batches:
        if len(packets):
            start = packets["time"][0] if start is None else start
            packets["time"] = np.maximum(0, start + phase + ((packets["time"] - start) * stretch).astype(np.int64))
            yield packets


def _as_one_stream(batches: Iterable[Array], recording: Recording, rng: np.random.Generator) -> Iterator[Array]:
    """Recast a flood as one fast flow of UDP or ICMP. Recorded floods are nearly all SYNs, each its own flow."""
    size, gap = 1400 ** rng.random(), SECOND / (2000 * 50 ** rng.random())
    stream, sent = None, 0
    for packets in batches:
        is_attack = is_among(packets["src"], recording.attackers) & is_among(packets["dst"], recording.victims)
        if stream is None and is_attack.any():
            stream = np.zeros(1, PACKET)
            for field in ("time", "src", "dst"):
                stream[field] = packets[field][is_attack][0]
            stream["count"], stream["payload"], stream["length"] = 1, size, size + 48
            kinds = [(UDP, rng.integers(1024, 65536), 65535 ** rng.random()), (ICMP, 8, 0), (ICMP, 3, 3)]
            stream["proto"], stream["src_port"], stream["dst_port"] = kinds[rng.integers(len(kinds))]
        if stream is not None:
            recast = stream.repeat(np.count_nonzero(is_attack))
            recast["digest"] = numbers = sent + np.arange(len(recast))
            recast["time"] += (numbers * gap).astype(np.int64)
            sent += len(recast)
            yield recast


def _one_sided(batches: Iterable[Array], keep_servers: bool) -> Iterator[Array]:
    for packets in batches:
        from_service, to_service = IS_SERVICE_PORT[packets["src_port"]], IS_SERVICE_PORT[packets["dst_port"]]
        yield packets.compress(from_service | ~to_service if keep_servers else to_service | ~from_service)


def log_order(flows: Array) -> Array:
    """Pick each flow's last slice, in order of start, which is how the log readers give them."""
    last = np.flatnonzero(flows["final"])
    return last[np.lexsort((flows["start"][last], flows["era"][last]))]


def as_log_records(flows: Array) -> Array:
    """Return what a flow log would hold: each flow once, with nothing from payloads."""
    records = flows.take(log_order(flows))
    records["reported"] = (records["start"] // SECOND + 1) * SECOND
    records["recent"] = np.zeros((), FLOW["recent"])
    records["recent"]["packets"], records["recent"]["bytes"] = records["side"]["packets"], records["side"]["bytes"]
    records["slice"] = records["part"] = records["names"] = records["domain"] = 0
    records["source"] = np.where(records["source"] == PACKETS, ZEEK, records["source"])
    return records


def as_log(batches: Iterable[FlowBatch], held: int = HELD_ENTRIES) -> Iterator[FlowBatch]:
    """Give a stream's records as a log's reader would: in order of start, as far as holding some back allows."""
    era = clock = 0
    for batch in _in_order_of_start(batches, held):
        if len(records := batch.flows):
            records["reported"] = np.maximum(records["reported"], clock * (records["era"] == era))
            era, clock = records[["era", "reported"]][-1].tolist()
            yield batch._replace(clock=clock)


def _in_order_of_start(batches: Iterable[FlowBatch], held: int) -> Iterator[FlowBatch]:
    waiting: list[Array] = []
    count = 0
    for batch in batches:
        waiting.append(batch.flows.compress(batch.flows["final"]))
        if (count := count + len(waiting[-1])) >= 2 * held:
            records = as_log_records(np.concatenate(waiting))
            waiting, count = [records[-held:]], held
            yield batch._replace(flows=records[:-held])
    if waiting:
        yield batch._replace(flows=as_log_records(np.concatenate(waiting)))


def prolonged(records: Array, rng: np.random.Generator) -> Array:
    """Let some busy log records go on for longer at the same rate. Captures of heavy traffic are all short."""
    is_chosen = (records["side"]["packets"].max(axis=1) >= _BUSY_PACKETS) & (rng.random(len(records)) < 0.5)
    is_chosen &= records["end"] - records["start"] < 60 * SECOND
    room = np.iinfo(np.int32).max // records["side"]["packets"].max(axis=1, initial=1)
    factors = np.minimum(np.where(is_chosen, _MOST_PROLONGING ** rng.random(len(records)), 1).astype(np.int64), room)
    records["end"] += (records["end"] - records["start"]) * (factors - 1)
    for counts in ("side", "recent"):
        records[counts]["packets"] *= factors[:, None]
        records[counts]["bytes"] *= factors[:, None]
    return records
