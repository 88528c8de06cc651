"""Scans (many ports of a few hosts) and sweeps (a few ports of many hosts)."""

import itertools
import math
from collections.abc import Callable

from lab.synthetic.dice import Dice
from lab.synthetic.hosts import LINUX, MSS_OPTION, Host
from lab.synthetic.protocols import payloads
from lab.synthetic.protocols.datagrams import Udp, icmp_error, ping
from lab.synthetic.protocols.http import Web
from lab.synthetic.protocols.logins import PROTOCOLS, Service
from lab.synthetic.protocols.tcp import ACK, FIN, PSH, SYN, URG, Connection
from lab.synthetic.scene import Scene

TCP_PORTS = [80, 23, 443, 22, 445, 3389, 21, 8080, 25, 110, 139, 143, 53, 135, 3306, 1433, 5900, 2323, 1723]
TCP_PORTS += [111, 995, 993, 5432, 6379, 8443, 5555, 7547, 8000, 8888, 81, 502, 9200, 27017, 37215, 52869]
UDP_PORTS = [161, 53, 137, 123, 1900, 5060, 5353, 389, 1434, 500, 69, 111, 19, 11211, 623, 520]

Target = tuple[Host, int]

_LOGIN_PORTS = {protocol.port: name for name, protocol in PROTOCOLS.items()}


class Prober:
    """One run of a scanner: `syn` and `stray` use raw sockets, `connect` and `version` the system's stack."""

    def __init__(self, scene: Scene, method: str, host: Host | None = None) -> None:
        dice = self.dice = scene.dice
        self.scene, self.method = scene, method
        self.host = host or scene.network.anywhere()
        self.retries = dice.pick(0, 0, 1, 1, 2)
        self._timeout_s = dice.spread(0.1, 2)
        self._raw = method in ("syn", "stray", "udp")
        self._port = dice.pick(53, *dice.sample(range(1025, 65000), 9)) if self._raw and dice.chance(0.65) else 0
        self._options = dice.pick(MSS_OPTION, MSS_OPTION, b"", LINUX.syn_options) if self._raw else None
        self._flags = dice.pick(ACK, ACK, FIN, 0, FIN | PSH | URG, FIN | ACK, SYN | FIN)
        self._padding = dice.noise(dice.pick(0, 0, dice.count(1, 300)))
        self._closes = dice.pick("reset", "client")
        self._retries_anew = dice.chance(0.7)
        self._next_error: dict[Host, float] = {}
        self._error_gap_s = dice.pick(0, 0.001, 1, 1)
        scene.note(method=method, retries=self.retries, fixed_port=bool(self._port))

    def probe(self, host: Host, port: int, state: str, attempt: int = 0) -> None:
        source_port = self._port and self._port + attempt * self._retries_anew
        if state not in ("open", "filtered") and (self.method == "udp" or state != "closed"):
            state = state if self._may_send_error(host) else "filtered"
        if self.method == "udp":
            self._probe_udp(Udp(self.scene, self.host, host, port, source_port), state)
        else:
            self._probe_tcp(Connection(self.scene, self.host, host, port, source_port), state)
        if state == "filtered" and attempt < self.retries and (self._raw or self._retries_anew):
            self.scene.each([attempt + 1], [0], lambda retry: self.probe(host, port, state, retry), self._timeout_s)

    def _may_send_error(self, host: Host) -> bool:
        """Kernels allow ICMP errors a burst of six, and then a steady rate."""
        due = max(self._next_error.get(host, -math.inf), self.scene.now - 6 * self._error_gap_s)
        self._next_error[host] = due + self._error_gap_s * (due <= self.scene.now)
        return due <= self.scene.now

    def _probe_udp(self, socket: Udp, state: str) -> None:
        request, response = payloads.service_probe(self.dice, socket.port)
        socket.exchange(request or self._padding, response if state == "open" else None)
        if state not in ("open", "filtered"):
            socket.refuse("port_unreachable" if state == "closed" else state)

    def _probe_tcp(self, connection: Connection, state: str) -> None:
        if self.method == "stray":
            connection.stray(self._flags, state == "closed" or (state == "open" and self._flags & ACK > 0))
        elif state == "open" and not self._raw:
            connection.open().close(self._closes)
        else:
            connection.knock(state, 0 if self._raw or self._retries_anew else self.retries, self._options)

    def identify(self, host: Host, port: int) -> None:
        """Reads a banner, or tries one greeting after another until a service gives itself away."""
        scene, dice, at = self.scene, self.dice, 0.0
        if port in _LOGIN_PORTS:
            Service(scene, self.host, host, _LOGIN_PORTS[port]).connect().close(self._closes)
            return
        for _ in range(dice.count(1, 28) if self.method == "version" else 0):
            connection = Connection(scene, self.host, host, port, at=at).open()
            greeting = dice.pick(
                b"\r\n\r\n", b"HELP\r\n", b"OPTIONS / HTTP/1.0\r\n\r\n", dice.noise(dice.count(4, 200))
            )
            connection.send(greeting, dice.pick(0, 0, 0, 6))
            if dice.chance(0.4):
                connection.reply(b"HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n")
            at = connection.close(*dice.pick(("server", 0), ("server_reset", 0), ("client", 5)))
        Web(scene, self.host, host, port, browser=False).once(
            "/", dice.pick(200, 302, 404), dice.count(100, 9000), at=at
        )


def _pace[Item](scene: Scene, targets: list[Item], action: Callable[[Item], object]) -> None:
    dice = scene.dice
    # However slow, a run ends within a few hours.
    slowest = max(1 / 60, len(targets) / 12_000)
    rate = dice.spread(*dice.weighted({(slowest, 3): 2.5, (3, 2000): 5.5, (2000, 50_000): 2}))
    scene.note(probes=len(targets), per_s=rate)
    scene.need(math.inf)
    scene.each(targets, dice.pacing(1 / rate), action)


def _ports(dice: Dice, common: list[int], count: int) -> list[int]:
    if dice.chance(0.4):
        first = dice.pick(1, 1, dice.count(1, 50_000))
        ports = list(range(first, first + count))
    else:
        others = dice.sample(range(1, dice.pick(12_000, 65_536)), count)
        ports = list(dict.fromkeys(common[: count * 3 // 4] + others))[:count]
    return dice.sample(ports, count) if dice.chance(0.7) else sorted(ports)


def _scan(scene: Scene, method: str) -> None:
    dice, prober = scene.dice, Prober(scene, method)
    victims = [scene.network.local() for _ in range(dice.pick(1, 1, 1, dice.randint(2, 5)))]
    common = UDP_PORTS if method == "udp" else TCP_PORTS
    count = dice.pick(dice.count(20, 200), dice.count(100, 2000), 1000, dice.count(20, 10_000))
    count = dice.count(20, 1000) if method == "version" else count
    ports = _ports(dice, common, max(20, count // len(victims)))
    listening = set(dice.sample([port for port in ports if port in common] + ports[:12], dice.count(1, 12)))
    listening = listening if method == "version" or dice.chance(0.85) else set()
    firewall = dice.pick("filtered", "filtered", "filtered", "prohibited")
    blocked_share = dice.pick(0, 0, 1, 0.98, dice.random())
    targets = [(host, port) for port in ports for host in victims]
    if dice.chance(0.4):
        targets.sort(key=lambda target: target[0].address)

    def probe(target: Target) -> None:
        shut = firewall if dice.chance(blocked_share) else "closed"
        prober.probe(*target, "open" if target[1] in listening else shut)
        if method == "version" and target is targets[-1]:
            found = itertools.product(victims, sorted(listening))
            scene.each(found, dice.poisson(0.01), lambda service: prober.identify(*service), 0.5)

    scene.label([prober.host], victims)
    scene.note(hosts=len(victims), open=len(listening), blocked=float(blocked_share))
    _pace(scene, targets, probe)


def tcp_scan(scene: Scene) -> None:
    _scan(scene, scene.dice.pick("syn", "syn", "connect"))


def stealth_scan(scene: Scene) -> None:
    _scan(scene, "stray")


def udp_scan(scene: Scene) -> None:
    _scan(scene, "udp")


def version_scan(scene: Scene) -> None:
    _scan(scene, "version")


def _sweep(scene: Scene, source: Host, scattered: bool, probe: Callable[[Host, bool], object]) -> None:
    """`probe` is told whether the host is up."""
    dice, network = scene.dice, scene.network
    count = dice.pick(254, dice.count(20, 250), dice.count(20, 4000))
    if scattered:
        hosts = [network.remote() for _ in range(max(count, 60))]
    else:
        first = network.anywhere()
        hosts = [network.neighbour(first, offset) for offset in range(count)]
        hosts = [host for host in hosts if host.address != source.address]
        if dice.chance(0.35):
            dice.shuffle(hosts)
    up_share = dice.spread(0.003, 0.15 if scattered else 0.8)
    passes = dice.pick(1, 1, 2) if count < 1000 else 1
    scene.label([source], hosts)
    scene.note(hosts=len(hosts), scattered=scattered, up=up_share)
    targets = [(host, dice.chance(up_share)) for host in hosts]
    targets += [target for target in targets if not target[1]] * (passes - 1)
    _pace(scene, targets, lambda target: probe(*target))


def ping_sweep(scene: Scene) -> None:
    dice, source, router = scene.dice, scene.network.anywhere(), scene.network.local()
    kinds = dice.pick(["echo"], ["echo"], ["echo"], ["timestamp"], ["echo", "timestamp"])
    size, tries = dice.pick(0, 8, 32, 56, dice.count(1, 200)), dice.pick(1, 1, 1, 2, 3)
    echo_ids = itertools.count(dice.getrandbits(16) << 16, dice.pick(1, 1 << 16, dice.getrandbits(32)))
    unreachable_share = dice.pick(0, 0, dice.spread(0.02, 1))
    # nmap's host discovery adds a SYN to 443 and an ACK to 80.
    also_tcp = len(kinds) == 2 and dice.chance(0.7)
    source_port = source.next_port()

    def probe(host: Host, up: bool) -> None:
        for kind in kinds * (1 if up else tries):
            quote = ping(scene, source, host, next(echo_ids), size, up, kind)
        if not up and dice.chance(unreachable_share):
            icmp_error(scene, scene.now + 3, router, source, "host_unreachable", quote)
        if also_tcp:
            Connection(scene, source, host, 443, source_port).knock("closed" if up else "filtered", 0, MSS_OPTION)
            Connection(scene, source, host, 80, source_port).stray(ACK, up)

    scene.note(kinds="+".join(kinds), also_tcp=also_tcp)
    _sweep(scene, source, dice.chance(0.15), probe)


def _port_sweep(scene: Scene, prober: Prober, common: list[int], scattered: bool) -> None:
    dice = scene.dice
    ports = sorted({dice.popular(common) for _ in range(dice.pick(1, 1, 1, 2, 4))})
    ports = [dice.randint(1025, 65000)] if dice.chance(0.12) else ports
    open_share, reads_banners = dice.spread(0.05, 1), prober.method == "connect" and dice.chance(0.4)

    def probe(host: Host, up: bool) -> None:
        for port in ports:
            state = "filtered" if not up else "open" if dice.chance(open_share) else "closed"
            if state == "open" and reads_banners:
                prober.identify(host, port)
            else:
                prober.probe(host, port, state)

    scene.note(ports="+".join(map(str, ports)))
    _sweep(scene, prober.host, scattered, probe)


def tcp_sweep(scene: Scene) -> None:
    method = scene.dice.weighted({"syn": 5, "connect": 4, "stray": 1})
    _port_sweep(scene, Prober(scene, method), TCP_PORTS, scattered=False)


def udp_sweep(scene: Scene) -> None:
    _port_sweep(scene, Prober(scene, "udp"), UDP_PORTS, scattered=scene.dice.chance(0.3))


def worm_sweep(scene: Scene) -> None:
    prober = Prober(scene, scene.dice.pick("syn", "connect"), scene.network.local())
    _port_sweep(scene, prober, [23, 445, 22, 2323, 80, 8080, 3389, 5555, 135, 1433, 37215, 8081], scattered=True)
