"""How soon an admin should look at an incident."""

import functools
import ipaddress
from collections.abc import Sequence
from typing import Literal

from flowguard.compiled import Record
from flowguard.incidents.families import Family
from flowguard.incidents.record import attacker_and_victim
from flowguard.incidents.spread import spread_of
from flowguard.packets.addresses import format_address
from flowguard.packets.record import SECOND

Direction = Literal["inbound", "outbound", "lateral", "external"]
HIGHEST, LOWEST = 1, 3

_LARGE = 500  # times the family's multiple of evidence
_SURE = 0.9
_DIRECTIONS: dict[tuple[bool, bool], Direction] = {
    (False, True): "inbound",
    (True, False): "outbound",
    (True, True): "lateral",
    (False, False): "external",
}
_network = functools.cache(functools.partial(ipaddress.ip_network, strict=False))


def direction(incident: Record, home_networks: Sequence[str]) -> Direction:
    source, target = (
        any(address in _network(network) for network in home_networks)
        for address in (ipaddress.ip_address(format_address(host)) for host in attacker_and_victim(incident))
    )
    return _DIRECTIONS[source, target]


def severity(incident: Record, kind: Family, way: Direction) -> int:
    """Start from the family's own. Two things that speak for it raise it a step, and one against lowers it."""
    if kind.defers or _is_retrying(incident):
        return LOWEST
    points = int(way in ("outbound", "lateral"))  # one of our own hosts does it
    points -= way == "inbound" and not kind.by_victim  # the Internet knocks all day
    points += int(incident["votes"].sum() >= _LARGE * kind.evidence)
    points -= int(incident["score_sum"] < _SURE * incident["slices"])
    return min(max(kind.severity - points // 2, HIGHEST), LOWEST)


def _is_retrying(incident: Record) -> bool:
    """Whether one host keeps failing to reach one service, with under a packet a second."""
    is_slow = incident["packets"][0] * SECOND < incident["end"] - incident["start"]
    return bool(is_slow and incident["failed_flows"] == incident["new_flows"] > 0 and spread_of(incident)[:2] == (1, 1))
