"""What surrounds every run that never ends: spooled sinks, a monitor, an endpoint, and a stop that comes in time."""

import functools
import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from flowguard.config import Config
from flowguard.counters import Counters
from flowguard.errors import FlowguardError
from flowguard.service.endpoint import serve
from flowguard.service.monitor import Monitor
from flowguard.service.notify import Notifier
from flowguard.sinks.dispatch import Dispatcher
from flowguard.sinks.sink import Sink

log = logging.getLogger(__name__)

_FLUSH_SECONDS, _EXIT_SECONDS = 7, 9  # from the signal


class Supervisor:
    """A fault on any thread sets `stop`, and is raised once the run has ended."""

    def __init__(
        self, config: Config, model: str, counters: Counters, stop: threading.Event, carries: str = "alerts"
    ) -> None:
        self._listen, self._counters, self._stop = config.service.listen, counters, stop
        self._faults: list[str] = []
        self.notifier = Notifier()
        self.sinks = Dispatcher(config.state_folder / "spool", counters, self._fail, carries)
        self.monitor = Monitor(config, model, counters, self.sinks, self.notifier)

    @contextmanager
    def running(self, sinks: dict[str, Sink], spool_megabytes: int) -> Iterator[None]:
        done = threading.Event()
        threading.excepthook = self._thread_died
        serve(self._listen, self.monitor.report, self._counters)
        self.sinks.use(sinks, spool_megabytes << 20)
        threading.Thread(target=self.monitor.watch, args=[done], name="monitor", daemon=True).start()
        threading.Thread(target=self._keep_deadline, name="deadline", daemon=True).start()
        try:
            yield
        finally:
            done.set()
            self.sinks.close(self.flush_deadline)
        if self._faults:
            raise FlowguardError(self._faults[0])

    @functools.cached_property
    def flush_deadline(self) -> float:
        """Fixed when it is first read: at the signal, or else when the input ends."""
        return time.monotonic() + _FLUSH_SECONDS

    def _fail(self, cause: str) -> None:
        self._faults.append(cause)
        self._stop.set()

    def _thread_died(self, death: threading.ExceptHookArgs) -> None:
        threading.__excepthook__(death)
        self._fail(f"the thread '{death.thread.name if death.thread else ''}' died of {death.exc_type.__name__}")

    def _keep_deadline(self) -> None:
        self._stop.wait()
        exit_at = self.flush_deadline + _EXIT_SECONDS - _FLUSH_SECONDS
        self.notifier.stopping()
        time.sleep(max(0, exit_at - time.monotonic()))
        has_begun = self.monitor.ready.is_set() or bool(self._faults)
        if has_begun:
            # On a thread, since standard error may be what is stuck.
            last_words = threading.Thread(target=log.error, args=[f"gave up stopping after {_EXIT_SECONDS} s"])
            last_words.start()
            last_words.join(0.3)
        os._exit(int(has_begun))
