import threading

import numpy as np
import pytest

from flowguard.config import CaptureConfig, Config
from flowguard.counters import Counters
from flowguard.meter.table import Meter
from flowguard.packets.record import PACKET, SECOND
from flowguard.sources.interface import LiveCapture, Merger


def at(*times):
    packets = np.zeros(len(times), PACKET)
    packets["time"] = times
    return packets


def test_packets_wait_until_every_interface_has_reached_their_time():
    merger = Merger(Counters())
    assert merger.release([at(1, 4, 6), at(2, 3)], 3, 10)["time"].tolist() == [1, 2, 3]
    assert merger.release([at(), at(5, 7)], 6, 10)["time"].tolist() == [4, 5, 6]


def test_neither_a_stuck_interface_nor_a_clock_set_back_holds_packets_for_ever():
    merger = Merger(counters := Counters(), most_held=2)
    assert merger.release([at(5, 6, 7)], 1, 10)["time"].tolist() == [5, 6, 7]
    assert counters.totals()["packets_merged_early"] == 3
    assert merger.release([at(99 * SECOND)], 2, 10)["time"].tolist() == [99 * SECOND]


def test_the_meter_runs_once_before_an_interface_is_opened(monkeypatch):
    """Or else a first run would lose frames while it compiles."""
    config, fed = Config(capture=CaptureConfig(["lo"])), []
    meter = Meter("sensor", config.meter, Counters())
    monkeypatch.setattr(meter, "feed", lambda packets: fed.append(len(packets)) or ())
    monkeypatch.setattr("flowguard.sources.interface.require_right_to_capture", lambda: None)
    monkeypatch.setattr("flowguard.sources.interface.Tap", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        next(LiveCapture(config, Counters(), threading.Event()).flows(meter))
    assert fed == [0]
