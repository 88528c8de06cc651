"""Take the flag off muted flows, before they can gather into incidents."""

import functools
import logging
from collections.abc import Sequence

import numpy as np

from flowguard.compiled import Array, Record, inlined, kernel, record
from flowguard.meter import record as flows
from flowguard.model.bundle import ANOMALY
from flowguard.mutes.rule import MAX_MUTES, Mute, Network
from flowguard.packets.addresses import is_ipv4, parse_address
from flowguard.packets.record import ADDRESS
from flowguard.packets.transport import has_ports

log = logging.getLogger(__name__)

_RANGE = record(first=ADDRESS, mask=ADDRESS, is_ipv6="?")
_RULE = record(source=_RANGE, dest=_RANGE, classes="i8", anomaly="i4", first_port="i4", last_port="i4", names_port="?")


def as_rules(mutes: Sequence[Mute], classes: Sequence[str]) -> Array:
    anomaly = classes.index(ANOMALY) if ANOMALY in classes else 0
    rules = [
        (
            *map(_range, mute.networks),
            _bits(mute, classes),
            anomaly,
            mute.ports[0],
            mute.ports[-1],
            mute.port is not None,
        )
        for mute in mutes
    ]
    return np.array(rules, _RULE)


def _range(network: Network | None) -> tuple[tuple[int, int], tuple[int, int], bool]:
    """Records hold IPv4 as ::ffff:0:0/96, which a wider IPv6 range must not take in."""
    if not network:
        return (0, 0), (0, 0), False
    first, last = parse_address(str(network[0])), parse_address(str(network[-1]))
    return first, (~(first[0] ^ last[0]), ~(first[1] ^ last[1])), network.num_addresses > 1 << 32


def _bits(mute: Mute, classes: Sequence[str]) -> int:
    """An incident keeps its hosts from being called an anomaly, so its mute must too."""
    known = [name.lower() for name in classes]
    named = {name.lower() for name in mute.families} or set(known)
    for family in named.difference(known):
        _warn_once(mute, family)
    covered = {ANOMALY, *named} if named.intersection(known) else set()
    return sum(1 << number for number, name in enumerate(known) if name in covered)


@functools.lru_cache(MAX_MUTES)
def _warn_once(mute: Mute, family: str) -> None:
    """It is no error, as the same file may serve other models."""
    log.warning("the mute %s names %r, which is no family of this model", mute.id, family)


@kernel
def unflag(rules: Array, batch: Array, picked: Array, classes: Array) -> int:
    """Return how many slices were muted."""
    muted = 0
    for index in range(len(picked)):
        for number in range(len(rules) if classes[index] else 0):
            if _covers(rules[number], batch[picked[index]], classes[index]):
                classes[index] = 0
                muted += 1
                break
    return muted


@inlined
def _covers(rule: Record, flow: Record, kind: int) -> bool:
    sender, receiver, sender_port, receiver_port = flows.ends(flow)
    if not rule.classes >> kind & 1 or (rule.names_port and not has_ports(flow.proto)):
        return False
    # A flooded service's late replies are flows of their own, which the muted incident would have explained.
    may_be_reply = kind == rule.anomaly and rule.names_port
    return _fits(rule, sender, receiver, receiver_port) or (may_be_reply and _fits(rule, receiver, sender, sender_port))


@inlined
def _fits(rule: Record, source: Array, dest: Array, port: int) -> bool:
    return bool(rule.first_port <= port <= rule.last_port and _holds(rule.source, source) and _holds(rule.dest, dest))


@inlined
def _holds(span: Record, address: Array) -> bool:
    if span.is_ipv6 and is_ipv4(address):
        return False
    return bool(address[0] & span.mask[0] == span.first[0] and address[1] & span.mask[1] == span.first[1])
