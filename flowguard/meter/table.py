"""The flow table: packets go in, and slices come out as the packets' own clock ticks."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from flowguard.compiled import Array, Record, inlined, kernel, record, subroutine
from flowguard.config import MAX_TIMEOUT_SECONDS, MeterConfig
from flowguard.counters import Counters
from flowguard.intrinsics import prefetch
from flowguard.meter import tcp, timers, totals
from flowguard.meter.record import FLOW, OPEN, ORIGINATOR, RESPONDER, FlowBatch, has_news
from flowguard.packets.record import FIN, LATER_FRAGMENT, PACKET, RST, SECOND, TCP
from flowguard.tables import keyed

LONGEST_RECORD_SECONDS = 3600
SLICES_PER_BATCH = 4096
_FIRST_REPORT_TICKS = 2  # leaves one to two seconds for an answer
_MOST_DOUBLINGS = 5  # so reports come at least every 32 s
_SETBACK_TICKS = 60  # a packet further behind the clock than this starts a new era
_MOST_PACKETS = 1 << 23  # in one slice or part, so that no 32-bit sum overflows
_LOOK_AHEAD = 8
_NO_TIME, _END_OF_INPUT = -1, -2

_TRACKER = record(
    endpoints=(tcp.ENDPOINT, 2),
    last_tick="i8",
    next_report="i8",
    ascending="?",  # the `ascending` of the originator's packets
    has_news="?",
    superseded="?",  # a new connection or part has taken its key
)
_STATE = record(
    tick="i8",
    arrivals="i8",
    era="i8",
    due="i8",
    due_done="i8",
    written="i8",
    closing="?",
    only_news="?",
    longest="i8",
    shortest="i8",  # ticks for which a record stays open, whatever its timeout
    attempt="i8",
    closed="i8",
    tcp_idle="i8",
    other_idle="i8",
)
_COUNTERS = record(packets_in_flows="i8", flows="i8", flows_evicted="i8", clock_setbacks="i8")


class _Flows(NamedTuple):
    table: keyed.Table
    wheel: timers.Wheel
    records: Array
    trackers: Array
    state: Array
    counts: Array


class Meter:
    """Takes packets from the sieve. It has no clock but theirs and the one that `advance` is given.

    A `longest_seconds` below the default is a status interval like Argus's: a record stays open for all of it.
    With `only_news`, it leaves out the last slices that only say that a flow has timed out.
    """

    def __init__(
        self,
        sensor: str,
        config: MeterConfig,
        counters: Counters,
        longest_seconds: int = LONGEST_RECORD_SECONDS,
        only_news: bool = False,
    ) -> None:
        slots = config.max_flows + keyed.FIRST_SLOT
        state = np.zeros(1, _STATE)
        state["longest"], state["only_news"] = longest_seconds * SECOND, only_news
        state["shortest"] = longest_seconds if longest_seconds < LONGEST_RECORD_SECONDS else 0
        state["attempt"], state["closed"] = config.tcp_attempt_seconds, config.tcp_closed_seconds
        state["tcp_idle"], state["other_idle"] = config.tcp_idle_seconds, config.other_idle_seconds
        self._sensor = sensor
        self._out = np.empty(SLICES_PER_BATCH, FLOW)
        self._flows = _Flows(
            keyed.make_table(config.max_flows),
            timers.make_wheel(slots),
            np.empty(slots, FLOW),
            np.empty(slots, _TRACKER),
            state,
            counters.block(_COUNTERS),
        )

    def __len__(self) -> int:
        return int(self._flows.table.state["sizes"].sum())

    def run(self, batches: Iterable[Array]) -> Iterator[FlowBatch]:
        """Meter a whole input, and then report the flows that are still open."""
        for packets in batches:
            yield from self.feed(packets)
        yield from self.advance(_END_OF_INPUT)

    def feed(self, packets: Array) -> Iterator[FlowBatch]:
        return self._drive(packets, _NO_TIME)

    def advance(self, now: int) -> Iterator[FlowBatch]:
        """Move the clock without a packet. Call it only when no packet is waiting."""
        return self._drive(np.empty(0, PACKET), now)

    def _drive(self, packets: Array, now: int) -> Iterator[FlowBatch]:
        position, count = 0, SLICES_PER_BATCH
        while count == SLICES_PER_BATCH:
            position, count = _meter(self._flows, packets, position, now, self._out)
            if count or now >= 0:
                flows, self._out = self._out[:count], np.empty(SLICES_PER_BATCH, FLOW)
                clock = flows["reported"][-1] if count else self._flows.state["tick"][0] * SECOND
                yield FlowBatch(self._sensor, flows, int(clock))


@kernel
def _meter(flows: _Flows, packets: Array, position: int, now: int, out: Array) -> tuple[int, int]:
    """Work until the packets are used up or `out` is full. Return the position reached and the slices written."""
    state = flows.state[0]
    state.written = 0
    while state.written < len(out):
        if state.due_done < state.due:
            _ring(flows, out)
            continue
        time = packets[position].time if position < len(packets) else now
        if time == _NO_TIME or (time == _END_OF_INPUT and state.closing):
            break
        tick = time // SECOND
        if state.closing:
            state.closing, state.tick = False, tick
            state.era += 1
            flows.counts[0].clock_setbacks += 1
        elif time == _END_OF_INPUT or tick < state.tick - _SETBACK_TICKS:
            state.closing = True
            state.tick += 1
            state.due, state.due_done = timers.collect(flows.wheel, state.tick, 2 * MAX_TIMEOUT_SECONDS), 0
        elif tick > state.tick:
            state.tick = timers.next_busy_tick(flows.wheel, state.tick, tick)
            state.due, state.due_done = timers.collect(flows.wheel, state.tick, 1), 0
        elif position == len(packets):
            break
        elif keyed.is_full(flows.table):
            _evict(flows, out)
        else:
            _look_ahead(flows, packets, position)
            _add(flows, packets[position])
            position += 1
    return position, state.written


@inlined
def _look_ahead(flows: _Flows, packets: Array, position: int) -> None:
    if position + 2 * _LOOK_AHEAD < len(packets):
        keyed.expect(flows.table, packets[position + 2 * _LOOK_AHEAD].key)
        _expect(flows, keyed.likely_slot(flows.table, packets[position + _LOOK_AHEAD].key))


@inlined
def _expect(flows: _Flows, slot: int) -> None:
    prefetch(flows.table.nodes, slot)
    prefetch(flows.trackers, slot)
    prefetch(flows.records, slot)
    prefetch(flows.wheel.timers, slot)


@inlined
def _add(flows: _Flows, packet: Record) -> None:
    state = flows.state[0]
    slot = keyed.find(flows.table, packet.key)
    if slot == keyed.NONE:
        slot = _open(flows, packet, keyed.NONE, False)
    else:
        flow, tracker = flows.records[slot], flows.trackers[slot]
        direction = int(packet.ascending != tracker.ascending)
        is_segment = packet.proto == TCP and packet.fragment != LATER_FRAGMENT
        is_another = is_segment and tcp.starts_another(packet, flow, tracker.endpoints, direction)
        is_overlong = packet.time - flow.start >= state.longest or flow.side[direction].packets >= _MOST_PACKETS
        if is_another or is_overlong or flow.final:
            slot = _open(flows, packet, slot, not is_another)
        elif packet.time < flow.start and flow.slice == 0 and flow.end - packet.time < state.longest:
            flow.start = packet.time  # once reported, the start is fixed
    flow, tracker = flows.records[slot], flows.trackers[slot]
    totals.add_packet(packet, flow, tracker.endpoints, int(packet.ascending != tracker.ascending))
    flows.counts[0].packets_in_flows += packet.count
    tracker.last_tick = state.tick
    if not tracker.has_news or packet.flags & (FIN | RST):
        tracker.has_news = True
        tick = min(max(tracker.next_report, state.tick + 1), _expiry(state, flow, tracker))
        timers.ring_by(flows.wheel, slot, tick)


_BLANK_TRACKER = np.zeros(1, _TRACKER)


@subroutine
def _open(flows: _Flows, packet: Record, earlier: int, continues: bool) -> int:
    """Start a record, in place of an earlier one with the same key if there is one."""
    state = flows.state[0]
    if earlier != keyed.NONE:
        keyed.hide(flows.table, earlier)
        flows.trackers[earlier].superseded = True
        timers.ring_by(flows.wheel, earlier, state.tick + 1)
    slot = keyed.insert(flows.table, packet.key)
    totals.begin(flows.records, slot, packet)
    flow, tracker = flows.records[slot], flows.trackers[slot]
    flow.era = state.era
    state.arrivals += 1
    timers.enrol(flows.wheel, slot, state.arrivals)
    if continues:
        totals.resume(flow, flows.records[earlier])
        flows.trackers[slot] = flows.trackers[earlier]
        tracker.superseded = tracker.has_news = False
    else:
        # Under 2**53, so that readers of JSON keep it exact.
        flow.flow_id = (state.tick & 0x1FFFFF) << 32 | state.arrivals & 0xFFFFFFFF
        flows.trackers[slot] = _BLANK_TRACKER[0]
        tracker.ascending = packet.ascending != flow.responder_first
        flows.counts[0].flows += 1
    tracker.next_report = state.tick + _FIRST_REPORT_TICKS
    return slot


@inlined
def _expiry(state: Record, flow: Record, tracker: Record) -> int:
    if flow.proto != TCP:
        timeout = state.other_idle
    elif tcp.is_closed(tracker.endpoints):
        timeout = state.closed
    elif tcp.outcome(flow, tracker.endpoints) >= OPEN:
        timeout = state.tcp_idle
    elif flow.side[ORIGINATOR].data_packets or flow.side[RESPONDER].data_packets:
        timeout = state.other_idle
    else:
        timeout = state.attempt
    return int(max(tracker.last_tick + timeout, flow.start // SECOND + state.shortest) + 1)


@inlined
def _ring(flows: _Flows, out: Array) -> None:
    """Deal with the next flow whose timer is due."""
    state = flows.state[0]
    slot = timers.due_slot(flows.wheel, state.due_done)
    state.due_done += 1
    if state.due_done + _LOOK_AHEAD < state.due:
        _expect(flows, timers.due_slot(flows.wheel, state.due_done + _LOOK_AHEAD))
        keyed.expect_removal(flows.table, timers.due_slot(flows.wheel, state.due_done + _LOOK_AHEAD // 2))
    flow, tracker = flows.records[slot], flows.trackers[slot]
    if flow.final:  # it slept, and did not wake
        keyed.remove(flows.table, slot)
        return
    expiry = _expiry(state, flow, tracker)
    is_cut_off = state.closing or tracker.superseded
    flow.final = is_cut_off or state.tick >= expiry
    if flow.final or tracker.has_news:
        _report(flows, slot, out)
    if not flow.final:
        keyed.requeue(flows.table, slot, keyed.PROTECTED if flow.outcome >= OPEN else keyed.PROBATION)
        timers.ring_by(flows.wheel, slot, expiry)
    elif flow.outcome == OPEN and not is_cut_off:
        # An idle session sleeps, so that its next packet is known as a continuation.
        keyed.requeue(flows.table, slot, keyed.PROBATION)
        timers.ring_by(flows.wheel, slot, state.tick + MAX_TIMEOUT_SECONDS)
    else:
        keyed.remove(flows.table, slot)


@subroutine
def _evict(flows: _Flows, out: Array) -> None:
    slot = keyed.next_to_evict(flows.table)
    if not flows.records[slot].final:
        flows.records[slot].final = True
        flows.counts[0].flows_evicted += 1
        _report(flows, slot, out)
    timers.cancel(flows.wheel, slot)
    keyed.remove(flows.table, slot)


@subroutine
def _report(flows: _Flows, slot: int, out: Array) -> None:
    state, flow, tracker = flows.state[0], flows.records[slot], flows.trackers[slot]
    totals.settle(flow, tracker.endpoints)
    flow.reported = state.tick * SECOND
    if has_news(flow) or not state.only_news:
        out[state.written] = flow
        state.written += 1
    totals.start_next_slice(flow)
    tracker.has_news = False
    tracker.next_report = state.tick + (1 << min(flow.slice, _MOST_DOUBLINGS))
