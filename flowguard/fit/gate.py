"""Ration minor incidents while the model does not fit the network."""

import logging
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from flowguard.config import IncidentsConfig
from flowguard.counters import Counters
from flowguard.incidents.families import family
from flowguard.incidents.grouping import Incident
from flowguard.incidents.record import END, START
from flowguard.incidents.severity import HIGHEST, Direction, direction, severity
from flowguard.packets.record import SECOND

log = logging.getLogger(__name__)

_AT_ONCE = 5
_GAP = 1800 * SECOND  # and then one in this time
_LARGE = 10  # times the evidence that its family needs


class SavedGate(Struct, frozen=True):
    held: set[int]
    rations: dict[tuple[str, Direction], tuple[float, int]]


class Gate:
    """Each family and direction has its own ration, so that noise of one kind uses up no other's."""

    def __init__(self, counters: Counters) -> None:
        self._counters = counters
        self._held: set[int] = set()  # the serials of open incidents, so the grouper's cap bounds it
        self._rations: dict[tuple[str, Direction], tuple[float, int]] = {}  # what was left, and when
        self._has_told = False
        for name in ("incidents_held_back", "incidents_held_back_then_raised"):
            counters.add(name, 0)

    def admit(
        self, incidents: Iterable[Incident], is_misfit: bool, classes: Sequence[str], config: IncidentsConfig
    ) -> Iterator[Incident]:
        """An incident gives all its lines from a start to an end, or none."""
        for incident in incidents:
            found = incident.record
            serial, stage = int(found["serial"]), found["stage"]
            if not (serial in self._held or (is_misfit and stage == START)):
                yield incident
                continue
            name, way = classes[found["votes"].argmax()], direction(found, config.home_networks)
            kind = family(name)
            is_large = found["votes"].sum() >= _LARGE * kind.evidence * config.min_flows
            is_serious = is_large or severity(found, kind, way) == HIGHEST
            if stage == START:
                if is_serious or self._takes_ration((name, way), int(found["alert_time"])):
                    yield incident
                else:
                    self._hold(serial)
            elif is_serious:
                self._held.remove(serial)
                self._counters.add("incidents_held_back_then_raised")
                start = found.copy()
                start["stage"] = START
                yield incident._replace(record=start)
                if stage == END:
                    yield incident
            elif stage == END:
                self._held.remove(serial)

    def save(self) -> SavedGate:
        return SavedGate(set(self._held), dict(self._rations))

    def restore(self, saved: SavedGate) -> None:
        """It holds only together with the incidents that were saved with it, whose serials it has."""
        self._held, self._rations = set(saved.held), dict(saved.rations)

    def _takes_ration(self, kind: tuple[str, Direction], now: int) -> bool:
        left, then = self._rations.get(kind, (_AT_ONCE, now))
        left = min(_AT_ONCE, left + abs(now - then) / _GAP)
        self._rations[kind] = left - (left >= 1), now
        return left >= 1

    def _hold(self, serial: int) -> None:
        self._held.add(serial)
        self._counters.add("incidents_held_back")
        if not self._has_told:
            self._has_told = True
            log.warning(
                "holding back some small incidents while the model does not fit, counted as incidents_held_back; "
                "large ones and those of severity 1 are always raised"
            )
