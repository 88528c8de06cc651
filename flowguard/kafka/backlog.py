"""Merge the log entries of a lane's partitions by event time, and cut them into blocks.

Where a block ends depends only on the messages, not on how they were fetched. So every worker sorts
the same entries together, and finds the same incidents.
"""

from collections.abc import Collection, Iterator

import numpy as np

from flowguard.compiled import Array, record
from flowguard.sources.logs.entry import ENTRY
from flowguard.tables.opaque import joined, opaque

BLOCK_ENTRIES = 1 << 15
BLOCK_MS = 1000  # by the messages' own timestamps
MOST_QUEUED = 1 << 15  # for each partition, before it is paused

HELD = record(entry=opaque(ENTRY), time="i8", stamp="i8", offset="i8", partition="i4", sensor="i4")


class Backlog:
    def __init__(self, partitions: Collection[int]) -> None:
        self._queues = {partition: np.empty(0, HELD) for partition in sorted(partitions)}
        self._times = dict.fromkeys(partitions, 0)  # of each one's last entry
        self._starts = dict.fromkeys(partitions, 0)
        self._block: list[Array] = []
        self._stamp = self._block_size = 0
        self._opened_at = 0.0

    def __bool__(self) -> bool:
        return bool(self._block) or any(map(len, self._queues.values()))

    def add(self, partition: int, held: Array) -> None:
        """Their `time` is their start. It becomes a time that never falls, and that one stray start cannot move."""
        starts = held["time"].copy()
        times = np.minimum(starts, np.append(self._starts[partition] or starts[0], starts[:-1]))
        held["time"] = np.maximum(np.maximum.accumulate(times), self._times[partition])
        self._times[partition], self._starts[partition] = int(held["time"][-1]), int(starts[-1])
        self._queues[partition] = joined(HELD, [self._queues[partition], held])

    def is_full(self, partition: int) -> bool:
        return len(self._queues[partition]) >= MOST_QUEUED

    def first_offset(self, partition: int) -> int | None:
        """That of the partition's first entry that is still held."""
        for run in (*self._block, self._queues[partition]):
            if len(offsets := run["offset"][run["partition"] == partition]):
                return int(offsets[0])
        return None

    def blocks(self, behind: Collection[int], now: float, is_last: bool = False) -> Iterator[Array]:
        """Yield the blocks that are complete. `behind` is the partitions that have more to fetch."""
        merged = self._merge(behind)
        if len(merged):
            merged["stamp"] = np.maximum(np.maximum.accumulate(merged["stamp"]), self._stamp)
            self._stamp = int(merged["stamp"][-1])
        stamps = merged["stamp"].copy()
        while len(merged):
            if not self._block:
                self._opened_at = now
            began = (self._block[0] if self._block else merged)["stamp"][0]
            count = min(int((stamps - began).searchsorted(BLOCK_MS)), BLOCK_ENTRIES - self._block_size)
            self._block, self._block_size = [*self._block, merged[:count]], self._block_size + count
            merged, stamps = merged[count:], stamps[count:]
            if len(merged):
                yield self._close()
        if self._block and not behind and (is_last or now - self._opened_at >= BLOCK_MS / 1000):
            yield self._close()

    def _close(self) -> Array:
        block, self._block, self._block_size = joined(HELD, self._block), [], 0
        return block

    def _merge(self, behind: Collection[int]) -> Array:
        # A partition that is behind may yet give anything from its last time on. Of equal times, the lower goes first.
        limit = min(((self._times[partition], partition) for partition in behind), default=None)
        runs = []
        for partition, queue in self._queues.items():
            count = len(queue)
            if limit:
                count = int(queue["time"].searchsorted(limit[0], "right" if partition <= limit[1] else "left"))
            runs.append(queue[:count])
            self._queues[partition] = queue[count:]
        merged = joined(HELD, runs)
        return merged.take(merged["time"].argsort(kind="stable")) if len(runs) > 1 else merged
