"""Drops and CPU per packet of live capture, beside Suricata's. It needs root, and sends only inside the lab."""

import argparse
import json
import os
import re
import shlex
import statistics
import sys
import time
from pathlib import Path
from typing import NamedTuple

from flowguard.compiled import cache_root
from lab.live import Host, Lab, Process, servers
from lab.live.capture import capture
from lab.live.requirements import why_unavailable

RING_MB, BLOCK_BYTES, SURICATA_FRAME_BYTES = 64, 1 << 19, 1600
SETTLE_SECONDS = 3  # lets the last flows be scored
SURICATA = f"""%YAML 1.1
---
af-packet:
  - {{interface: eth0, threads: 1, cluster-id: 99, cluster-type: cluster_flow, use-mmap: yes, tpacket-v3: yes,
     ring-size: {(RING_MB << 20) // SURICATA_FRAME_BYTES}, block-size: {BLOCK_BYTES}, block-timeout: 100,
     checksum-checks: no}}
stream: {{checksum-validation: no}}
outputs: []
"""


class Result(NamedTuple):
    rate: float
    sent: int
    lost: int
    nanoseconds: float  # of the process's CPU time, for each packet sent


def record(lab: Lab, client: Host, server: Host) -> Path:
    """Web sessions, short and long, with whole frames."""
    servers.web(server)
    with capture(server, path := lab.folder / "web.pcap", snap_bytes=1514):
        pages = f"http://{server.address()}/{{,api,api}}"
        client.run(f"curl -s -H 'Connection: close' 'http://{server.address()}/api?[1-500]' >/dev/null", 300)
        client.run(f"for _ in $(seq 100); do curl -s '{pages}?[1-20]' >/dev/null; done", 300)
    return path


def cpu_seconds(host: Host, pid: str) -> float:
    fields = host.run(f"cat /proc/{pid}/stat").rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def start(tool: str, tap: Host) -> tuple[Process, str]:
    """Return the running tool and its id in the lab."""
    if tool == "flowguard":
        settings = shlex.join([f"PYTHONPATH={Path(__file__).parents[1]}", f"NUMBA_CACHE_DIR={cache_root()}"])
        config = tap.lab.write(json.dumps({"capture": {"ring_megabytes": RING_MB}}))
        arguments = f"run -i eth0 -c {config} --alerts alerts.json --summary summary.json"
        line, sign = f"env {settings} {sys.executable} -m flowguard {arguments}", "listening on"
    else:
        line = f"suricata -v -c {tap.lab.write(SURICATA)} -l . --af-packet --runmode workers --disable-detection"
        sign = "Engine started"
    process = tap.spawn(f"echo $$; exec {line}")
    process.wait_until(lambda: sign in process.output, 600)
    time.sleep(SETTLE_SECONDS)
    return process, process.output.split()[0]


def measure(tool: str, sender: Host, tap: Host, recording: Path, rate: int, seconds: int) -> Result:
    process, pid = start(tool, tap)
    before = cpu_seconds(tap, pid)
    replay = f"tcpreplay -i eth0 -K --loop 0 --pps {rate} --pps-multi 32 --limit {rate * seconds} {recording}"
    said = sender.run(replay, 10 * seconds + 60)
    time.sleep(SETTLE_SECONDS)
    used = cpu_seconds(tap, pid) - before
    if process.stop(30):
        raise process.failure("failed")
    sent, achieved = (float(re.findall(form, said)[-1]) for form in (r"Successful packets:\s+(\d+)", r"([\d.]+) pps"))
    if tool == "flowguard":
        read = json.loads((tap.lab.folder / "summary.json").read_text())["packets"]
    else:
        seen, dropped = map(int, re.findall(r"packets: (\d+), drops: (\d+)", process.output)[-1])
        read = seen - dropped
    return Result(achieved, int(sent), max(0, int(sent) - read), 1e9 * used / sent)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--rate", type=int, default=260_000, help="packets a second")
    options = parser.parse_args()
    if reason := why_unavailable("tcpreplay", "suricata", "nginx", "curl", "tcpdump", "openssl"):
        sys.exit(reason)
    results: dict[str, list[Result]] = {"flowguard": [], "suricata": []}
    with Lab(lifetime_s=900 + 20 * options.runs * (options.seconds + 10)) as lab:
        client, server, sender, tap = (lab.add_host() for _ in range(4))
        recording = record(lab, client, server)
        # The replay takes a cable of its own, as from a mirror port, so that no host answers it.
        for host in (sender, tap):
            host.run("ip link del eth0")
        sender.run(f"ip link add eth0 type veth peer name eth0 netns {tap.name}")
        for host in (sender, tap):
            host.run("ip link set eth0 addrgenmode none; ip link set eth0 up")
        for _ in range(options.runs):
            for tool, runs in results.items():
                runs.append(result := measure(tool, sender, tap, recording, options.rate, options.seconds))
                print(
                    f"{tool:9}  {result.sent:,} packets at {result.rate:,.0f} a second, "
                    f"{result.lost:,} lost, {result.nanoseconds:.0f} ns each",
                    flush=True,
                )
    ours, theirs = (statistics.median(run.nanoseconds for run in runs) for runs in results.values())
    verdicts = {
        "the replay reached 250,000 packets a second": all(run.rate >= 250_000 for run in results["flowguard"]),
        "flowguard lost nothing": not any(run.lost for run in results["flowguard"]),
        f"median CPU a packet: flowguard {ours:.0f} ns, Suricata {theirs:.0f} ns": ours < theirs,
    }
    for claim, holds in verdicts.items():
        print(f"{'ok' if holds else 'FAILED':6}  {claim}")
    sys.exit(not all(verdicts.values()))


if __name__ == "__main__":
    main()
