import pytest
from scapy.layers.inet import TCP

from flowguard.counters import Counters
from flowguard.fit.tap import TapCheck
from flowguard.meter.record import FlowBatch
from flowguard.packets.record import SECOND
from tests.support.craft import ethernet, in_order, ip, write_pcap
from tests.support.records import batch_of, slice_at
from tests.support.running import flowguard
from tests.support.traffic import browsing


@pytest.fixture(params=[["run"], ["flows", "-o", "-"]], ids=["run", "flows"])
def warnings_for(request, tmp_path):
    def warnings(packets):
        lines = flowguard(*request.param, write_pcap(tmp_path / "capture", packets)).stderr.splitlines()
        return [line for line in lines if "warning" in line]

    return warnings


@pytest.mark.parametrize("side", ["10.0.1.", "192.0.2."])
def test_a_one_sided_tap_is_told_once(warnings_for, side):
    (line,) = warnings_for([pair for pair in browsing(100) if pair[1]["IP"].src.startswith(side)])
    assert "one-sided" in line


def test_a_duplicating_tap_is_told_once(warnings_for):
    clean = browsing(100)
    assert warnings_for(clean) == []
    (line,) = warnings_for(in_order(clean, [(at + 0.00005, frame) for at, frame in clean]))
    assert "duplicates packets" in line


def test_a_flood_of_bare_acks_is_no_bad_tap(warnings_for):
    acks = [
        (n / 100, ethernet() / ip(f"198.18.0.{n}", "10.0.0.5") / TCP(sport=2000 + n, flags="A")) for n in range(200)
    ]
    assert warnings_for(acks) == []


def test_a_flood_that_acknowledges_ever_more_is_no_bad_tap(warnings_for):
    acks = [
        (n / 100, ethernet() / ip(f"198.18.0.{n // 2}", "10.0.0.5") / TCP(sport=2000, flags="A", ack=n))
        for n in range(200)
    ]
    assert [line for line in warnings_for(acks) if "one-sided" in line] == []


def test_a_tap_that_breaks_late_is_a_problem_until_it_has_long_been_sound():
    counters = Counters()
    check = TapCheck(counters)

    def problems_after(minutes, packets):
        flows = batch_of([slice_at(0, packets=packets)] * 50)
        flows["side"]["flags"] = 0x12
        for minute in minutes:
            check.observe(FlowBatch("east", flows, minute * 60 * SECOND), flows["flow_id"].copy())
        return list(counters.problems())

    assert problems_after(range(500), (3, 3)) == []
    assert problems_after([500], (3, 0)) == ["tap of east"]
    assert problems_after(range(501, 550), (3, 3)) == ["tap of east"]
    assert problems_after(range(550, 570), (3, 3)) == []
