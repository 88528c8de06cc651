"""Hand each event of a run that never ends to every sink."""

import errno
import hashlib
import itertools
import threading
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from flowguard.counters import Counters
from flowguard.incidents.eve import Alert
from flowguard.sinks.outlet import Outlet
from flowguard.sinks.sink import Sink, SinkState
from flowguard.sinks.spool import Spool

_PARTING_SECONDS = 2


class Dispatcher:
    """`on_no_sink` is called if the only sink can never work again."""

    def __init__(
        self, folder: Path, counters: Counters, on_no_sink: Callable[[str], None], carries: str = "alerts"
    ) -> None:
        self._folder, self._counters, self._on_no_sink = folder, counters, on_no_sink
        self._outlets: dict[str, Outlet] = {}  # replaced whole, so that it can be read without the lock
        self._counted: dict[Outlet, int] = {}
        self._sending, self._tending = threading.Lock(), threading.Lock()
        self._drop_counter = f"{carries}_dropped"
        counters.add(self._drop_counter, 0)

    def use(self, sinks: dict[str, Sink], spool_bytes: int) -> None:
        """Change to these sinks, or raise and change nothing. One that stays keeps its backlog."""
        spools: dict[str, Spool] = {}
        try:
            for key, sink in sinks.items():
                _prepare(sink)
                if key not in self._outlets:
                    path = self._folder / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.spool"
                    spools[key] = Spool(path if sink.is_durable else None, spool_bytes)
        except BaseException:
            for spool in spools.values():
                spool.close()
            for sink in sinks.values():
                sink.close()
            raise
        outlets = {key: outlet for key, outlet in self._outlets.items() if key in sinks}
        for key, outlet in outlets.items():
            outlet.change(sinks[key], spool_bytes)
        for key, spool in spools.items():
            name = _unused_name(sinks[key].name, {outlet.name for outlet in outlets.values()})
            outlets[key] = Outlet(name, sinks[key], spool, self._gone)
        with self._sending:
            former, self._outlets = self._outlets, outlets
        self._close([former[key] for key in former.keys() - outlets.keys()], time.monotonic() + _PARTING_SECONDS)

    def send(self, event: Alert, only_if_idle: bool = False) -> None:
        self.put(msgspec.json.encode(event), only_if_idle)

    def put(self, line: bytes, only_if_idle: bool = False) -> None:
        with self._sending:
            for outlet in self._outlets.values():
                outlet.put(line, only_if_idle)

    def states(self) -> dict[str, SinkState]:
        return {outlet.name: outlet.state() for outlet in self._outlets.values()}

    def is_idle(self) -> bool:
        """Whether every sink has taken all that it was sent."""
        return not any(state.backlog for state in self.states().values())

    def tend(self) -> None:
        with self._tending:
            for outlet in self._outlets.values():
                outlet.tend()
                self._count_drops(outlet)

    def close(self, deadline: float) -> None:
        with self._sending:
            former, self._outlets = self._outlets, {}
        self._close(list(former.values()), deadline)

    def _close(self, outlets: list[Outlet], deadline: float) -> None:
        for outlet in outlets:
            outlet.finish()
        with self._tending:
            for outlet in outlets:
                outlet.close(deadline)
                self._count_drops(outlet)
                del self._counted[outlet]

    def _count_drops(self, outlet: Outlet) -> None:
        dropped = outlet.state().dropped
        self._counters.add(self._drop_counter, dropped - self._counted.get(outlet, 0))
        self._counted[outlet] = dropped

    def _gone(self, cause: str) -> None:
        if len(self._outlets) <= 1:
            self._on_no_sink(cause)


def _prepare(sink: Sink) -> None:
    try:
        sink.prepare()
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):  # a full disk is waited out
            raise


def _unused_name(name: str, taken: set[str]) -> str:
    """Two webhooks on one server differ only in the part that is not shown."""
    names = itertools.chain([name], (f"{name} ({number})" for number in itertools.count(2)))
    return next(name for name in names if name not in taken)
