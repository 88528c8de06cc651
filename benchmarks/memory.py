"""Peak memory under a spoofed flood that hides a scan, and memory over a simulated day. It only writes files."""

import argparse
import itertools
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.crafted import syns, write
from benchmarks.process import run
from flowguard.config import IncidentsConfig
from flowguard.packets.record import SECOND

LIMIT_MB, MOST_GROWTH_MB = 1000, 10
FLOOD_RATE, DAY_RATE = 200_000, 50
VICTIM, SCANNER, FIRST_FORGED = 0x0A000005, 0x0A000042, 0x0B000000
NEIGHBOUR, SECOND_SCANNER = 0x0A000006, 0x0A000043


def flood(flows: int) -> Iterator[bytes]:
    """Each SYN has a source of its own. Two scans of ten ports a second hide among them."""
    scanned = iter(np.random.default_rng(0).permutation(np.arange(1, 10_000)).reshape(-1, 1))
    for first in range(0, flows, FLOOD_RATE // 10):
        numbers = np.arange(first, min(flows, first + FLOOD_RATE // 10))
        times = numbers * SECOND // FLOOD_RATE
        yield syns(times[:1].repeat(2), [SCANNER, SECOND_SCANNER], [VICTIM, NEIGHBOUR], next(scanned, 1))
        yield syns(times, FIRST_FORGED + numbers, VICTIM, 80)


def crowd() -> bytes:
    """Before the flood, enough scanners to fill the table of incidents, and each one's sample of flows."""
    scanners, ports = np.divmod(np.arange(IncidentsConfig().max_open * 50), 50)
    times = np.arange(-len(ports), 0) * SECOND // 5000
    return syns(times, 0x0A100000 + scanners, 0x0A200000 + scanners, 1 + ports)


def day() -> Iterator[bytes]:
    """One scanner that never probes the same host and port twice, an hour at a time."""
    for hour in range(24):
        numbers = np.arange(3600 * DAY_RATE) + hour * 3600 * DAY_RATE
        yield syns(numbers * SECOND // DAY_RATE, SCANNER, 0x0A010000 + numbers // 1000, 1 + numbers % 1000)


def measure(capture: Path) -> tuple[float, list[tuple[str, str]]]:
    """Return a run's peak memory in MB, and the family and source of each incident."""
    cost, printed = run("run", capture)
    alerts = [(alert["alert"]["metadata"], alert["src_ip"]) for alert in map(json.loads, printed.splitlines())]
    incidents = {notes["incident_id"][0]: (notes["family"][0], source) for notes, source in alerts}
    return cost.megabytes, list(incidents.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flows", type=int, default=20_000_000, help="in the flood; each takes 56 bytes of disk")
    flows = parser.parse_args().flows
    with tempfile.TemporaryDirectory(prefix="flowguard-memory-") as folder:
        capture = Path(folder) / "capture.pcap"
        measure(write(capture, flood(1000)))  # compiling takes memory of its own
        peak, incidents = measure(write(capture, flood(flows)))
        print(f"flood of {flows:,} flows: peak {peak:,.0f} MB; incidents {incidents}", flush=True)
        crowded, found = measure(write(capture, itertools.chain([crowd()], flood(flows))))
        print(f"the same with a full table: peak {crowded:,.0f} MB; {len(found):,} incidents", flush=True)
        peaks = []
        for hours in (6, 12, 24):
            peaks.append(measure(write(capture, (hour for hour, _ in zip(day(), range(hours), strict=False))))[0])
            print(f"scanner at {DAY_RATE} flows a second for {hours} h: peak {peaks[-1]:,.0f} MB", flush=True)
    verdicts = {
        f"under {LIMIT_MB:,} MB": peak < LIMIT_MB,
        "the flood is one incident": [family for family, source in incidents if not source.startswith("10.")]
        == ["flood"],
        "the scan of the flood's victim is found": ("scan", "10.0.0.66") in incidents,
        "the scan of its neighbour is found": ("scan", "10.0.0.67") in incidents,
        "flat over a day": peaks[-1] - peaks[0] < MOST_GROWTH_MB,
    }
    for claim, holds in verdicts.items():
        print(f"{'ok' if holds else 'FAILED':6}  {claim}")
    sys.exit(not all(verdicts.values()))


if __name__ == "__main__":
    main()
