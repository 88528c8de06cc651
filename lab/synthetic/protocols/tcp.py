"""TCP as a tap sees it: handshakes, slow start, delayed ACKs, retransmissions and closes."""

import struct
from collections.abc import Callable, Iterable
from typing import Self

from lab.synthetic.capture import SNAP_BYTES, TCP, quoted
from lab.synthetic.dice import Dice
from lab.synthetic.hosts import EMBEDDED, MSS_OPTION, OLD_WINDOWS, WINDOWS, Host
from lab.synthetic.protocols.datagrams import icmp_error
from lab.synthetic.scene import Activity, Scene

FIN, SYN, RST, PSH, ACK, URG = 1, 2, 4, 8, 16, 32

_HEADER = struct.Struct("!HHIIBBHxxxx")
_TIMESTAMP = struct.Struct("!4sII")
_WRAP = 0xFFFFFFFF
_CLOSES = ("client",) * 9 + ("server",) * 6 + ("reset", "reset", "half_reset", "server_reset", "open")


def any_close(dice: Dice) -> str:
    return dice.choice(_CLOSES)


class End:
    __slots__ = ("clock", "host", "peer", "port", "quick_acks", "seq", "window")
    peer: End

    def __init__(self, dice: Dice, host: Host, port: int) -> None:
        self.host, self.port = host, port
        self.seq = dice.getrandbits(32)
        self.window = 29200 + dice.getrandbits(15)
        self.quick_acks = dice.pick(0, 1, 3, 16) if host.stack.timestamps else 0
        self.clock = 0.0


class Connection:
    """`time` is that of the latest segment. `wrap`, where set, frames every message, as TLS does."""

    def __init__(
        self,
        scene: Scene,
        client: Host,
        server: Host,
        port: int,
        source_port: int | None = None,
        at: float = 0,
    ) -> None:
        self.scene, self.dice = scene, scene.dice
        self.client = End(scene.dice, client, source_port or client.next_port())
        self.server = End(scene.dice, server, port)
        self.client.peer, self.server.peer = self.server, self.client
        self.time = max(at, scene.now)
        self.wrap: Callable[[bytes], bytes] | None = None
        self._timestamps = client.stack.timestamps and server.stack.timestamps
        self._rtt_s = client.lag_s + server.lag_s
        self._speaker = self.client
        self._owes_ack: End | None = None
        self._flight_bytes = 14600

    def _segment(
        self, at: float, end: End, flags: int, head: bytes = b"", size: int = 0, options: bytes | None = None
    ) -> bytes:
        peer = end.peer
        at = end.clock = max(at, end.clock + 2e-6)
        if options is None:
            options = b""
            if self._timestamps:
                options = _TIMESTAMP.pack(b"\1\1\x08\x0a", int(at * 1e3) + 1, int(peer.clock * 1e3) + 1)
        length, ack = 20 + len(options), peer.seq & _WRAP if flags & ACK else 0
        header = _HEADER.pack(end.port, peer.port, end.seq & _WRAP, ack, length << 2, flags, end.window)
        end.seq += size + (1 if flags & (SYN | FIN) else 0)
        return self.scene.capture.packet(at, end.host, peer.host, TCP, header + options + head, length + size)

    def _settle(self, next_speaker: End | None, pause_s: float) -> None:
        """Sends the ACK that is owed, unless the next message comes soon enough to make it needless."""
        end, self._owes_ack = self._owes_ack, None
        if end is None:
            return
        delay_s = 0 if end.quick_acks > 0 else end.host.stack.ack_delay_s
        end.quick_acks -= 1
        if next_speaker is None or pause_s >= delay_s:
            self._segment(self.time + end.host.lag_s + delay_s, end, ACK)

    def _turn(self, end: End, think_s: float = 0) -> float:
        self._settle(end, think_s)
        if end is not self._speaker:
            think_s += end.host.lag_s * (1 + 0.2 * self.dice.random())
        self._speaker = end
        self.time = max(self.time + think_s, end.clock)
        return self.time

    def _syn(self, options: bytes | None = None) -> bytes:
        options = self.client.host.stack.syn_options if options is None else options
        return self._segment(self._turn(self.client), self.client, SYN, options=options)

    def _syn_ack(self, offered: bytes) -> None:
        own = self.server.host.stack
        shared = WINDOWS.syn_options if own.timestamps and not self._timestamps else own.syn_options
        options = shared if len(offered) > len(MSS_OPTION) else MSS_OPTION
        self._segment(self._turn(self.server), self.server, SYN | ACK, options=options)

    def _again(self, end: End, pause_s: float, rewind: int = 1) -> None:
        end.seq -= rewind
        self.time += self.dice.around(pause_s, 0.02)
        self._speaker = end

    def open(self) -> Self:
        stack = self.client.host.stack
        if self.dice.chance(self.scene.loss):
            self._syn()
            self._again(self.client, stack.syn_retries_s[0])
        self._syn()
        self._syn_ack(stack.syn_options)
        self._segment(self._turn(self.client), self.client, ACK)
        return self

    def knock(self, outcome: str, retries: int | None = None, options: bytes | None = None) -> None:
        """A SYN that leads to no connection.

        The outcome is `open` (the client resets), `hanging` (it stays silent), `closed`, `filtered` or
        the name of an ICMP error. `options` are those of a raw socket's SYN.
        """
        stack = self.client.host.stack
        offered = stack.syn_options if options is None else options
        self._timestamps &= len(offered) > len(WINDOWS.syn_options)
        frame = self._syn(offered)
        if outcome in ("open", "hanging"):
            self._syn_ack(offered)
            if outcome == "open":
                self._segment(self._turn(self.client), self.client, RST, options=b"")
            else:
                for pause_s in self.server.host.stack.syn_retries_s[:retries]:
                    self._again(self.server, pause_s)
                    self._syn_ack(offered)
        elif outcome == "closed":
            self._segment(self._turn(self.server), self.server, RST | ACK, options=b"")
            # Windows asks twice more before it believes a reset.
            if options is None and stack in (WINDOWS, OLD_WINDOWS) and (retries is None or retries > 0):
                self._again(self.client, 0.5)
                self.knock(outcome, 1 if retries is None else min(retries, 2) - 1)
        elif outcome == "filtered":
            for pause_s in stack.syn_retries_s[:retries]:
                self._again(self.client, pause_s)
                self._syn(offered)
        else:
            icmp_error(self.scene, self.time, self.server.host, self.client.host, outcome, quoted(frame))

    def stray(self, flags: int, reset: bool, data: bytes = b"", options: bytes = b"") -> None:
        """A segment outside any connection, and perhaps the reset that it draws."""
        self.time = max(self.time, self.scene.now)
        self._segment(self.time, self.client, flags, data, len(data), options)
        if reset and not flags & RST:
            answer = RST if flags & ACK else RST | ACK
            self._segment(self.time + self.server.host.lag_s, self.server, answer, options=b"")

    def send(self, data: bytes, think_s: float = 0) -> None:
        self._transfer(self.client, data, think_s)

    def reply(self, data: bytes, think_s: float | None = None) -> None:
        self._transfer(self.server, data, self.dice.spread(5e-5, 0.01) if think_s is None else think_s)

    def exchange(self, request: bytes, response: bytes, think_s: float | None = None) -> None:
        self.send(request)
        self.reply(response, think_s)

    def _transfer(self, end: End, data: bytes, think_s: float) -> None:
        data = self.wrap(data) if self.wrap else data
        peer, at = end.peer, self._turn(end, think_s)
        step = self.scene.segment_bytes - 12 * self._timestamps - 20 * end.host.ipv6
        step = min(step, 1440) if end.host.stack is EMBEDDED else step
        offset = in_flight = unacknowledged = 0
        while offset < len(data):
            size = min(step, len(data) - offset, self._flight_bytes)
            head = data[offset : offset + min(size, SNAP_BYTES)]
            offset += size
            flags = ACK | PSH if offset == len(data) else ACK
            at += size * 1e-8
            self._segment(at, end, flags, head, size)
            if self.dice.random() < self.scene.loss:
                end.seq -= size
                at += 0.2 + 2 * self._rtt_s
                self._segment(at, end, flags, head, size)
            in_flight += size
            unacknowledged += size
            if unacknowledged > 2000 or in_flight >= self._flight_bytes:
                self._segment(at + peer.host.lag_s, peer, ACK)
                unacknowledged = 0
            if in_flight >= self._flight_bytes and offset < len(data):
                at, in_flight = at + self._rtt_s, 0
                self._flight_bytes = min(2 * self._flight_bytes, 500_000)
        self.time = at
        self._owes_ack = peer if unacknowledged else None

    def idle(self, seconds: float) -> float:
        """Lets time pass. Returns the time to resume at, for an activity to yield."""
        if self._owes_ack and (self._owes_ack.quick_acks > 0 or seconds > self._owes_ack.host.stack.ack_delay_s):
            self.acknowledge()
        self.time += seconds
        return self.time

    def acknowledge(self) -> None:
        """Sends any ACK that is owed, where it is not known when the next message will come."""
        self._settle(None, 0)

    def idle_until(self, at: float) -> None:
        self.idle(max(0, at - self.time))

    def keep_alive(self, from_server: bool = False) -> None:
        """A probe of the last byte sent, and its answer: also how a closed window is polled."""
        end = self.server if from_server else self.client
        at = self._turn(end, 1)
        size = 0 if end.host.stack.timestamps else 1
        end.seq -= 1
        self._segment(at, end, ACK, bytes(size), size)
        end.seq += 1 - size
        self._segment(self._turn(end.peer), end.peer, ACK)

    def advertise(self, window: int) -> None:
        """The client tells how much more it will take: nothing, once it has stopped reading."""
        self._owes_ack, self.client.window = None, window
        self._segment(self._turn(self.client), self.client, ACK)

    def close(self, how: str | None = None, think_s: float = 0) -> float:
        how = how or any_close(self.dice)
        end = self.server if how.startswith("server") else self.client
        if how == "open":
            self.acknowledge()
        elif how in ("reset", "server_reset"):
            self._segment(self._turn(end, think_s), end, RST | ACK)
        else:
            self._segment(self._turn(end, think_s), end, FIN | ACK)
            self._owes_ack = end.peer if self.dice.chance(0.5) else None
            self._segment(self._turn(end.peer, self.dice.spread(2e-5, 0.01)), end.peer, FIN | ACK)
            self._segment(self._turn(end), end, RST if how == "half_reset" else ACK)
        return self.time

    def hold(self, gaps: Iterable[float], action: Callable[[], object], how: str | None = None) -> Activity:
        """Acts after each gap, then closes."""
        for gap_s in gaps:
            yield self.idle(gap_s)
            action()
        self.close(how)
