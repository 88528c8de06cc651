"""One stay in the consumer group, from connecting until a fault. All of a worker's talk with the broker is here."""

import contextlib
from collections.abc import Collection, Mapping
from typing import Any

from kafka import TopicPartition, errors

from flowguard.config import Config
from flowguard.kafka import clients
from flowguard.kafka.checkpoints import States, prepare_topics
from flowguard.kafka.messages import Message
from flowguard.kafka.sharing import Sharing
from flowguard.kafka.topic import Topic

_POLL_MS = 200
_PARTING_MS = 1000
_FETCH_BYTES = 16 << 20
_METADATA_MS = 10_000  # new partitions are found this soon


class Session(contextlib.ExitStack):
    def __init__(self, topic: Topic, config: Config, sharing: Sharing) -> None:
        super().__init__()
        settings, self._topic, self._sharing = config.kafka, topic.name, sharing
        self.group = settings.group or f"flowguard-{topic.name}"
        with contextlib.ExitStack() as opened:
            prepare_topics(topic, settings.state_topic)
            self.producer = clients.open_producer(topic)
            opened.callback(clients.close_producer, self.producer)
            for name in filter(None, (settings.state_topic, settings.dead_letter_topic)):
                clients.require_topic(self.producer, name)
            self._consumer = clients.open_consumer(
                topic,
                group_id=self.group,
                partition_assignment_strategy=[sharing],
                session_timeout_ms=settings.session_seconds * 1000,
                heartbeat_interval_ms=1000,
                max_poll_records=config.input.batch_size,
                fetch_max_wait_ms=_POLL_MS,
                fetch_max_bytes=_FETCH_BYTES,
                metadata_max_age_ms=_METADATA_MS,
                metrics_enabled=False,
            )
            opened.callback(self._leave)
            self._consumer.subscribe([topic.name], listener=sharing)
            self.ends([0])  # fetches the topic's metadata, without which a leader would share out nothing
            self.push(opened.pop_all())
        self.states = States(topic, settings.state_topic, self.group, self.producer)

    def poll(self) -> dict[int, list[Message]]:
        if not self._sharing.is_settled:
            self._consumer.finish_joining()
        return self._consumer.poll(_POLL_MS)

    def partition_count(self) -> int:
        return len(self._consumer.partitions_for_topic(self._topic))

    def position(self, partition: int) -> int | None:
        position: int | None = self._consumer.position(self._place(partition), 0)
        return position

    def seek(self, positions: Mapping[int, int]) -> None:
        for partition, offset in positions.items():
            self._consumer.seek(self._place(partition), offset)

    def fetch(self, partition: int, is_wanted: bool) -> None:
        (self._consumer.resume if is_wanted else self._consumer.pause)(self._place(partition))

    def fetched_end(self, partition: int) -> int:
        """The partition's end as of the last fetch."""
        return self._consumer.highwater(self._place(partition)) or 0

    def ends(self, partitions: Collection[int]) -> dict[int, int]:
        return self._offsets(self._consumer.end_offsets, partitions)

    def firsts(self, partitions: Collection[int]) -> dict[int, int]:
        return self._offsets(self._consumer.beginning_offsets, partitions)

    def committed(self, partitions: Collection[int]) -> dict[int, Any]:
        return {at: self._consumer.committed(self._place(at), True, clients.TIMEOUT_MS) for at in partitions}

    def commit(self, commits: Mapping[int, Any]) -> bool:
        """Return False if the group has moved on, so that these partitions may be another's."""
        try:
            self._consumer.commit({self._place(at): commit for at, commit in commits.items()}, clients.TIMEOUT_MS)
        except errors.CommitFailedError, errors.RebalanceInProgressError:
            return False
        return True

    def _offsets(self, ask: Any, partitions: Collection[int]) -> dict[int, int]:
        found = ask([self._place(partition) for partition in partitions], clients.TIMEOUT_MS)
        if len(found) < len(partitions):
            raise errors.KafkaTimeoutError
        return {place.partition: offset for place, offset in found.items()}

    def _place(self, partition: int) -> Any:
        return TopicPartition(self._topic, partition)

    def _leave(self) -> None:
        with contextlib.suppress(errors.KafkaError):
            self._consumer.close(autocommit=False, timeout_ms=_PARTING_MS)
