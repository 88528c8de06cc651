"""Merge several inputs into one stream in time order."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from flowguard.compiled import Array
from flowguard.tables.opaque import joined


@dataclass
class _Open:
    batches: Iterator[Array]
    waiting: Array
    clock: Array  # for each waiting record, the latest time so far: an input's own order is kept


def merge_by_time(inputs: Iterable[tuple[int, Iterator[Array]]], field: str = "time") -> Iterator[Array]:
    """Merge inputs, each given with its first time. One is not started until that time comes.

    So a folder of rotated files has only one open at once. Ties go to the input that began first.
    """
    unopened = sorted(inputs, key=lambda entry: entry[0])[::-1]
    opened: list[_Open] = []
    while True:
        opened = [entry for entry in opened if len(entry.waiting) or _refill(entry, field)]
        limit = min((int(entry.clock[-1]) for entry in opened), default=None)
        if unopened and (limit is None or unopened[-1][0] <= limit):
            opened.append(_Open(unopened.pop()[1], np.empty(0), np.zeros(1, np.int64)))
            continue
        if limit is None:
            return
        records, clocks, side = [], [], "right"
        for entry in opened:
            count = np.searchsorted(entry.clock, limit, side)  # type: ignore[call-overload]
            if entry.clock[-1] == limit:  # it may have more at this time, which later inputs must wait for
                side = "left"
            records.append(entry.waiting[:count])
            clocks.append(entry.clock[:count])
            entry.waiting = entry.waiting[count:]
            entry.clock = entry.clock[count:] if len(entry.waiting) else entry.clock[-1:]
        if len(opened) == 1:
            yield records[0]
        else:
            yield joined(records[0].dtype, records).take(np.concatenate(clocks).argsort(kind="stable"))


def _refill(entry: _Open, field: str) -> bool:
    for batch in entry.batches:
        if len(batch):
            entry.waiting = batch
            entry.clock = np.maximum.accumulate(np.maximum(batch[field], entry.clock[-1]))
            return True
    return False
