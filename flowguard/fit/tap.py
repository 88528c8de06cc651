"""Notice a tap that shows one direction only, or each packet twice."""

from collections.abc import Iterable, Iterator

import numpy as np

from flowguard.compiled import Array, kernel
from flowguard.counters import Counters
from flowguard.fit.notice import Notice
from flowguard.meter import record as flows
from flowguard.packets.record import SECOND, SYN, TCP

_ROUND = 10 * SECOND
_CALM_SECONDS = 3600
_ENOUGH_SESSIONS, _ENOUGH_PACKETS = 20, 500
_COPIED_SHARE = 0.25  # a tap that doubles one direction gives a third


class TapCheck:
    """Judges the traffic since its last finding, so that a tap that breaks after a month is noticed as soon."""

    def __init__(self, counters: Counters) -> None:
        self._counters, self._sensor = counters, ""
        self._sides = Notice("tap", "one_sided_notices", _CALM_SECONDS, counters)
        self._copies = Notice("mirror port", "duplicate_notices", _CALM_SECONDS, counters)
        self._sessions = self._one_sided = self._copied = self._kept = 0
        self._judged_at: int | None = None

    def observe(self, batch: flows.FlowBatch, picked: Array) -> None:
        sessions, one_sided = _count_sessions(batch.flows, picked)
        self._sensor = batch.sensor
        self._sessions += sessions
        self._one_sided += one_sided
        if self._judged_at is None:
            self._judged_at = batch.clock
        elif abs(batch.clock - self._judged_at) >= _ROUND:
            self._judged_at = batch.clock
            self.judge()

    def judge(self) -> None:
        now = self._judged_at or 0
        is_one_sided = self._one_sided >= _ENOUGH_SESSIONS and 2 * self._one_sided > self._sessions
        if is_one_sided or self._sessions >= 2 * _ENOUGH_SESSIONS:
            if self._sides.is_news(is_one_sided, now):
                self._sides.tell(
                    self._sensor,
                    f"looks one-sided: {self._one_sided:,} of {self._sessions:,} TCP sessions show one direction only; "
                    "mirror both, or attacks will be missed or misnamed",
                )
            self._sessions = self._one_sided = 0
        totals = self._counters.totals()
        copies = totals["discarded_duplicate"] - self._copied
        packets = copies + totals["packets_in_flows"] - self._kept
        if packets >= _ENOUGH_PACKETS:
            self._copied, self._kept = totals["discarded_duplicate"], totals["packets_in_flows"]
            if self._copies.is_news(copies >= _COPIED_SHARE * packets, now):
                self._copies.tell(
                    self._sensor,
                    f"duplicates packets: {copies / packets:.0%} are copies; they are dropped, but take up capacity",
                )


def with_tap_check(batches: Iterable[flows.FlowBatch], counters: Counters) -> Iterator[flows.FlowBatch]:
    """Check one sensor's flows where nothing scores them."""
    check = TapCheck(counters)
    _count_sessions(np.empty(0, flows.FLOW), np.arange(0))  # compiles, before a ring can overflow
    for batch in batches:
        check.observe(batch, np.arange(len(batch.flows)))
        yield batch
    check.judge()


@kernel
def _count_sessions(batch: Array, picked: Array) -> tuple[int, int]:
    """Only sessions seen from their handshake count, or else a flood of bare ACKs would pass for a bad tap."""
    sessions = one_sided = 0
    for index in picked:
        flow = batch[index]
        if flow.outcome >= flows.OPEN and flow.proto == TCP and flows.is_new(flow):
            first, second = flow.side[flows.ORIGINATOR], flow.side[flows.RESPONDER]
            if (first.flags | second.flags) & SYN:
                sessions += 1
                one_sided += int(first.packets == 0 or second.packets == 0)
    return sessions, one_sided
