"""Watch a run, and tell the log, systemd, the sinks and whoever asks how it is going."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Any

from numba.core import event

from flowguard.config import Config
from flowguard.counters import Counters
from flowguard.incidents.eve import eve_heartbeat
from flowguard.meter.record import FlowBatch
from flowguard.packets.record import SECOND
from flowguard.service.health import DETECTION_LOSSES, Health
from flowguard.service.notify import Notifier
from flowguard.service.report import Report, Status
from flowguard.sinks.dispatch import Dispatcher

log = logging.getLogger(__name__)

_ROUND_SECONDS = 0.5


class _Compiling(event.Listener):  # type: ignore[misc]
    depth = 0

    def on_start(self, _: Any) -> None:
        self.depth += 1

    def on_end(self, _: Any) -> None:
        self.depth -= 1


class Monitor:
    """The run is ready once a batch, even an empty one, has gone all the way through."""

    def __init__(self, config: Config, model: str, counters: Counters, sinks: Dispatcher, notifier: Notifier) -> None:
        self.config, self.model = config, model
        self.ready = threading.Event()
        self.refusal: str | None = None  # why the last reload was refused
        self.needs_sinks = False  # whether a sink's problem makes the run not ready
        self.lag: Callable[[], dict[int, int]] = dict
        self.sensor_problems: Callable[[], dict[str, str]] = dict  # a worker's sensors have counters of their own
        self._counters, self._sinks, self._notifier = counters, sinks, notifier
        self._started = time.monotonic()
        self._health = Health(config.service.silence_seconds, self._started)
        self._lock = threading.Lock()
        self._delay_seconds = 0.0
        self._compiling = _Compiling()
        event.register("numba:compile", self._compiling)

    def after_batch(self, batch: FlowBatch) -> None:
        self._counters.add("batches_scored")
        self._delay_seconds = max(0, time.time() - batch.clock / SECOND) if batch.clock else 0
        if not self.ready.is_set():
            self._health.scored_at = time.monotonic()  # starting up is not silence
            self._notifier.ready()
            self.ready.set()

    def losses(self) -> list[str]:
        """Name the counters that show that detection has lately missed something."""
        with self._lock:
            return [name for name in self._health.recent_losses(self._observe()) if name in DETECTION_LOSSES]

    def report(self) -> Report:
        now, own = self._own_problems()
        sinks = self._sinks.states()
        outages = [f"{name}: {cause}" for name, cause in self._counters.outages().items()]
        waits = outages if self.ready.is_set() else ["starting", *outages]
        problems = [*waits, *own, *(f"{name}: {sink.problem}" for name, sink in sinks.items() if sink.problem)]
        faults = self._counters.problems() | self.sensor_problems()
        problems += [f"{subject}: {cause}" for subject, cause in faults.items()]
        problems += [f"reload refused: {self.refusal}"] if self.refusal else []
        is_cut_off = self.needs_sinks and any(sink.problem for sink in sinks.values())
        status: Status = "not ready" if waits or is_cut_off else "degraded" if problems else "ok"
        return Report(
            status=status,
            problems=problems,
            sensor=self.config.sensor_name,
            model=self.model,
            uptime_seconds=round(now - self._started, 3),
            delay_seconds=round(self._delay_seconds, 3),
            seconds_since_last_scored_flow=round(now - self._health.scored_at, 3),
            counters=dict(self._counters.totals()),
            sinks=sinks,
            kafka_lag=self.lag(),
        )

    def watch(self, done: threading.Event) -> None:
        told: list[str] = []
        status, moved_at, beat_at = "", self._started, float("-inf")
        while not done.wait(_ROUND_SECONDS):
            self._sinks.tend()
            now, problems = self._own_problems()
            for problem in problems:
                if problem not in told:
                    log.warning("%s", problem)
            told, report = problems, self.report()
            if status != (status := "; ".join([report.status, *report.problems])):
                self._notifier.status(status)
            if moved_at == (moved_at := self._health.moved_at):
                continue  # a stuck pipeline must not look alive
            if not self.ready.is_set():
                self._notifier.needs_time()
                continue
            self._notifier.alive()
            if 0 < self.config.outputs.heartbeat_seconds <= now - beat_at:
                beat_at = now
                notes = {"status": report.status, "problems": report.problems, "uptime": int(report.uptime_seconds)}
                beat = eve_heartbeat(time.time_ns() // 1000, report.sensor, notes | {"counters": report.counters})
                self._sinks.send(beat, only_if_idle=True)  # so that heartbeats never push alerts out of a spool

    def _own_problems(self) -> tuple[float, list[str]]:
        with self._lock:
            now = self._observe()
            return now, self._health.problems(now) if self.ready.is_set() else []

    def _observe(self) -> float:
        now = time.monotonic()
        self._health.silence_seconds = self.config.service.silence_seconds
        self._health.observe(self._counters.totals(), now)
        if self._compiling.depth:
            self._health.moved_at = now
        return now
