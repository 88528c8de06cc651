"""Run the pipeline on an input that never ends, with all that it takes to leave it running."""

import logging
import threading
from collections.abc import Callable, Iterator

import msgspec

from flowguard.config import Config
from flowguard.counters import Counters
from flowguard.errors import FlowguardError, describe
from flowguard.evidence.keeper import Keeper
from flowguard.evidence.store import EvidenceStore
from flowguard.incidents.eve import Alert, mark_loss
from flowguard.loading import Setup
from flowguard.mutes.file import MuteFile
from flowguard.pipeline import Detector
from flowguard.service.selftest import self_test
from flowguard.service.supervisor import Supervisor
from flowguard.sources.inputs import Inputs
from flowguard.watch import Policy

log = logging.getLogger(__name__)

_MUTES_SECONDS = 0.5
_RELOADED = (
    *("model", "alerts", "outputs.heartbeat_seconds", "outputs.spool_megabytes", "capture.filter"),
    *("incidents.min_flows", "incidents.quiet_seconds", "incidents.home_networks"),
    *("service.silence_seconds", "evidence.megabytes", "evidence.days"),
)


class Daemon:
    """Runs until `stop` is set or the input ends. Each time that `hangup` is set, it takes a new setup from `load`."""

    def __init__(
        self,
        setup: Setup,
        load: Callable[[], Setup],
        inputs: Inputs | None,  # none for a Kafka topic
        counters: Counters,
        stop: threading.Event,
        hangup: threading.Event,
    ) -> None:
        self._first, self._load, self._inputs, self._counters = setup, load, inputs, counters
        self._stop, self._hangup, self._done = stop, hangup, threading.Event()
        self._reloading = threading.Lock()
        self._supervisor = Supervisor(setup.config, setup.scorer.id, counters, stop)
        self._sinks, self._monitor = self._supervisor.sinks, self._supervisor.monitor
        self._keeper = Keeper(EvidenceStore(setup.config.state_folder, setup.config.evidence), counters)
        self._mutes = MuteFile(setup.config.state_folder)
        self._policy = Policy(setup.scorer, setup.config.incidents, self._mutes.in_force(), self._keeper.keep)
        self._detector = Detector(self._policy, setup.config, counters, self._monitor.after_batch)
        for name in ("reloads", "reloads_refused"):
            counters.add(name, 0)

    def run(self) -> None:
        config, _, sinks = self._first
        with self._supervisor.running(sinks, config.outputs.spool_megabytes):
            self._keeper.start()
            threading.Thread(target=self._reload_when_asked, name="reload", daemon=True).start()
            try:
                for alert in self._alerts():
                    self._sinks.send(mark_loss(alert, self._monitor.losses()))
            finally:
                with self._reloading:
                    self._done.set()
                self._keeper.close(self._supervisor.flush_deadline)

    def _alerts(self) -> Iterator[Alert]:
        config, scorer, _ = self._first
        if self._inputs:
            if self._inputs.live:
                self_test(scorer)  # or else the ring would overflow while the kernels are compiled
            return self._detector.detect(self._inputs.flows_for(scorer.feature_set))
        from flowguard.kafka.worker import Worker

        hooks = lambda: self._policy, self._sinks.is_idle, self._monitor.after_batch
        worker = Worker(config, self._counters, self._stop, *hooks)
        self._monitor.lag, self._monitor.sensor_problems = lambda: worker.lag, lambda: worker.problems
        return worker.alerts()

    def _reload_when_asked(self) -> None:
        self._monitor.ready.wait()
        while True:
            self._follow_mutes()
            if not self._hangup.wait(_MUTES_SECONDS):
                continue
            self._hangup.clear()
            self._follow_mutes()
            with self._reloading:
                if self._done.is_set() or self._stop.is_set():
                    return
                self._supervisor.notifier.reloading()
                try:
                    self._reload()
                except (FlowguardError, OSError) as error:
                    self._refuse(error)
                self._supervisor.notifier.ready()

    def _follow_mutes(self) -> None:
        try:
            mutes = self._mutes.in_force()
            self._counters.set_problem("mutes", None)
        except (FlowguardError, OSError) as error:
            mutes = self._mutes.last_read()
            self._counters.set_problem("mutes", f"refused, and the old ones stay: {describe(error)}")
        if mutes != self._policy.mutes:
            self._use(self._policy._replace(mutes=mutes))
            log.info("mutes in force: %d", len(mutes))

    def _use(self, policy: Policy) -> None:
        self._policy = policy
        self._detector.change(policy)

    def _reload(self) -> None:
        config, scorer, sinks = self._load()
        self._detector.check_model(scorer)
        self._set_filter(config)
        self._sinks.use(sinks, config.outputs.spool_megabytes << 20)
        self._use(self._policy._replace(scorer=scorer, incidents=config.incidents))
        self._keeper.store.limits = config.evidence
        first, now = _flattened(self._first.config), _flattened(config)
        if waiting := [name for name in now if now[name] != first[name] and name not in _RELOADED]:
            log.warning("changed only by a restart: %s", ", ".join(waiting))
        self._monitor.config = msgspec.structs.replace(config, sensor=self._first.config.sensor)
        self._monitor.model, self._monitor.refusal = scorer.id, None
        self._counters.add("reloads")
        log.info("reloaded, with the model %s", scorer.id)

    def _refuse(self, error: Exception) -> None:
        cause = describe(error)
        try:
            self._set_filter(self._monitor.config)
        except (FlowguardError, OSError) as second:
            cause += f"; the old filter could not be put back: {second}"
        self._monitor.refusal = cause
        self._counters.add("reloads_refused")
        log.error("reload refused, and the old settings stay: %s", cause)

    def _set_filter(self, config: Config) -> None:
        if self._inputs and self._inputs.live:
            self._inputs.live.set_filter(config.capture.filter)


def _flattened(config: Config) -> dict[str, object]:
    settings: dict[str, object] = {}
    for name, value in msgspec.to_builtins(config).items():
        settings |= {f"{name}.{key}": item for key, item in value.items()} if isinstance(value, dict) else {name: value}
    return settings
