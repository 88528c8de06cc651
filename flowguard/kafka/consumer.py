"""kafka-python's consumer, with our own reader of record batches."""

import functools
import struct
from collections.abc import Iterator
from typing import Any

from kafka import KafkaConsumer, errors
from kafka.consumer.fetcher import Fetcher

from flowguard.kafka.messages import Message
from flowguard.kafka.records import BatchReader, damaged_messages

POLL_BYTES = 64 << 20  # unpacked; a poll takes no further batch


class Consumer(KafkaConsumer):  # type: ignore[misc]
    """It gives each message as a Message, and leaves out aborted transactions."""

    def __init__(self, **options: object) -> None:
        super().__init__(isolation_level="read_committed", **options)
        self._reader = BatchReader()
        self._fetcher.PartitionRecords = functools.partial(_Fetched, self._reader)

    def poll(self, timeout_ms: int) -> dict[int, list[Message]]:
        """Return the messages of each partition."""
        self._reader.unpacked_bytes = 0
        return {place.partition: messages for place, messages in super().poll(timeout_ms).items()}

    def finish_joining(self) -> None:
        """A leader that rejoins for new partitions forgets to finish, if that takes longer than one poll."""
        self._coordinator.request_rejoin()


class _Fetched(Fetcher.PartitionRecords):  # type: ignore[misc]
    """What one fetch brought of one partition."""

    def __init__(self, reader: BatchReader, *arguments: object, **options: object) -> None:
        self._reader = reader
        super().__init__(*arguments, **options)

    def _unpack_records(self, place: Any, fetched: Any, *_: object) -> Iterator[Message]:
        try:
            batches: list[Any] = list(fetched)
        except struct.error:
            raise errors.CorruptRecordError from None
        for batch, following in zip(batches, [*batches[1:], None], strict=False):
            if self._reader.unpacked_bytes >= POLL_BYTES:
                break  # the rest is fetched again
            self.bytes_read += batch.size_in_bytes  # which makes the next fetch ask for other partitions first
            if not batch.validate_crc():
                end = following.base_offset if following else max(batch.base_offset, self.fetch_offset) + 1
                yield from self._give(damaged_messages(place.topic, place.partition, batch, end))
            elif batch.magic < 2:  # it has no epoch, and no transactions
                yield from self._give(self._reader.messages(place.topic, place.partition, batch))
            else:
                self.leader_epoch = batch.leader_epoch
                if not self._is_left_out(batch):
                    yield from self._give(self._reader.messages(place.topic, place.partition, batch))
                self.next_fetch_offset = batch.next_offset  # compaction may have removed its last messages
        self.drain()

    def _give(self, messages: Iterator[Message]) -> Iterator[Message]:
        for message in messages:
            if message.offset >= self.next_fetch_offset:  # a fetch starts with a whole batch
                self.next_fetch_offset = message.offset + 1
                yield message

    def _is_left_out(self, batch: Any) -> bool:
        self._consume_aborted_transactions_up_to(batch.last_offset)
        if self._contains_abort_marker(batch):
            self.aborted_producer_ids.discard(batch.producer_id)
        return bool(batch.is_control_batch or self._is_batch_aborted(batch))
