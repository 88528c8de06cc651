"""Find the incidents that a sample would raise under some settings, with the grouper that a run uses."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from flowguard.config import IncidentsConfig
from flowguard.counters import Counters
from flowguard.fit.spool import Spool
from flowguard.fit.survey import Survey
from flowguard.incidents.grouping import Grouper, Incident
from flowguard.incidents.muting import as_rules, unflag
from flowguard.incidents.record import END
from flowguard.model.site import Site
from flowguard.mutes.rule import Mute, covering
from flowguard.packets.addresses import format_address
from flowguard.packets.transport import has_ports


class Finding(NamedTuple):
    family: str  # the one whose evidence made it an incident
    anchor: str
    first: int
    last: int
    slices: int
    mute: Mute  # the narrowest that covers its sampled flows


def replay(survey: Survey, site: Site, config: IncidentsConfig) -> list[Finding]:
    return [
        _finding(incident, survey.scorer.classes)
        for spool in survey.spools
        for incident in _incidents(survey, spool, site, config)
        if incident.record["stage"] == END
    ]


def _incidents(survey: Survey, spool: Spool, site: Site, config: IncidentsConfig) -> Iterator[Incident]:
    classes = survey.scorer.classes
    grouper = Grouper(classes, len(survey.scorer.feature_set.features), config, Counters())
    grouper.tune(classes, config, site.evidence)
    rules = as_rules(site.mutes, classes)
    for flags in spool:
        unflag(rules, flags.flows, flags.picked, flags.classes)
        yield from grouper.feed(flags, int(flags.flows["reported"][-1]))
    yield from grouper.finish()


def _finding(incident: Incident, classes: Sequence[str]) -> Finding:
    found, sample = incident
    flows = zip(*(sample[field].tolist() for field in ("sender", "receiver", "receiver_port", "proto")), strict=True)
    ends = [
        (_host(*sender), _host(*receiver), port if has_ports(proto) else None)
        for sender, receiver, port, proto in flows
    ]
    return Finding(
        family=classes[found["first_family"]],
        anchor=format_address(found["anchor"]),
        first=int(found["first_flagged"]),
        last=int(found["last_flagged"]),
        slices=int(found["slices"]),
        mute=covering(ends, (classes[kind] for kind in (found["first_family"], *sample["family"]))),
    )


@functools.lru_cache(4096)  # every replay meets the same hosts
def _host(*halves: int) -> str:
    return format_address(halves)
