"""Count the messages that cannot be used, name some in the log, and keep them for the dead-letter topic."""

import logging
import time
from collections import deque
from typing import Any

from kafka import errors

from flowguard.counters import Counters
from flowguard.kafka.clients import MAX_VALUE_BYTES
from flowguard.kafka.messages import Message
from flowguard.sinks.sink import TIMEOUT_SECONDS
from flowguard.sources.logs.parser import FAULTS_SHOWN

log = logging.getLogger(__name__)

_QUIET_SECONDS = 60
_MAX_KEY_BYTES = 4096


class Rejects:
    def __init__(self, dead_letter_topic: str | None, counters: Counters) -> None:
        self._topic, self._counters = dead_letter_topic, counters
        self._letters: deque[tuple[Message, str]] = deque()  # of one poll at most
        self._most_bytes = MAX_VALUE_BYTES
        self._shown, self._quiet_until = 0, 0.0
        for name in ("discarded_messages", "dead_letters"):
            counters.add(name, 0)

    def add(self, message: Message, cause: str) -> None:
        self._counters.add("discarded_messages")
        if self._topic:
            self._letters.append((message, cause))
        if time.monotonic() > self._quiet_until:
            self._shown, self._quiet_until = 0, time.monotonic() + _QUIET_SECONDS
        self._shown += 1
        if self._shown <= FAULTS_SHOWN:
            place = message.topic, message.partition, message.offset
            log.warning("%s, partition %d, offset %d: skipped a message: %s", *place, cause)
        elif self._shown == FAULTS_SHOWN + 1:
            log.warning("%s: for a minute, more bad messages are counted but not shown", message.topic)

    def send(self, producer: Any) -> None:
        """Return once the broker has them all. If it raises, the rest are kept for the next try."""
        try:
            for sent in [self._send(producer, *letter) for letter in self._letters]:
                sent.get(TIMEOUT_SECONDS)
                self._letters.popleft()
                self._counters.add("dead_letters")
        except errors.MessageSizeTooLargeError:
            longest = max(len(part or b"") for message, _ in self._letters for part in (message.key, message.value))
            self._most_bytes = min(longest, self._most_bytes) // 2
            raise

    def _send(self, producer: Any, message: Message, cause: str) -> Any:
        notes = {"topic": message.topic, "partition": message.partition, "offset": message.offset, "cause": cause}
        headers = [(f"flowguard.{name}", str(note).encode(errors="replace")) for name, note in notes.items()]
        key = message.key and message.key[: min(_MAX_KEY_BYTES, self._most_bytes)]
        return producer.send(self._topic, (message.value or b"")[: self._most_bytes], key, headers)
