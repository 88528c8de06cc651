import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowguard.meter.record import DONE, ORIGINATOR, RESPONDER
from tests.support.metering import merged, packet, records, script, slices, verdicts
from tests.support.running import flows_of

SESSION = "S sa A PA100 a pa300 A FA fa A"


def only(direction, packets):
    return packets[(packets["src_port"] == 80) == direction]


def reordered(packets, order):
    """Deliver the packets at these positions, a millisecond apart. A position may repeat or be left out."""
    delivered = packets[list(order)]
    delivered["time"] = packets["time"][0] + 1000 * np.arange(len(delivered))
    return delivered


# The states were worked out from Zeek's TCPSessionAdapter.cc and base/protocols/conn/main.zeek.
@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("S", "S0 unanswered"),
        ("S ra", "REJ refused"),
        ("S sa", "S1 abandoned"),
        ("S sa R", "RSTO abandoned"),
        ("S sa A", "S1 open"),
        ("S sa A PA10 pa10", "S1 open"),
        (SESSION, "SF done"),
        ("S sa A PA10 fa A FA a", "SF done"),
        ("S sa A PA10 FA a", "S2 done"),
        ("S sa A PA10 fa A", "S3 done"),
        ("S sa A PA10 R", "RSTO done"),
        ("S sa A PA10 r", "RSTR done"),
        ("S sa A PA10 R r", "RSTR done"),
        ("S sa A R r", "REJ done"),
        ("S sa A PA10 fa RA", "RSTO done"),
        ("S sa A PA10 FA pa10 R", "RSTO done"),
        ("S sa A PA10 FA pa10 R fa", "SF done"),
        ("S sa A PA10 FA fa R", "SF done"),
        ("S sa A PA10 FA fa r", "SF done"),
        ("S sa A PA10 R FA fa", "RSTO done"),
        ("S R", "RSTOS0 unanswered"),
        ("S F", "SH unanswered"),
        ("SF", "SH unanswered"),
        ("F", "SH unanswered"),
        ("FPU ra", "RSTR refused"),
        ("A r", "RSTRH refused"),
        ("A", "OTH unanswered"),
        ("R", "OTH unanswered"),
        ("r", "RSTRH unanswered"),
        ("sa", "OTH unanswered"),
        ("sa R", "RSTO refused"),
        ("sa r", "RSTRH unanswered"),
        ("sa fa", "SHR done"),
        ("sa A PA10 pa10", "S1 open"),
        ("S A PA10 pa10", "OTH open"),
        ("PA10 pa10 A", "OTH open"),
        ("PA10 pa10 FA fa A", "SF done"),
        ("PA10 pa10 R", "OTH done"),
        ("S s SA a", "S1 open"),
    ],
)
def test_states_and_outcomes(text, verdict):
    assert verdicts(records(script(text))) == [verdict]


@pytest.mark.parametrize("isn", [1000, 2**31 - 50, 2**32 - 50])
def test_totals_hold_where_sequence_numbers_wrap(isn):
    (flow,) = records(script("S sa A PA100 PA100 pa300 A FA fa A", isn=isn))
    side = flow["side"]
    assert side["packets"].tolist() == [7, 3]
    assert side["bytes"].tolist() == [7 * 40 + 200, 3 * 40 + 300]
    assert side["payload"].tolist() == [200, 300]
    assert side["retransmissions"].tolist() == [0, 0]
    assert side["base_seq"].astype(np.uint32).tolist() == [isn, 7 * isn % 2**32]


@pytest.mark.parametrize(
    ("order", "retransmissions"),
    [
        pytest.param([3, 4, 5, 6], 0, id="in order"),
        pytest.param([3, 4, 4, 5, 6], 1, id="one repeated"),
        pytest.param([3, 4, 5, 3, 4, 5, 6], 3, id="all repeated"),
        pytest.param([3, 5, 4, 6], 0, id="swapped"),
        pytest.param([5, 4, 3, 6], 0, id="reversed"),
        pytest.param([3, 5, 4, 4, 6], 1, id="late and then repeated"),
        pytest.param([3, 4, 6, 5], 0, id="overtaken by the FIN"),
        pytest.param([3, 5, 6], 0, id="missed by the tap"),
        pytest.param([3, 6], 0, id="missed at the end"),
        pytest.param([3, 4, 5, 6, 6], 0, id="FIN repeated"),
    ],
)
def test_payload_counts_once_however_it_arrives(order, retransmissions):
    (flow,) = records(reordered(script("S sa A PA100 PA100 PA100 FA"), [0, 1, 2, *order]))
    client = flow["side"][ORIGINATOR]
    assert (client["payload"], client["retransmissions"]) == (300, retransmissions)
    assert client["packets"] == 2 + len(order)


def test_a_keep_alive_is_neither_data_nor_a_retransmission():
    (flow,) = records(merged(script("S sa A PA100 a"), packet(45, "A", payload=1, seq=1100, ack=7001)))
    assert flow["side"][ORIGINATOR][["payload", "retransmissions"]].item() == (100, 0)


def test_a_wild_sequence_number_adds_only_its_own_bytes():
    (flow,) = records(merged(script("S sa A PA100"), packet(1, "PA", payload=10, seq=10**9)))
    assert flow["side"][ORIGINATOR]["payload"] == 110


def test_data_on_a_syn_counts():
    (flow,) = records(script("S50 sa A PA10"))
    assert flow["side"][ORIGINATOR]["payload"] == 60


@pytest.mark.parametrize("order", [[1, 0, 2], [0, 2, 1], [0, 0, 1, 1, 2], [1, 2, 0]])
def test_a_disordered_handshake_is_one_connection(order):
    (flow,) = found = records(reordered(script("S sa A PA10 pa10"), [*order, 3, 4]))
    assert verdicts(found) == ["S1 open"]
    assert (flow["dst_port"], flow["unsolicited"]) == (80, False)


@given(st.permutations(range(1, 10)))
def test_a_session_ends_well_in_any_order_after_its_syn(order):
    (flow,) = found = records(reordered(script(SESSION), [0, *order]))
    assert verdicts(found) == ["SF done"]
    assert flow["side"]["payload"][ORIGINATOR] == 100


def test_windows_are_scaled_only_if_both_sides_offer_it():
    packets = script("S sa A a")
    packets["window_scale"][0] = 3
    assert records(packets)["side"]["window"].tolist() == [[1000, 1000]]
    packets["window_scale"][1] = 2
    assert records(packets)["side"]["window"].tolist() == [[8000, 4000]]


@pytest.mark.parametrize(
    ("earlier", "isn", "verdict"),
    [
        (SESSION, 5000, "SF done"),
        (SESSION, 1000, "SF done"),
        ("S ra", 1000, "REJ refused"),
        ("S", 5000, "S0 unanswered"),
        ("S sa A PA10", 5000, "S1 open"),
        ("PA10 pa10", 5000, "OTH open"),
    ],
)
def test_reused_ports_make_a_new_flow(earlier, isn, verdict):
    found = records(merged(script(earlier), script(SESSION, at=0.5, isn=isn)))
    assert verdicts(found) == [verdict, "SF done"]
    assert found["flow_id"][0] != found["flow_id"][1]
    assert found["side"]["packets"][1].tolist() == [6, 4]


def test_ports_reused_the_other_way_round_swap_the_roles():
    back = script(SESSION, at=1, src="10.0.0.2", dst="10.0.0.1", src_port=80, dst_port=40000)
    assert records(merged(script(SESSION), back))["dst_port"].tolist() == [80, 40000]


def test_a_repeated_syn_is_the_same_attempt():
    (flow,) = records(merged(*(script("S", at=at) for at in (0, 1, 3, 7))))
    assert flow["side"]["packets"].tolist() == [4, 0]


@pytest.mark.parametrize("direction", [ORIGINATOR, RESPONDER])
def test_port_reuse_shows_on_a_one_sided_tap(direction):
    packets = merged(script(SESSION), script(SESSION, at=1, isn=9000))
    assert records(only(direction, packets))["outcome"].tolist() == [DONE, DONE]


@pytest.mark.parametrize(
    ("text", "server_port", "dst_port", "responder_first"),
    [
        ("PA10 pa10", 443, 443, False),
        ("pa10 PA10", 443, 443, True),
        ("pa10 PA10", 3306, 3306, True),
        ("sa A", 50000, 50000, True),
        ("pa10 PA10", 50000, 40000, False),  # nothing tells, so the first to send is the client
    ],
)
def test_a_mid_stream_start_finds_the_server(text, server_port, dst_port, responder_first):
    (flow,) = records(script(text, dst_port=server_port))
    assert (flow["dst_port"], flow["responder_first"], flow["unsolicited"]) == (dst_port, responder_first, False)


@pytest.mark.parametrize("direction", [ORIGINATOR, RESPONDER])
def test_a_one_sided_tap_shows_no_failures(direction):
    sessions = merged(*(script(SESSION, at=index / 20, src_port=40000 + index) for index in range(200)))
    found = slices(only(direction, sessions))
    assert found["final"].sum() == 200
    assert set(found["outcome"]) == {DONE}
    assert set(found["dst_port"]) == {80}
    assert not found["unsolicited"].any()


@pytest.mark.parametrize(("text", "unsolicited"), [("sa", True), ("sa R", True), ("ra", True), ("S sa", False)])
def test_answers_to_no_syn_are_unsolicited(text, unsolicited):
    assert set(slices(script(text))["unsolicited"]) == {unsolicited}


# From the conn.log baselines of Zeek's own tests: state, and then payload, packets and IP bytes for each side.
@pytest.mark.parametrize(
    ("name", "client_port", "expected"),
    [
        ("tcp_miss_end_data", 60648, ("SF done", [538, 2902], [5, 4], [750, 172])),
        ("tcp_missing-syn", 56730, ("SF done", [98, 9417], [11, 10], [670, 9945])),
        ("wikipedia", 50000, ("S1 open", [1148, 734], [6, 4], [1468, 950])),
    ],
)
def test_agrees_with_zeek_on_its_captures(shared, name, client_port, expected):
    found, _ = flows_of(shared / f"data/traffic/formats/zeek__{name}.pcap", meter__deduplicate=False)
    (flow,) = found = found[found["src_port"] == client_port]
    assert (*verdicts(found), *(flow["side"][field].tolist() for field in ("payload", "packets", "bytes"))) == expected
