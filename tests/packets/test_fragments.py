import itertools

import pytest
from scapy.layers.inet import IP, TCP, UDP, fragment
from scapy.layers.inet6 import IPv6ExtHdrDestOpt, IPv6ExtHdrFragment, fragment6

from flowguard.packets.addresses import format_address
from flowguard.packets.record import SYN
from tests.support.craft import CLIENT, SERVER, ip
from tests.support.frames import TUNNEL_ENDS, TUNNELS, framed
from tests.support.metering import verdicts

V6 = ip("2001:db8::1", "2001:db8::2") / IPv6ExtHdrFragment(id=7)


def datagram(port=9000):
    return UDP(sport=40000, dport=port) / bytes(112)


def pieces(identifier=7, port=9000):
    """Three fragments of 60 bytes each."""
    return fragment(ip(id=identifier) / datagram(port), 40)


def spaced(packets, gap=0.01):
    return [(index * gap, framed(packet)) for index, packet in enumerate(packets)]


def counts(flows):
    """Each flow's port, packets and bytes."""
    return sorted((flow["dst_port"], flow["side"]["packets"].sum(), flow["side"]["bytes"].sum()) for flow in flows)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
@pytest.mark.parametrize(
    "parts",
    [pieces(), fragment6(V6 / datagram(), 88), fragment6(V6 / IPv6ExtHdrDestOpt() / datagram(), 96)],
    ids=["ipv4", "ipv6", "ipv6 with options in the first"],
)
def test_fragments_count_toward_their_flow_in_any_order(meter, parts, order):
    assert len(parts) == 3
    flows, totals = meter(spaced(parts[index] for index in order), input__batch_size=1)
    assert counts(flows) == [(9000, 3, sum(len(bytes(part)) for part in parts))]
    assert (flows[0]["side"]["payload"][0], flows[0]["fragments"], totals["fragments_without_ports"]) == (112, 3, 0)


def test_interleaved_datagrams_keep_to_their_own_flows(meter):
    one, other = pieces(1, 9001), pieces(2, 9002)
    flows, _ = meter(spaced([other[2], one[0], other[0], one[2], other[1], one[1]]))
    assert counts(flows) == [(9001, 3, 180), (9002, 3, 180)]


def test_a_reused_identifier_starts_a_new_wait(meter):
    flows, _ = meter(spaced([*pieces(7, 9001), *pieces(7, 9002)], gap=0.6))
    assert counts(flows) == [(9001, 3, 180), (9002, 3, 180)]


def test_orphans_make_a_flow_without_ports(meter):
    flows, totals = meter(spaced(pieces()[1:]))
    assert counts(flows) == [(0, 2, 120)] and totals["fragments_without_ports"] == 2


def test_a_first_fragment_that_comes_too_late_does_not_claim_the_others(meter):
    flows, totals = meter(spaced([pieces()[1], pieces()[0]], gap=3))
    assert counts(flows) == [(0, 1, 60), (9000, 1, 60)] and totals["fragments_without_ports"] == 1


def test_a_full_table_loses_no_packet(meter):
    flows, totals = meter(spaced([pieces(n)[1] for n in range(100)], 0.001), meter__max_fragmented_datagrams=16)
    assert counts(flows) == [(0, 100, 6000)] and totals["fragments_without_ports"] == 100


@pytest.mark.parametrize(("gap", "expected"), [(0.00005, (9000, 3, 180)), (0.01, (9000, 6, 360))])
def test_a_mirrors_copies_of_fragments_go_and_repeated_ones_count(meter, gap, expected):
    flows, _ = meter(spaced([pieces()[index] for index in (2, 2, 1, 0, 1, 0)], gap))
    assert counts(flows) == [expected]


@pytest.mark.parametrize("src", [CLIENT, TUNNEL_ENDS[0]], ids=["routed", "from the tunnel's own end"])
@pytest.mark.parametrize("step", [1, -1], ids=["in order", "reversed"])
def test_a_fragmented_tunnel_packet_gives_the_inner_length_once(meter, src, step):
    parts = fragment(IP(TUNNELS["vxlan"](bytes(ip(src) / datagram()))), 64)
    flows, _ = meter(spaced(parts[::step]))
    assert counts(flows) == [(9000, 3, 140)]
    assert (format_address(flows[0]["src"]), format_address(flows[0]["dst"])) == (src, SERVER)


def test_fragments_inside_a_tunnel_count_as_outside_one(meter):
    flows, _ = meter(spaced(TUNNELS["gre"](bytes(part)) for part in pieces()[::-1]))
    assert counts(flows) == [(9000, 3, 180)]


def test_vlans_in_the_key_keep_equal_datagrams_apart(meter):
    frames = [framed(part, tag) for part in pieces() for tag in (10, 20)]
    flows, _ = meter([(index / 100, frame) for index, frame in enumerate(frames)], meter__vlan_in_key=True)
    assert counts(flows) == [(9000, 3, 180)] * 2


def probe(size, flags="S"):
    """What nmap sends with -f (8 bytes a fragment) and -ff (16)."""
    return fragment(ip(id=7) / TCP(sport=40000, dport=443, flags=flags, seq=99, options=[("MSS", 1460)]), size)


@pytest.mark.parametrize(
    ("size", "order"), [*((8, order) for order in itertools.permutations(range(3))), (16, (0, 1)), (16, (1, 0))]
)
@pytest.mark.parametrize(("answer", "verdict"), [("RA", "REJ refused"), ("SA", "S1 abandoned")])
def test_a_fragmented_tcp_header_is_read_as_a_whole_one(meter, size, order, answer, verdict):
    reply = ip(SERVER, CLIENT) / TCP(sport=443, dport=40000, flags=answer, ack=100)
    flows, totals = meter(spaced([*(probe(size)[index] for index in order), reply]), input__batch_size=1)
    assert verdicts(flows) == [verdict] and totals["fragments_without_ports"] == 0
    sent = flows[0]["side"][0][["flags", "base_seq", "packets", "bytes", "data_packets", "payload"]].item()
    assert sent == (SYN, 99, len(order), 20 * len(order) + 24, 0, 0)


@pytest.mark.parametrize(("kept", "port", "portless"), [((0,), 443, 0), ((0, 2), 443, 0), ((1, 2), 0, 2)])
def test_a_tcp_header_that_never_comes_whole_loses_no_packet(meter, kept, port, portless):
    flows, totals = meter(spaced(probe(8)[index] for index in kept))
    assert counts(flows) == [(port, len(kept), 28 * len(kept))] and totals["fragments_without_ports"] == portless


def test_fragmented_probes_that_share_an_identifier_keep_their_own_flags(meter):
    flows, _ = meter(spaced([*probe(8), *probe(8, "R")]))
    assert verdicts(flows) == ["RSTOS0 unanswered"]
