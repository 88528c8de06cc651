"""A worker: score whatever share of a topic the consumer group gives it, through outages and changes of owner."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator

import numpy as np

from flowguard.background import reuse_batch_memory
from flowguard.config import Config
from flowguard.counters import Counters
from flowguard.errors import FlowguardError
from flowguard.incidents.eve import Alert
from flowguard.kafka import clients
from flowguard.kafka.checkpoints import read_note
from flowguard.kafka.lane import Lane, NotKeyedError, Surroundings
from flowguard.kafka.messages import Message
from flowguard.kafka.rejects import Rejects
from flowguard.kafka.session import Session
from flowguard.kafka.sharing import Sharing
from flowguard.kafka.tenure import Checkpoint, Tenure, report_expiry
from flowguard.kafka.topic import Topic
from flowguard.meter.record import FLOW, FlowBatch
from flowguard.watch import Policy

log = logging.getLogger(__name__)

MOST_ALERTS_WAITING = 5000  # past this, reading waits for the sinks
CHECKPOINT_SECONDS, ALERT_CHECKPOINT_SECONDS = 5, 0.5
_CHECKPOINT_SHARE = 0.1  # of the time, at most
_PROBE_SECONDS = _RETRY_SECONDS = 1
_PARTING_SECONDS = _LONGEST_ROUND_SECONDS = 2


def topic_to_read(config: Config) -> Topic:
    if len(config.inputs) > 1 or config.capture.interfaces:
        raise FlowguardError("a worker reads one Kafka topic, and no other input")
    topic = Topic(config.inputs[0], config.kafka)
    written = [config.kafka.dead_letter_topic, config.kafka.state_topic]
    if topic.name in written or config.inputs[0] in [destination.to for destination in config.destinations]:
        raise FlowguardError(f"{topic.url}: a worker cannot write to the topic that it reads")
    return topic


def check_topic(config: Config) -> str:
    topic = topic_to_read(config)
    try:
        with clients.plain_faults(), contextlib.closing(clients.open_admin(topic)) as admin:
            clients.count_replicas(admin, topic.name)
    except clients.UnavailableError as error:
        raise FlowguardError(f"{topic.url}: {error}") from None
    return f"{topic.url} is there"


class Worker:
    """Each alert must have gone to the sinks before the next is asked for. `is_delivered` says if they took all."""

    def __init__(
        self,
        config: Config,
        counters: Counters,
        stop: threading.Event,
        policy: Callable[[], Policy],
        is_delivered: Callable[[], bool],
        after_batch: Callable[[FlowBatch], None],
    ) -> None:
        self._topic, self._config, self._counters, self._stop = topic_to_read(config), config, counters, stop
        self._is_delivered, self._after_batch = is_delivered, after_batch
        self._rejects, self._sharing = Rejects(config.kafka.dead_letter_topic, counters), Sharing()
        self._around = Surroundings(self._topic.name, config, counters, policy, self._holders, self._rejects.add)
        self._tenures: dict[tuple[int, ...], Tenure] = {}
        self._ends: dict[int, int] = {}
        self._probed_at = self._saved_at = self._rested_at = self._read_at = self._listened = 0.0
        self._told_share = ""
        self._was_sound = False  # this session has been through a whole round, with its checkpoint
        self.lag: dict[int, int] = {}  # replaced whole, for other threads
        self.problems: dict[str, str] = {}  # the same; those of the sensors that it holds
        for name in ("records", "flows_scored", "incidents", "checkpoints", "commits_refused"):
            counters.add(name, 0)

    def alerts(self) -> Iterator[Alert]:
        reuse_batch_memory()
        while not self._stop.is_set():
            session = None
            try:
                with clients.plain_faults(), Session(self._topic, self._config, self._sharing) as session:
                    yield from self._serve(session)
            except NotKeyedError:
                self._sharing.is_whole, self._sharing.owned = True, []  # an old claim must not unseat a new owner
            except clients.UnavailableError as error:
                # Connecting afresh tells a missing topic from a missing broker, and gets over a single timeout.
                if not (session and self._was_sound):
                    self._counters.set_outage(self._topic.url, str(error))
                    self._after_batch(_clock_only(0))
                    self._stop.wait(_RETRY_SECONDS)
                self._was_sound = False

    def _serve(self, session: Session) -> Iterator[Alert]:
        self._sharing.is_settled = self._sharing.has_changed = False
        self._saved_at = self._rested_at = 0
        self._rejects.send(session.producer)  # before any more are read
        settled_at = time.monotonic()
        while not self._stop.is_set():
            polled = session.poll()
            if self._sharing.has_changed:  # what came with the change is from the wrong offsets
                self._take_share(session)
                polled = {}
            self._probe(session)
            if self._sharing.is_settled:
                self._read(session, polled)
                self._rejects.send(session.producer)
                yield from self._commit_what_is_due(session)
                settled_at = time.monotonic()
            elif time.monotonic() - settled_at > 2 * self._config.kafka.session_seconds:
                self._counters.set_outage(self._topic.url, "the consumer group gives this worker no share yet")
            clocks = [sensor.clock for lane in self._lanes() for sensor in lane.sensors.values() if polled]
            self._after_batch(_clock_only(max(clocks, default=0)))
            if self._config.kafka.drain and self._is_drained():
                self._stop.set()
        if self._sharing.is_settled:
            yield from self._part(session)

    def _lanes(self) -> list[Lane]:
        return [tenure.lane for tenure in self._tenures.values()]

    def _holders(self) -> list[str]:
        return [name for lane in self._lanes() for name in lane.sensors]

    def _take_share(self, session: Session) -> None:
        owned, count = self._sharing.owned, session.partition_count()
        commits = session.committed(owned)
        notes = [read_note(commit.metadata) for commit in commits.values() if commit]
        if any(note and note.is_whole for note in notes) and not self._sharing.is_whole:
            raise NotKeyedError
        shares = [tuple(owned)] if self._sharing.is_whole and owned else [(partition,) for partition in owned]
        self._tenures = {
            share: tenure
            for share, tenure in self._tenures.items()
            if share in shares and tenure.is_current({partition: commits[partition] for partition in share})
        }
        firsts = session.firsts(owned) if owned else {}
        for share in shares:
            if share not in self._tenures:
                own = {partition: commits[partition] for partition in share}
                self._tenures[share] = Tenure(self._around, session.states, own, firsts, count)
            self._tenures[share].lane.topic_partitions = count
            session.seek(self._tenures[share].lane.positions)
        self._sharing.has_changed, self._probed_at = False, 0
        self._tell_share(owned, count)

    def _tell_share(self, owned: list[int], count: int) -> None:
        share = (
            f"reads partition{'s' * (len(owned) > 1)} {', '.join(map(str, owned))} of {count}" if owned else "stands by"
        )
        if self._sharing.is_whole:
            share += ": the topic is not keyed by sensor, so one worker reads all of it"
        if share != self._told_share:
            self._told_share = share
            log.info("%s: this worker %s", self._topic.url, share)

    def _probe(self, session: Session) -> None:
        """A poll says nothing of a broker that has gone, so ask for something."""
        if time.monotonic() - self._probed_at >= _PROBE_SECONDS:
            self._ends = session.ends((self._sharing.is_settled and self._sharing.owned) or [0])
            self._probed_at = time.monotonic()

    def _read(self, session: Session, polled: dict[int, list[Message]]) -> None:
        before, self._read_at = self._read_at, time.monotonic()
        self._listened += min(self._read_at - before, _LONGEST_ROUND_SECONDS)  # an outage is no sensor's silence
        now, lag = self._listened, {}
        has_room = sum(len(lane.alerts) for lane in self._lanes()) < MOST_ALERTS_WAITING
        for lane in self._lanes():
            for partition, position in lane.positions.items():
                messages = polled.get(partition, [])
                if messages and messages[0].offset > position + 1:  # a transaction's marker takes one offset
                    report_expiry(
                        self._around, min(messages[0].offset, session.firsts([partition])[partition]) - position
                    )
                lane.feed(partition, messages, session.position(partition) or position, now)
                self._ends[partition] = max(self._ends[partition], session.fetched_end(partition))
            if lane.advance(self._ends, now):
                session.seek(lane.positions)
            for partition, position in lane.positions.items():
                session.fetch(partition, has_room and lane.wants(partition))
                lag[partition] = max(0, self._ends[partition] - position)
        self.lag = lag
        self.problems = {subject: cause for lane in self._lanes() for subject, cause in lane.problems().items()}

    def _commit_what_is_due(self, session: Session) -> Iterator[Alert]:
        self._commit_deliveries(session)
        began, tenures = time.monotonic(), self._tenures.values()
        gap = ALERT_CHECKPOINT_SECONDS if any(tenure.has_new_alerts for tenure in tenures) else CHECKPOINT_SECONDS
        if began >= max(self._saved_at + gap, self._rested_at):
            alerts = self._checkpoint(session)
            self._saved_at = time.monotonic()
            self._rested_at = began + min((self._saved_at - began) / _CHECKPOINT_SHARE, 2 * CHECKPOINT_SECONDS)
            yield from alerts
            self._was_sound = True
            self._counters.set_outage(self._topic.url, None)

    def _checkpoint(self, session: Session) -> list[Alert]:
        saved = {tenure: tenure.save(session.states) for tenure in self._tenures.values() if tenure.has_news}
        alerts = self._commit(session, saved)
        if alerts is None:
            session.states.discard([checkpoint.state for checkpoint in saved.values() if checkpoint.state])
            return []
        self._counters.add("checkpoints", len(saved))
        return alerts

    def _commit_deliveries(self, session: Session) -> None:
        if self._is_delivered():
            self._commit(session, {each: each.delivery() for each in self._tenures.values() if each.awaits_sinks})

    def _commit(self, session: Session, checkpoints: dict[Tenure, Checkpoint]) -> list[Alert] | None:
        """Return the alerts that may now go out, or None if the commit is refused."""
        commits = {at: commit for tenure, each in checkpoints.items() for at, commit in tenure.commits(each).items()}
        if commits and not session.commit(commits):
            self._counters.add("commits_refused")
            return None
        alerts = []
        for tenure, checkpoint in checkpoints.items():
            released, spent = tenure.confirm(checkpoint)
            alerts += released
            session.states.discard(spent)
        return alerts

    def _is_drained(self) -> bool:
        is_busy = any(lane.holds_entries or lane.warm_until is not None or lane.alerts for lane in self._lanes())
        return self._sharing.is_settled and not is_busy and not any(self.lag.values())

    def _part(self, session: Session) -> Iterator[Alert]:
        """Open incidents do not end: they go on with the next owner."""
        yield from self._checkpoint(session)
        deadline = time.monotonic() + _PARTING_SECONDS
        while not self._is_delivered() and time.monotonic() < deadline:
            time.sleep(0.01)
        self._commit_deliveries(session)


def _clock_only(clock: int) -> FlowBatch:
    return FlowBatch("", np.empty(0, FLOW), clock)
