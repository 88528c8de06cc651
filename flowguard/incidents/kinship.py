"""Tell when two groups are one attack: the model may call parts of it by different names."""

from flowguard.compiled import Record, inlined, subroutine
from flowguard.incidents import record as incidents
from flowguard.incidents.groups import Groups, group_key, has_parent
from flowguard.incidents.record import attacker_and_victim, busiest_peer, has_peer
from flowguard.meter import record as flows
from flowguard.packets.addresses import same_address
from flowguard.packets.record import SECOND
from flowguard.tables import keyed

_SAME_ATTACK_GAP = 3 * SECOND
_PAUSE = 60 * SECOND
_FEW_PORTS = 3


@subroutine
def same_attack(groups: Groups, slot: int, kind: int) -> int:
    """Find an incident that was going on while this group gathered, and that it is a part of."""
    group = groups.records[slot]
    peer = busiest_peer(group)
    attacker, victim = attacker_and_victim(group)
    for other_kind in range(1, len(groups.rules)):
        rule = groups.rules[other_kind]
        found = keyed.find(groups.table, group_key(groups, victim if rule.by_victim else attacker, other_kind))
        if found == keyed.NONE:
            continue
        if has_parent(groups, groups.records[found]):
            found = groups.records[found].parent
        other = groups.records[found]
        pause = group.first_flagged - other.last_flagged
        if not other.alert_slices or pause > _SAME_ATTACK_GAP + 3 * _usual_gap(other):
            continue
        if other.by_victim != group.by_victim and _has_many_ports(other) != _has_many_ports(group):
            continue  # a scan, and a flood of one service
        if other.by_victim:
            if same_address(other.anchor, victim) and (group.by_victim or _joins_flood(group, other)):
                return found
        elif same_address(other.anchor, attacker):
            is_one_source = not group.by_victim or 2 * peer.weight > group.slices
            if is_one_source and (has_peer(other, victim) or (rule.probes and groups.rules[kind].probes)):
                return found
    return keyed.NONE


@inlined
def still_fits(flow: Record, group: Record, parent: Record) -> bool:
    """Whether a flow still belongs to the incident that its group joined."""
    sender, receiver, _, _ = flows.ends(flow)
    has_paused = flow.reported - group.last_flagged > _PAUSE + 10 * _usual_gap(parent)
    return not has_paused and same_address(parent.anchor, receiver if parent.by_victim else sender)


@subroutine
def is_explained(groups: Groups, flow: Record, kind: int) -> bool:
    """Whether either host anchors an incident of another family."""
    for other_kind in range(1, len(groups.rules)):
        for host in (flow.src, flow.dst):
            slot = keyed.find(groups.table, group_key(groups, host, other_kind))
            if slot != keyed.NONE and other_kind != kind and groups.records[slot].alert_slices:
                return True
    return False


@inlined
def _usual_gap(incident: Record) -> int:
    return int((incident.last_flagged - incident.first_flagged) // incident.slices)


@inlined
def _has_many_ports(incident: Record) -> bool:
    return incidents.distinct(incident, incidents.PORTS) > _FEW_PORTS


@inlined
def _joins_flood(group: Record, flood: Record) -> bool:
    """Whether a source is a flood's main sender, or one of many at its port. A scan hidden in it is neither."""
    main = busiest_peer(flood)
    if same_address(main.address, group.anchor) and 2 * main.weight > flood.slices:
        return True
    has_one_target = incidents.distinct(group, incidents.PORTS) == incidents.distinct(group, incidents.PEERS) == 1
    return has_one_target and bool(busiest_peer(group).receiver_port == main.receiver_port)
