"""Turn the messages of partitions that belong together into alerts. It has no socket and no clock of its own."""

import logging
import zlib
from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from kafka.partitioner import murmur2
from msgspec import Struct

from flowguard.compiled import Array
from flowguard.config import Config
from flowguard.counters import Counters
from flowguard.incidents.eve import Alert
from flowguard.kafka.backlog import HELD, Backlog
from flowguard.kafka.batches import BadBatchError, Unpacker
from flowguard.kafka.messages import NO_TIME, Decoder, Message, Sorted
from flowguard.kafka.sensor import SavedSensor, Sensor
from flowguard.kafka.vectors import VectorScorer, score_vectors
from flowguard.sources.logs.entry import ENTRY
from flowguard.sources.logs.parser import Applications
from flowguard.tables.opaque import opaque
from flowguard.watch import Policy

log = logging.getLogger(__name__)

MAX_WARM_UP_FLOWS = 5_000_000
_MARKS = 64  # over a warm-up, whose start is only as exact as they are close
_ONLY_VECTORS = "it holds flows, and the model scores only vectors of features"


class NotKeyedError(Exception):
    """A sensor's records may be in other partitions too."""


class SavedLane(Struct, frozen=True):
    offsets: dict[int, int]
    sensors: dict[str, SavedSensor]
    alerts: list[Alert]  # not yet known to be delivered


class Surroundings(NamedTuple):
    topic: str
    config: Config
    counters: Counters
    policy: Callable[[], Policy]
    holders: Callable[[], list[str]]  # the name of each sensor in any of this worker's lanes
    reject: Callable[[Message, str], None]


class _Mark(NamedTuple):
    stamp: int
    flows: int
    offsets: dict[int, int]


class Lane:
    """It reads from `positions` on. Up to the saved offsets it only warms its windows, and raises nothing."""

    def __init__(
        self, around: Surroundings, positions: Mapping[int, int], saved: SavedLane, topic_partitions: int
    ) -> None:
        self.positions, self.topic_partitions = dict(positions), topic_partitions
        self.alerts = saved.alerts
        self.sensors: dict[str, Sensor] = {}
        self.warm_until: dict[int, int] | None = saved.offsets
        self._around, self._unplaced = around, saved.sensors  # these wait for room
        self._applications, self._unpacker, self._backlog = Applications(), Unpacker(), Backlog(positions)
        self._decoder = Decoder(around.topic, around.config, self._applications)
        self._marks = deque([_Mark(0, 0, dict(positions))], maxlen=4 * _MARKS)
        self._stamp = self._flows = 0
        self._names: list[str] = []  # by the number that a held entry has
        self._ticked_at = 0.0

    @property
    def holds_entries(self) -> bool:
        return bool(self._backlog)

    def wants(self, partition: int) -> bool:
        is_warm = self.warm_until is not None and self.positions[partition] >= self.warm_until[partition]
        return not is_warm and not self._backlog.is_full(partition)

    def offsets(self) -> dict[int, int]:
        """For each partition, that of the first message that is not yet scored."""
        firsts = {partition: self._backlog.first_offset(partition) for partition in self.positions}
        return {partition: self.positions[partition] if at is None else at for partition, at in firsts.items()}

    def warm_up_offsets(self) -> dict[int, int]:
        has_windows = self.sensors or self._unplaced  # vectors have none
        return self._marks[0].offsets if has_windows and self._around.config.kafka.warm_up_seconds else self.offsets()

    def problems(self) -> dict[str, str]:
        return {subject: cause for sensor in self.sensors.values() for subject, cause in sensor.problems().items()}

    def save(self) -> SavedLane:
        sensors = {name: sensor.save() for name, sensor in self.sensors.items()}
        return SavedLane(self.offsets(), self._unplaced | sensors, self.alerts)

    def feed(self, partition: int, messages: Sequence[Message], position: int, now: float) -> None:
        """`position` is the offset after these. A transaction's markers move it without a message."""
        if self.warm_until is not None and position > self.warm_until[partition]:
            position = self.warm_until[partition]
            messages = [message for message in messages if message.offset < position]
        if messages:
            found = self._decoder.sort(messages)
            refused = self._hold(partition, messages, found, now) if len(found.entries) else []
            refused += [(message, cause) for message in found.batches if (cause := self._take_batch(message, now))]
            if self.warm_until is None:
                self._account(messages, found, refused)
            self._stamp = self._stamp if messages[-1].timestamp == NO_TIME else messages[-1].timestamp
        self.positions[partition] = position

    def advance(self, ends: Mapping[int, int], now: float) -> bool:
        """Score what is due. Return whether the warm-up has just ended, so that reading must go on from `positions`."""
        goals = {at: min(end, ends[at]) for at, end in (self.warm_until or ends).items() if at in self.positions}
        behind = [partition for partition, goal in goals.items() if self.positions[partition] < goal]
        is_waking = self.warm_until is not None and not behind
        for block in self._backlog.blocks(behind, now, is_last=is_waking):
            self._score(block)
        if is_waking:
            self.warm_until = None
            for sensor in self.sensors.values():
                sensor.wake(now)
        if self.warm_until is None:
            self._tend(now, is_level=not behind)
        self._mark()
        return is_waking

    def _account(self, messages: Sequence[Message], found: Sorted, bad: list[tuple[Message, str]]) -> None:
        _, _, counters, policy, _, reject = self._around
        if found.vectors:
            alerts, unfit = score_vectors(found.vectors, policy().scorer, self._decoder.default_sensor, counters)
            self.alerts += alerts
            bad += unfit
        used = len(found.entries) + len(found.batches) + len(found.vectors) + len(found.bad)
        counters.add("records", len(messages))
        counters.add("records_not_flows", len(messages) - used)
        for message, cause in sorted(bad + found.bad, key=lambda fault: fault[0].offset):
            reject(message, cause)

    def _hold(
        self, partition: int, messages: Sequence[Message], found: Sorted, now: float
    ) -> list[tuple[Message, str]]:
        names, which, is_keyed = self._decoder.sensors(messages, found.places)
        if len(self.positions) < self.topic_partitions and not is_keyed:
            raise NotKeyedError
        causes = [self._admit(name, now, partition) if name else "its sensor's name cannot be used" for name in names]
        if not self._backlog:
            self._names.clear()
        self._names += [name for name in names if name in self.sensors and name not in self._names]
        numbers = [-1 if cause else self._names.index(name or "") for name, cause in zip(names, causes, strict=True)]
        held = np.empty(len(which), HELD)
        held["entry"], held["time"] = found.entries.view(opaque(ENTRY)), found.entries["start"]
        held["partition"], held["sensor"] = partition, np.array(numbers)[which]
        held["offset"] = np.array([message.offset for message in messages])[found.places]
        held["stamp"] = np.array([message.timestamp for message in messages])[found.places]
        is_refused = held["sensor"] < 0
        if not is_refused.all():
            self._backlog.add(partition, held[~is_refused] if is_refused.any() else held)
        return [(messages[found.places[row]], causes[which[row]] or "") for row in np.flatnonzero(is_refused)]

    def _take_batch(self, message: Message, now: float) -> str | None:
        """Return why it cannot be used, if so."""
        try:
            header, flows = self._unpacker.unpack(message.value or b"")
        except BadBatchError as error:
            return str(error)
        if not (cause := self._admit(header.sensor, now, message.partition)):
            self.alerts += self.sensors[header.sensor].take_batch(header, flows)
            self._flows += len(flows)
        return cause

    def _admit(self, name: str, now: float, partition: int | None = None) -> str | None:
        """Make sure that a sensor has its state here, or return why it cannot. `partition` is that of its message."""
        _, config, counters, policy, holders, _ = self._around
        if isinstance((current := policy()).scorer, VectorScorer):
            return _ONLY_VECTORS
        if name in self.sensors:
            self.sensors[name].follow(current)
            if partition is not None:
                self.sensors[name].heard_at = now
            return None
        if self.warm_until is not None and name not in self._unplaced:
            return "it was forgotten"
        if len(holders()) >= config.kafka.max_sensors:
            counters.add("sensors_refused")
            return f"the sensor {name} is one more than kafka.max_sensors allows"
        if partition is not None:
            self._check_keying(name, partition, holders())
        self.sensors[name] = Sensor(name, current, config, self._applications, now, self._unplaced.pop(name, None))
        if self.warm_until is None:
            self.sensors[name].wake(now)
        return None

    def _check_keying(self, name: str, partition: int, holders: Collection[str]) -> None:
        """A worker sees only its own partitions, so it asks where Java's and librdkafka's producers put this key."""
        usual = {
            digest % self.topic_partitions
            for digest in (murmur2(name.encode()) & 0x7FFFFFFF, zlib.crc32(name.encode()))
        }
        if len(self.positions) < self.topic_partitions and (name in holders or partition not in usual):
            self._around.counters.add("sensors_misplaced")
            log.warning(
                "the sensor %s is in partition %d, %s; each partition that it uses has separate windows",
                *(name, partition, "and in another" if name in holders else "where its key would not put it"),
            )

    def _score(self, block: Array) -> None:
        self._flows += len(block)
        for number in np.unique(block["sensor"]).tolist():
            entries = block["entry"][block["sensor"] == number].view(ENTRY)
            self.alerts += self.sensors[self._names[number]].take_entries(entries)

    def _tend(self, now: float, is_level: bool) -> None:
        """A sensor is known to be silent only when nothing waits to be read."""
        if is_level and now - self._ticked_at >= 1:
            self._ticked_at = now
            for name in [*self.sensors, *self._unplaced]:
                if not self._admit(name, now):
                    self.alerts += self.sensors[name].pass_time(now)
        for name, sensor in list(self.sensors.items()):
            for counter, count in sensor.news().items():
                self._around.counters.add(counter, count)
            if self._ticked_at == now and sensor.is_forgotten(now):
                del self.sensors[name]

    def _mark(self) -> None:
        """Keep the offsets of some earlier moments. The first is the latest that is a whole warm-up ago."""
        marks, span = self._marks, self._around.config.kafka.warm_up_seconds * 1000

        def share_since(mark: _Mark) -> float:
            return max(abs(self._stamp - mark.stamp) / max(span, 1), (self._flows - mark.flows) / MAX_WARM_UP_FLOWS)

        if share_since(marks[-1]) >= 1 / _MARKS:
            marks.append(_Mark(self._stamp, self._flows, self.offsets()))
        while len(marks) > 1 and share_since(marks[1]) >= 1:
            marks.popleft()
