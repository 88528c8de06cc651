"""Meter one interface or several, as one stream in time order."""

import logging
import threading
import time
from collections.abc import Iterator

import msgspec
import numpy as np

from flowguard.compiled import Array
from flowguard.config import Config
from flowguard.counters import Counters
from flowguard.meter.record import FlowBatch
from flowguard.meter.table import Meter
from flowguard.packets.decode import DECODE_COUNTERS
from flowguard.packets.record import PACKET, SECOND
from flowguard.packets.sieve import sieve
from flowguard.sources.bpf import check_filter
from flowguard.sources.tap import Tap, require_interface, require_right_to_capture
from flowguard.tables.opaque import joined

log = logging.getLogger(__name__)

MOST_HELD_PACKETS = 1 << 19
_TEND_SECONDS = 0.25
_DRAIN_SECONDS = 2
# Resting between reads makes batches large, and so cheap. It must not outlast the ring at this many bytes a second.
_FASTEST_LINK, _LONGEST_REST_SECONDS = 2.5e9, 0.05


class Merger:
    """Holds packets until every interface has been read up to their time."""

    def __init__(self, counters: Counters, most_held: int = MOST_HELD_PACKETS) -> None:
        self._counters, self._most_held = counters, most_held
        self._held: list[Array] = []
        self._clock = 0

    def release(self, batches: list[Array], clock: int, now: int) -> Array:
        self._held += [batch for batch in batches if len(batch)]
        is_overfull = sum(map(len, self._held)) > self._most_held
        if not self._held or (clock == self._clock and not is_overfull):
            return np.empty(0, PACKET)
        self._clock, packets = clock, joined(PACKET, self._held)
        times = packets["time"].copy()
        times[times > now + SECOND] = 0  # the clock was set back since these came
        order = times.argsort(kind="stable")
        count = int(np.count_nonzero(times <= clock))
        if len(order) - count > self._most_held:
            self._counters.add("packets_merged_early", len(order) - count)
            count = len(order)
        self._held = [packets.take(order[count:])] if count < len(order) else []
        return packets.take(order[:count])


class LiveCapture:
    """Checks the interfaces when it is made, and listens from the first call for flows until `stop` is set."""

    def __init__(self, config: Config, counters: Counters, stop: threading.Event) -> None:
        self._config, self._capture, self._counters, self._stop = config, config.capture, counters, stop
        self._names = list(dict.fromkeys(config.capture.interfaces))
        for name in self._names:
            require_interface(name)
        require_right_to_capture()
        check_filter(config.capture.filter)
        self._taps: list[Tap] = []
        self._clock = 0

    def set_filter(self, expression: str | None) -> None:
        if expression != self._capture.filter:
            check_filter(expression)
            changed = msgspec.structs.replace(self._capture, filter=expression)
            for tap in self._taps:
                tap.set_filter(changed)
            self._capture = changed

    def flows(self, meter: Meter) -> Iterator[FlowBatch]:
        """Yields at least once a second, if only the time."""
        tick = 0
        for packets in sieve(self._packets(), self._config.meter, self._counters):
            yield from meter.feed(packets)
            if self._clock // SECOND != tick:
                tick = self._clock // SECOND
                yield from meter.advance(self._clock)
        yield from meter.run([])

    def _packets(self) -> Iterator[Array]:
        decoded = self._counters.block(DECODE_COUNTERS)
        yield np.empty(0, PACKET)  # so that the sieve and the meter are compiled before a ring can overflow
        try:
            for name in self._names:
                self._taps.append(Tap(name, self._capture, self._counters, decoded))
            log.info("listening on %s", ", ".join(self._names))
            yield from self._read(self._taps)
        finally:
            for tap in self._taps:
                tap.close()

    def _read(self, taps: list[Tap]) -> Iterator[Array]:
        merger, tend_at, stopped_at, give_up_at = Merger(self._counters), 0.0, 0, float("inf")
        rest = min((self._capture.ring_megabytes << 20) / _FASTEST_LINK, _LONGEST_REST_SECONDS)
        while True:
            now = time.time_ns() // 1000
            batches = [tap.read(now, self._config.input.batch_size) for tap in taps]
            previous, self._clock = self._clock, min(tap.clock for tap in taps)
            packets = batches[0] if len(taps) == 1 else merger.release(batches, self._clock, now)
            if len(packets) or previous // SECOND != self._clock // SECOND:
                yield packets
            if self._stop.is_set() and not stopped_at:
                stopped_at, give_up_at = now, time.monotonic() + _DRAIN_SECONDS
            # What came before the stop counts, but a long backlog must not delay it.
            if stopped_at and (self._clock >= stopped_at or time.monotonic() > give_up_at):
                yield merger.release([], now + SECOND, now)
                return
            if time.monotonic() > tend_at:
                tend_at = time.monotonic() + _TEND_SECONDS
                for tap in taps:
                    tap.tend()
            if not any(tap.is_behind for tap in taps):
                time.sleep(rest)
