"""What a scenario is given, and what it hands back."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from random import Random

from lab.live import firewall, servers
from lab.live.network import Host, IpVersion, Lab
from lab.live.process import Process

CURL = "curl --silent --show-error --insecure --globoff --max-time 60"


@dataclass
class Stage:
    """One run's lab, and the choices that its seed makes."""

    lab: Lab
    rng: Random
    version: IpVersion
    seconds: int

    def host(self, addresses: int = 1) -> Host:
        link_mbit = self.rng.choice([5, 10, 20, 50, 100])
        return self.lab.add_host(addresses, link_mbit=link_mbit, offload=self.rng.random() < 0.15)

    def ip(self, host: Host) -> str:
        return host.address(self.version)

    def ips(self, host: Host) -> list[str]:
        return host.addresses(self.version)

    @property
    def ipv6_flag(self) -> str:
        return "-6" if self.version == 6 else ""

    def spread(self, low: float, high: float) -> int:
        """A number that is as likely in any order of magnitude as in another."""
        return round(math.exp(self.rng.uniform(math.log(low), math.log(high))))

    def website(self, host: Host, *, tls: bool | None = None, connections: int = 1024) -> str:
        """Start a web server on a likely port, and return its URL."""
        tls = self.rng.random() < 0.4 if tls is None else tls
        port = self.rng.choice([443, 443, 8443] if tls else [80, 80, 8080, 8000])
        servers.web(host, port, tls=tls, connections=connections)
        return f"{'https' if tls else 'http'}://{endpoint(self.ip(host), port)}"

    def every(self, period_s: float, command: str | Callable[[], str], jitter: float = 0) -> str:
        """A script that repeats a command, with pauses, for as long as the run lasts."""
        return "\n".join(
            f"{command() if callable(command) else command}\n"
            f"sleep {period_s * (1 + self.rng.uniform(-jitter, jitter)):.3f}"
            for _ in range(math.ceil(self.seconds / period_s))
        )

    def attack(self, attacker: Host, victim: Host | None, script: str, notes: str) -> Plan:
        target = self.ip(victim) if victim else "*"
        return Plan([(attacker, script)], notes, self.ips(attacker), target)

    def crowd(self, low: int, high: int) -> Host:
        """A host that sends each flow from another of its addresses."""
        host = self.host(self.spread(low, high))
        firewall.scatter_sources(host)
        return host

    def lines(self, items: Iterable[str]) -> str:
        """The path of a new file that lists the items."""
        return str(self.lab.write("".join(f"{item}\n" for item in items)))


@dataclass
class Plan:
    """Scripts to run side by side, and the label of the traffic that they make."""

    scripts: Sequence[tuple[Host, str]]
    notes: str
    attackers: Sequence[str] = ("*",)
    victim: str = "*"
    seen_from: Host | None = None

    def perform(self, seconds: float, capture: Process) -> None:
        """Run until the scripts end, the time is up or the capture is full. No script may fail."""
        deadline = time.monotonic() + seconds
        processes = [host.spawn(script) for host, script in self.scripts]
        for process in processes:
            while process.wait(0) is None and time.monotonic() < deadline and capture.wait(0) is None:
                time.sleep(0.25)
            if process.wait(0):
                raise process.failure("failed")
        for process in processes:
            process.stop()


@dataclass(frozen=True)
class Scenario:
    """A function that prepares a stage, with the variants to record of it, a capture each."""

    family: str
    prepare: Callable[[Stage, str], Plan]
    variants: Sequence[str]
    seconds: int


def scenario(
    family: str, variants: Sequence[str], *, seconds: int
) -> Callable[[Callable[[Stage, str], Plan]], Scenario]:
    return lambda prepare: Scenario(family, prepare, variants, seconds)


def endpoint(address: str, port: int) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"
