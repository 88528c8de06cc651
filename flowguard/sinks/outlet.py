"""One sink with a thread and a spool of its own, so that it can hold up nothing else."""

import contextlib
import errno
import logging
import threading
import time
from collections.abc import Callable

from flowguard.errors import FlowguardError
from flowguard.sinks.sink import RejectedError, Sink, SinkState, cause_of
from flowguard.sinks.spool import Spool

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 0.25, 10
STUCK_SECONDS = 15
_DROP_NOTICE_SECONDS = 60


class Outlet:
    """Delivers in order, and at least once: a line leaves the spool only when the sink has taken it.

    `on_gone` is called if the sink can never work again, as when the reader of standard output has ended.
    """

    def __init__(self, name: str, sink: Sink, spool: Spool, on_gone: Callable[[str], None] = lambda _: None) -> None:
        self.name, self._sink, self._spool, self._on_gone = name, sink, spool, on_gone
        self._next_sink: Sink | None = None
        self._changed = threading.Condition()
        self._delivered = self._rejected = self._told_dropped = 0
        self._fault: str | None = None
        self._told: str | None = None
        self._sending_since = self._next_drop_notice = 0.0
        self._is_finishing = self._is_closed = False
        self._thread = threading.Thread(target=self._deliver, name=f"sink {name}", daemon=True)
        self._thread.start()

    def put(self, line: bytes, only_if_idle: bool = False) -> None:
        with self._changed:
            if not (only_if_idle and len(self._spool)):
                self._spool.add(line)
                self._changed.notify()

    def change(self, sink: Sink, most_bytes: int) -> None:
        """Go on with another sink for the same destination."""
        with self._changed:
            self._next_sink, self._spool.most_bytes = sink, most_bytes
            self._changed.notify()

    def state(self) -> SinkState:
        since = self._sending_since
        is_stuck = since and time.monotonic() > since + STUCK_SECONDS
        stuck = f"it takes no more {self._sink.carries}" if is_stuck else None
        problem = self._fault or stuck or self._spool.fault
        return SinkState(len(self._spool), self._delivered, self._spool.dropped + self._rejected, problem)

    def tend(self) -> None:
        """Try a failed disk again, and log what has changed."""
        with self._changed:
            if self._spool.fault:
                self._spool.store()
        self._tell()

    def finish(self) -> None:
        """Deliver what can be delivered without another retry."""
        with self._changed:
            self._is_finishing = True
            self._changed.notify()

    def close(self, deadline: float) -> None:
        self.finish()
        self._thread.join(max(0, deadline - time.monotonic()))
        with self._changed:
            self._is_closed = True
            self._spool.close()
            self._rejected += self._spool.unstored
        self._next_drop_notice = 0
        self._tell()
        if kept := len(self._spool) - self._spool.unstored:
            log.warning("%s: %d %s stay in the spool for the next start", self.name, kept, self._sink.carries)

    def _tell(self) -> None:
        state = self.state()
        if state.problem != self._told:
            self._told = state.problem
            if state.problem:
                log.error("%s: %s", self.name, state.problem)
            else:
                log.info("%s: works again", self.name)
        if state.dropped > self._told_dropped and time.monotonic() >= self._next_drop_notice:
            log.error("%s: dropped %d %s", self.name, state.dropped - self._told_dropped, self._sink.carries)
            self._told_dropped, self._next_drop_notice = state.dropped, time.monotonic() + _DROP_NOTICE_SECONDS

    def _deliver(self) -> None:
        pause = FIRST_RETRY_SECONDS
        while True:
            with self._changed:
                self._changed.wait_for(lambda: len(self._spool) or self._next_sink or self._is_finishing)
                line = None if self._is_closed else self._spool.first()
                place, is_last_try = self._spool.removed, self._is_finishing
                successor, self._next_sink = self._next_sink, None
            if successor:
                self._let_go()
                self._sink = successor
            if line and self._send(line):
                pause = FIRST_RETRY_SECONDS
                with self._changed:
                    if self._spool.removed == place and not self._is_closed:  # else a full spool has pushed it out
                        self._spool.remove_first()
            elif is_last_try:
                return self._let_go()
            elif line:
                with self._changed:
                    self._changed.wait_for(lambda: self._next_sink or self._is_finishing, pause)
                pause = min(2 * pause, LAST_RETRY_SECONDS)

    def _send(self, line: bytes) -> bool:
        """Return whether the line is dealt with."""
        self._sending_since = time.monotonic()
        try:
            self._sink.send(line)
            self._delivered += 1
            self._fault = None
        except RejectedError as error:
            self._rejected += 1
            self._fault = f"it rejects {self._sink.carries}: {cause_of(error)}"
        except (OSError, FlowguardError) as error:
            self._fault = cause_of(error)
            self._let_go()
            if not self._sink.is_durable and getattr(error, "errno", None) in (errno.EPIPE, errno.EIO):
                self._on_gone(f"{self.name}: {self._fault}")
            return False
        finally:
            self._sending_since = 0
        return True

    def _let_go(self) -> None:
        with contextlib.suppress(OSError):
            self._sink.close()
