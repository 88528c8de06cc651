"""One sensor's way from features to alerts: score, mute, group, check the fit and describe."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from flowguard.config import IncidentsConfig
from flowguard.counters import Counters
from flowguard.evidence.case import Case
from flowguard.features.catalogue import Rows
from flowguard.fit.gate import Gate, SavedGate
from flowguard.fit.misfit import MisfitCheck
from flowguard.fit.notice import SavedNotice
from flowguard.fit.tap import TapCheck
from flowguard.incidents.cases import as_case
from flowguard.incidents.eve import Alert, eve_alert
from flowguard.incidents.grouping import Flags, Grouper, Incident
from flowguard.incidents.muting import as_rules, unflag
from flowguard.incidents.reasons import reasons
from flowguard.incidents.saving import SavedIncidents, restore_incidents, save_incidents
from flowguard.meter.record import FlowBatch
from flowguard.model.bundle import MAX_CLASSES
from flowguard.model.scorer import Scorer, Verdicts
from flowguard.mutes.rule import Mute


class Policy(NamedTuple):
    """What can change while a sensor is watched."""

    scorer: Scorer
    incidents: IncidentsConfig
    mutes: Sequence[Mute] = ()
    keep: Callable[[Case], None] | None = None  # takes the evidence of each alert


class SavedWatch(Struct, frozen=True):
    incidents: SavedIncidents
    gate: SavedGate
    model: str
    misfit: SavedNotice | None  # of that model


class Watch:
    def __init__(self, policy: Policy, counters: Counters) -> None:
        self.classes = list(policy.scorer.classes)
        self.grouper = Grouper(self.classes, len(policy.scorer.feature_set.features), policy.incidents, counters)
        self._counters = counters
        self._latest: FlowBatch
        self._tap, self._misfit, self._gate = TapCheck(counters), MisfitCheck(policy.scorer, counters), Gate(counters)
        for name in ("slices_muted", "slices_muted_by_baseline"):
            counters.add(name, 0)
        self.change(policy)

    def change(self, policy: Policy) -> None:
        # Open incidents know their classes by number, so those of a later model are added at the end.
        attacks = policy.scorer.classes[1:]
        self.classes += [name for name in attacks if name not in self.classes]
        self._numbers = np.array([0, *map(self.classes.index, attacks)])
        self._policy, site = policy, policy.scorer.description.site
        mutes = {"slices_muted": policy.mutes, "slices_muted_by_baseline": site.mutes}
        self._rules = {counter: as_rules(rules, self.classes) for counter, rules in mutes.items() if rules}
        self._misfit.use(policy.scorer)
        self.grouper.tune(self.classes, policy.incidents, site.evidence)

    def feed(self, batch: FlowBatch, rows: Rows, verdicts: Verdicts | None = None) -> Iterator[Alert]:
        """A caller that has scored the rows already passes the `verdicts`."""
        self._latest = batch
        classes, scores = verdicts or self._policy.scorer(rows.values)
        flags = Flags(batch.flows, rows.picked, rows.values, self._numbers[classes], scores)
        for counter, rules in self._rules.items():
            self._counters.add(counter, unflag(rules, flags.flows, flags.picked, flags.classes))
        self._tap.observe(batch, rows.picked)
        parts = self._misfit.parts(flags, batch.clock, batch.sensor)
        return (alert for part in parts for alert in self._describe(self.grouper.feed(*part)))

    def finish(self) -> Iterator[Alert]:
        """End the incidents that are still open."""
        self._tap.judge()
        self._misfit.finish()
        return self._describe(self.grouper.finish())

    def save(self, applications: Sequence[str]) -> SavedWatch:
        incidents = save_incidents(self.grouper, self.classes, applications)
        return SavedWatch(incidents, self._gate.save(), self._policy.scorer.id, self._misfit.notice.save())

    def restore(self, saved: SavedWatch, sensor: str, applications: Sequence[int], era: int) -> None:
        """Go on from where another watch was saved, or raise ValueError. That one may have had another model."""
        new = [name for name in dict.fromkeys(saved.incidents.classes[1:]) if name not in self.classes]
        if len(self.classes) + len(new) > MAX_CLASSES:
            raise ValueError("they are from a model with too many other classes")
        self.classes += new
        self.change(self._policy)
        restore_incidents(saved.incidents, self.grouper, self.classes, applications, era)
        self._gate.restore(saved.gate)
        if saved.misfit and saved.model == self._policy.scorer.id:
            self._misfit.notice.restore(sensor, saved.misfit)

    def _describe(self, incidents: Iterable[Incident]) -> Iterator[Alert]:
        scorer, settings, _, keep = self._policy
        for incident, sample in self._gate.admit(incidents, self._misfit.notice.is_up, self.classes, settings):
            why = reasons(scorer, sample)
            alert = eve_alert(incident, self._latest, self.classes, scorer.id, why, settings.home_networks)
            if keep:
                keep(as_case(alert, sample, self.classes, scorer))
            yield alert
