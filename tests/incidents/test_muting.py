import ipaddress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowguard.incidents.muting import as_rules, unflag
from flowguard.mutes.rule import Mute
from tests.support.records import batch_of, slice_at

CLASSES = ["benign", "scan", "DoS", "anomaly"]


def is_muted(mute, family="scan", **flow):
    classes = np.array([CLASSES.index(family)])
    count = unflag(as_rules([mute], CLASSES), batch_of([slice_at(0, **flow)]), np.arange(1), classes)
    assert count == (classes[0] == 0)
    return bool(count)


@given(st.ip_addresses(), st.integers(1, 128), st.integers(0, 127))
def test_a_range_holds_what_the_standard_library_says(address, prefix, flipped):
    network = ipaddress.ip_network((address, min(prefix, address.max_prefixlen)), strict=False)
    other = type(address)(int(address) ^ 1 << flipped % address.max_prefixlen)
    is_ipv4_in_an_ipv6_range = other.version == 6 and other.ipv4_mapped is not None and prefix < 96
    expected = other in network and not is_ipv4_in_an_ipv6_range
    assert is_muted(Mute(source=str(network)), src=str(other)) == expected
    assert is_muted(Mute(dest=str(network)), dst=str(other)) == expected


@pytest.mark.parametrize(
    ("network", "expected"),
    [("::/0", [False, True]), ("::/64", [False, True]), ("0.0.0.0/0", [True, False]), ("::ffff:0:0/96", [True, False])],
)
def test_a_range_holds_one_version_of_ip(network, expected):
    assert [is_muted(Mute(source=network), src=host) for host in ("10.0.0.1", "::5")] == expected
    assert [is_muted(Mute(dest=network), dst=host) for host in ("10.0.0.1", "::5")] == expected


@pytest.mark.parametrize(("port", "expected"), [(79, False), (80, True), (90, True), (91, False)])
def test_a_range_of_ports_includes_its_ends(port, expected):
    assert is_muted(Mute(port="80-90"), port=port) == expected


def test_icmp_has_no_port():
    assert not is_muted(Mute(port=0), proto=1, port=0)


def test_a_family_covers_itself_and_anomalies():
    assert [is_muted(Mute(families=("dos",)), family) for family in CLASSES[1:]] == [False, True, True]


def test_a_muted_services_stray_replies_are_no_anomaly_but_its_hosts_other_traffic_is():
    mute = Mute(source="10.0.0.1", dest="10.0.0.2", port=80, families=("scan",))
    back = {"src": "10.0.0.2", "dst": "10.0.0.1", "port": 3029, "src_port": 80}
    assert is_muted(mute, "anomaly", **back)
    assert not is_muted(mute, "scan", **back)
    assert not any(is_muted(mute, "anomaly", **back | other) for other in ({"src_port": 81}, {"dst": "10.0.0.3"}))
    assert not is_muted(Mute(dest="10.0.0.2"), "anomaly", **back)


def test_all_that_a_mute_names_must_fit():
    mute = Mute(source="10.0.0.1", dest="10.0.0.2", port=22)
    assert is_muted(mute, port=22)
    assert not any(is_muted(mute, **flow) for flow in ({}, {"port": 22, "src": "10.0.0.3"}, {"port": 22, "dst": "::2"}))


def test_a_misspelt_family_covers_nothing_and_is_named_once(caplog):
    assert not any(is_muted(Mute(families=("scna",)), family) for family in CLASSES[1:])
    assert caplog.text.count("names 'scna', which is no family of this model") == 1
