"""Keep a lane's state in a compacted topic. A commit's metadata says where, and so makes it the one that counts.

Each state has keys of its own, so a worker that has lost a lane without knowing it can spoil nothing.
"""

import contextlib
import secrets
import time
from collections.abc import Iterable
from typing import Annotated, Any

import msgspec
import zstandard
from kafka import TopicPartition, errors
from msgspec import Meta, Struct

from flowguard.kafka import clients
from flowguard.kafka.lane import SavedLane
from flowguard.kafka.topic import Topic
from flowguard.sinks.sink import TIMEOUT_SECONDS

FORMAT_VERSION = 1
MAX_STATE_BYTES = 2 << 30
_DAY_MS = 86_400_000
_SETTINGS = {
    "cleanup.policy": "compact,delete",  # the age limit removes states that a crash left uncommitted
    "retention.ms": str(30 * _DAY_MS),
    "delete.retention.ms": str(_DAY_MS // 24),
    "segment.ms": str(_DAY_MS // 24),
    "segment.bytes": str(128 << 20),
}
_Offset = Annotated[int, Meta(ge=0, lt=1 << 62)]


class Place(Struct, frozen=True):
    name: str
    first: _Offset
    last: _Offset
    pieces: Annotated[int, Meta(ge=1, le=MAX_STATE_BYTES // clients.MAX_VALUE_BYTES + 1)]


class Note(Struct, frozen=True):
    """The metadata of a commit."""

    version: int  # of this and of the state
    warm_up: _Offset
    state: Place | None
    is_whole: bool  # the topic is not keyed by sensor
    is_delivered: bool  # if not, the state is ahead of the committed offset, and its alerts are still to be sent


class _Versioned(Struct):
    version: int


def read_note(metadata: str | None) -> Note | None:
    """An offset that an admin or another program has set comes with none."""
    try:
        if (version := msgspec.json.decode(metadata or "", type=_Versioned).version) > FORMAT_VERSION:
            raise clients.UnavailableError(f"the group's checkpoint format {version} needs a newer flowguard")
        return msgspec.json.decode(metadata or "", type=Note)
    except msgspec.DecodeError:
        return None


def prepare_topics(topic: Topic, state_topic: str) -> None:
    """Raise unless the input is there, and the topic for states is or can be made."""
    with contextlib.closing(clients.open_admin(topic)) as admin:
        replicas = clients.count_replicas(admin, topic.name)
        # A broker's default is one copy, and then the loss of that broker would stop every worker.
        layout = {"num_partitions": 1, "replication_factor": replicas[topic.name], "configs": _SETTINGS}
        try:
            if state_topic not in replicas:
                admin.create_topics({state_topic: layout})
        except errors.TopicAlreadyExistsError:
            pass
        except errors.AuthorizationError, errors.PolicyViolationError:
            raise clients.UnavailableError(f"this user may not make the topic {state_topic}") from None


class States:
    def __init__(self, cluster: Topic, topic: str, group: str, producer: Any) -> None:
        self._cluster, self._topic, self._group, self._producer = cluster, topic, group, producer

    def write(self, lane: SavedLane) -> Place:
        data = zstandard.ZstdCompressor(level=1, write_checksum=True).compress(msgspec.msgpack.encode(lane))
        name, size = f"{self._group}/{secrets.token_hex(8)}", clients.MAX_VALUE_BYTES
        offsets = [
            self._send(name, piece, data[start : start + size]).get(TIMEOUT_SECONDS).offset
            for piece, start in enumerate(range(0, len(data), size))
        ]
        return Place(name, offsets[0], offsets[-1], len(offsets))

    def discard(self, places: Iterable[Place]) -> None:
        """It neither waits nor fails: the topic's age limit removes what this does not."""
        with contextlib.suppress(errors.KafkaError):
            for place in places:
                for piece in range(place.pieces):
                    self._send(place.name, piece, None)

    def read(self, place: Place) -> SavedLane:
        """Raise ValueError if it is gone or damaged."""
        pieces = self._pieces(place)
        if len(pieces) != place.pieces:
            raise ValueError(f"it is no longer in the topic {self._topic}")
        try:
            if not 0 < zstandard.frame_content_size(data := b"".join(pieces)) <= MAX_STATE_BYTES:
                raise ValueError("it is too large")
            return msgspec.msgpack.decode(zstandard.decompress(data), type=SavedLane)
        except zstandard.ZstdError, msgspec.DecodeError, RecursionError:
            raise ValueError("it is damaged") from None

    def _send(self, name: str, piece: int, value: bytes | None) -> Any:
        return self._producer.send(self._topic, value, f"{name}/{piece}".encode(), partition=0)

    def _pieces(self, place: Place) -> list[bytes]:
        partition, prefix = TopicPartition(self._topic, 0), f"{place.name}/".encode()
        pieces: list[bytes] = []
        with contextlib.closing(clients.open_consumer(self._cluster, fetch_max_wait_ms=50)) as reader:
            reader.assign([partition])
            end = min(place.last + 1, reader.end_offsets([partition], clients.TIMEOUT_MS)[partition])
            reader.seek(partition, position := place.first)
            give_up_at = time.monotonic() + TIMEOUT_SECONDS
            while position < end and len(pieces) < place.pieces:
                for message in reader.poll(100).get(0, []):
                    give_up_at = time.monotonic() + TIMEOUT_SECONDS
                    if message.offset < end and message.value and (message.key or b"").startswith(prefix):
                        pieces.append(message.value)
                position = reader.position(partition, clients.TIMEOUT_MS) or position
                if time.monotonic() > give_up_at:
                    raise errors.KafkaTimeoutError
        return pieces
