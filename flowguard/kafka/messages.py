"""Tell what each message of a topic is, and read it."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from flowguard.compiled import Array
from flowguard.config import Config, SensorName
from flowguard.counters import Counters
from flowguard.kafka.batches import MAGIC
from flowguard.sources.logs.layout import layout_of
from flowguard.sources.logs.parser import Applications, Parser

NO_TIME = -1
_NOT_AN_OBJECT = b"null"
_ZEEK_TAG = b'"conn"'
_TAG_BYTES = 24


class Message(msgspec.Struct, gc=False):
    """Its headers are not read. If it has a fault, its value is only fit for a dead letter."""

    topic: str
    partition: int
    offset: int
    timestamp: int = NO_TIME
    key: bytes | None = None
    value: bytes | None = None
    fault: str = ""


class _Tagged(msgspec.Struct):
    """As Zeek's Kafka plugin sends a record when tag_json is set."""

    conn: msgspec.Raw


class Sorted(NamedTuple):
    """What some messages hold. Those in none of these lists are events other than flows."""

    entries: Array
    places: Array  # of each entry's message
    batches: list[Message]
    vectors: list[tuple[Message, dict[str, Any]]]  # JSON objects of no log's kind
    bad: list[tuple[Message, str]]


class Decoder:
    def __init__(self, topic: str, config: Config, applications: Applications) -> None:
        self.default_sensor, self._config = config.sensor or topic, config.kafka
        self._faults: dict[int, str] = {}
        self._parser = Parser(topic, config.input, Counters(), applications, self._faults.__setitem__)
        self._tagged = msgspec.json.Decoder(_Tagged)
        named = msgspec.defstruct("Named", [("name", Any, None)], rename={"name": self._config.sensor_field or "name"})
        self._named: msgspec.json.Decoder[Any] = msgspec.json.Decoder(named)

    def sort(self, messages: Sequence[Message]) -> Sorted:
        texts = [
            value if value and value[:2] == b'{"' and value[1:7] != _ZEEK_TAG else self._bare(value)
            for value in (None if message.fault else message.value for message in messages)
        ]
        self._faults.clear()
        found = Sorted(*self._parser.parse_messages(texts), [], [], [])
        for line, cause in self._faults.items():
            self._look_again(messages[line - 1], texts[line - 1], cause, found)
        return found

    def sensors(self, messages: Sequence[Message], places: Array) -> tuple[list[str | None], Array, bool]:
        """Return some sensors, which of them each of these messages is from, and whether all are keyed by it.

        A name that cannot be used is None.
        """
        if self._config.sensor_in_key:
            labels = [messages[place].key for place in places.tolist()]
        elif self._config.sensor_field:
            labels = [self._field(messages[place].value or b"") for place in places.tolist()]
        else:
            return [self.default_sensor], np.zeros(len(places), np.int64), False
        numbers = {label: number for number, label in enumerate(dict.fromkeys(labels))}
        names = [_as_name(label) if label else self.default_sensor for label in numbers]
        return names, np.array([numbers[label] for label in labels]), self._config.sensor_in_key and all(numbers)

    def _bare(self, value: bytes | None) -> bytes:
        value = (value or b"").removeprefix(b"\xef\xbb\xbf").lstrip()
        if not value.startswith(b"{"):
            return _NOT_AN_OBJECT  # or the parser might take it for a header or a comment
        try:
            inner = bytes(self._tagged.decode(value).conn) if _ZEEK_TAG in value[:_TAG_BYTES] else value
        except ValueError, RecursionError:
            return value
        return inner if inner.startswith(b"{") else value

    def _field(self, value: bytes) -> bytes | None:
        try:
            name = self._named.decode(self._bare(value)).name or self._named.decode(value).name
        except ValueError, RecursionError:
            return None
        return None if name is None else str(name).encode()

    def _look_again(self, message: Message, text: bytes, cause: str, found: Sorted) -> None:
        if message.fault:
            return found.bad.append((message, message.fault))
        if (message.value or b"").startswith(MAGIC):
            return found.batches.append(message)
        try:
            fields = msgspec.json.decode(text.decode())
        except UnicodeDecodeError:
            return found.bad.append((message, "not UTF-8 text"))
        except msgspec.DecodeError, RecursionError:
            return found.bad.append((message, "not a whole JSON object"))
        if not isinstance(fields, dict):
            found.bad.append((message, "not a JSON object" if message.value else "it is empty"))
        elif layout_of(text):
            found.bad.append((message, cause))
        elif not _is_other_zeek_log(fields):
            found.vectors.append((message, fields))
        return None


def _is_other_zeek_log(fields: dict[str, Any]) -> bool:
    """Zeek's plugin sends all its logs to one topic."""
    if len(fields) == 1 and "conn" not in fields and isinstance(inner := next(iter(fields.values())), dict):
        return "ts" in inner
    return "ts" in fields and bool({"uid", "fuid", "_path"} & fields.keys())


@functools.lru_cache(1024)
def _as_name(label: bytes) -> str | None:
    try:
        name: str = msgspec.convert(label.decode(), SensorName)
    except msgspec.ValidationError, UnicodeDecodeError:
        return None
    return name
