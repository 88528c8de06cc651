"""Put log entries in order of start time, as far as bounded memory allows, and report them as flows.

Tools write a flow when it ends or, as Suricata does with a file, in no order at all. Windows and
incidents work best in the order in which the flows began, which is also the meter's.
"""

from collections.abc import Iterator

import numpy as np

from flowguard.compiled import Array
from flowguard.counters import Counters
from flowguard.meter.record import FLOW, FlowBatch
from flowguard.packets.record import SECOND
from flowguard.sources.logs.entry import ENTRY
from flowguard.sources.logs.flows import flows_of
from flowguard.sources.logs.parser import Applications
from flowguard.tables.opaque import opaque

HELD_ENTRIES = 1 << 17
_BLOCKS_HELD = 4  # larger blocks would leave the later stages idle while one is read
_ABSURD_GAP = 86_400 * SECOND
# The clock was set back if this many entries in a row ended this long before it.
_SETBACK_RUN, _SETBACK_GAP = 1000, 1800 * SECOND


class Timeline:
    """Works in blocks of a fixed count, so that the result does not depend on how entries are batched."""

    def __init__(
        self, sensor: str, batch_size: int, counters: Counters, applications: Applications, held: int = HELD_ENTRIES
    ) -> None:
        self._sensor, self._batch_size, self._counters, self._applications = sensor, batch_size, counters, applications
        self._most_held, self._block_size = held, -(-held // _BLOCKS_HELD)
        capacity = held + self._block_size
        self._pool = np.empty(capacity, ENTRY)  # entries stay where they are put; only their slots are sorted
        self._free, self._held = np.arange(capacity), np.empty(0, np.int64)  # arrivals take the first free slots
        self._starts = np.empty(capacity, np.int64)  # by slot, and close together for speed
        self._arrived = self._serial = self._era = self._stale_run = 0
        self._stray_gap = _ABSURD_GAP
        self._latest = 0  # the latest start that was reported
        self._clock = 0  # the same, or later after a silence
        self._silence_began = (0, 0)  # by the log and by the caller's clock
        self._last_arrival: list[int] = []  # its start as repaired, and as logged
        counters.add("flows", 0)

    @property
    def place(self) -> tuple[int, int, int, int]:
        """What another timeline needs to go on from here, once all is flushed."""
        return self._serial, self._era, self._latest, self._clock

    @place.setter
    def place(self, place: tuple[int, int, int, int]) -> None:
        self._serial, self._era, self._latest, self._clock = place

    def feed(self, entries: Array) -> Iterator[FlowBatch]:
        while len(entries):
            slots = self._free[self._arrived : self._block_size][: len(entries)]
            self._pool.view(opaque(ENTRY)).put(slots, entries.view(opaque(ENTRY)))
            self._starts.put(slots, entries["start"][: len(slots)])
            self._arrived, entries = self._arrived + len(slots), entries[len(slots) :]
            if self._arrived == self._block_size:
                yield from self._release(keep=self._most_held)

    def flush(self) -> Iterator[FlowBatch]:
        return self._release(keep=0)

    def wait(self, now: int) -> Iterator[FlowBatch]:
        """Report all that is held, and let time pass while the log is silent. `now` is any steady clock."""
        yield from self.flush()
        if self._latest:  # from now on the log should keep pace with the caller's clock
            self._stray_gap = _SETBACK_GAP
        if self._silence_began[0] != self._latest:
            self._silence_began = self._latest, now
        if self._latest:
            self._clock = max(self._clock, self._latest + (now - self._silence_began[1]) // SECOND * SECOND)
        yield FlowBatch(self._sensor, np.empty(0, FLOW), self._clock, self._applications.names)

    def _release(self, keep: int) -> Iterator[FlowBatch]:
        new, self._free, self._arrived = self._free[: self._arrived], self._free[self._arrived :], 0
        if len(new):
            self._repair_strays(new)
            if (setback := self._find_setback(new)) is not None:
                yield from self._report(new[:setback], keep=0)
                new, self._era = new[setback:], self._era + 1
                self._latest = self._clock = self._stale_run = 0
                self._counters.add("clock_setbacks")
        if keep and self._stale_run < len(new):  # what may be the start of a setback waits for the next block
            self._arrived, self._stale_run = self._stale_run, 0
        new, undecided = np.split(new, [len(new) - self._arrived])
        yield from self._report(new, keep)
        self._free = np.concatenate([undecided, self._free])

    def _repair_strays(self, new: Array) -> None:
        """Move an entry that is far from every other to its neighbours in the log, if they agree."""
        starts, before = self._starts[new], self._last_arrival[:1]
        clocks = np.array([*self._last_arrival, self._clock] if self._clock else self._last_arrival, np.int64)
        known = np.concatenate([self._starts[self._held], starts, clocks])
        if np.ptp(known) > (gap := self._stray_gap):
            known.sort()
            is_alone = known.searchsorted(starts + gap, "right") - known.searchsorted(starts - gap) == 1
            sound, alone = np.append(before, starts[~is_alone]).astype(np.int64), np.flatnonzero(is_alone)
            if len(sound):
                following = np.cumsum(~is_alone)[alone] + len(before)
                previous, after = sound[np.maximum(following - 1, 0)], sound[np.minimum(following, len(sound) - 1)]
                # A flow that began days ago and has only just ended is in order.
                is_far = (starts[alone] > previous) | (self._pool["end"][new[alone]] < previous - _ABSURD_GAP)
                is_stray = is_far & (abs(after - previous) <= gap)
                for times in (self._starts, self._pool["start"], self._pool["end"]):
                    times[new[alone[is_stray]]] += (previous - starts[alone])[is_stray]
                self._counters.add("timestamps_repaired", int(is_stray.sum()))
        self._last_arrival = [int(self._starts[new[-1]]), int(starts[-1])]

    def _find_setback(self, new: Array) -> int | None:
        """Return the place among the new entries from which the clock was set back, if it was."""
        places = np.arange(len(new))
        is_stale = self._starts[new] < self._latest - _SETBACK_GAP
        is_stale[is_stale] = self._pool["end"][new[is_stale]] < self._latest - _SETBACK_GAP
        runs = places - np.maximum.accumulate(np.where(is_stale, -1 - self._stale_run, places))
        self._stale_run = int(runs[-1])
        needed = min(_SETBACK_RUN, self._serial + 2)  # fewer will do if the clock rests on only a few
        ends = np.flatnonzero(runs >= needed)
        return max(0, int(ends[0]) + 1 - needed) if len(ends) else None

    def _report(self, new: Array, keep: int) -> Iterator[FlowBatch]:
        """Add to what is held, and report all but the latest."""
        slots = np.concatenate([self._held, new])
        due, self._held = np.split(slots[self._starts[slots].argsort(kind="stable")], [max(0, len(slots) - keep)])
        self._free = np.concatenate([np.sort(due), self._free])
        for first in range(0, len(due), self._batch_size):
            flows = flows_of(self._pool.take(due[first : first + self._batch_size]))
            # As with the meter, a flow is reported on the next whole second, and its id is under 2**53.
            ticks = flows["start"] // SECOND + 1
            flows["reported"], flows["era"] = np.maximum(ticks * SECOND, self._clock), self._era & 0xFFFF
            ids = (ticks & 0x1FFFFF) << 32 | (self._serial + np.arange(len(flows))) & 0xFFFFFFFF
            flows["flow_id"] = np.where(flows["flow_id"], flows["flow_id"], ids)
            self._serial += len(flows)
            self._latest, self._clock = max(self._latest, int(ticks[-1]) * SECOND), int(flows["reported"][-1])
            self._counters.add("flows", len(flows) - int(np.count_nonzero(flows["part"])))
            yield FlowBatch(self._sensor, flows, self._clock, self._applications.names)
