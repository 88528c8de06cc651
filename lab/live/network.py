"""Hosts on a bridge, cut off from every other network.

A lab is one set of mount, PID and network namespaces. The network namespace holds the bridge, and each
host's is named only in the lab's private /run. The first process waits on a pipe from the lab's owner; when
that closes, however the owner ended, the kernel kills all the others and frees the network.
"""

import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from ipaddress import ip_network
from itertools import count
from pathlib import Path
from typing import Literal, Self

from lab.live.process import LabError, Process

IpVersion = Literal[4, 6]
IP_VERSIONS: tuple[IpVersion, ...] = (4, 6)
NETWORKS = {4: ip_network("10.77.0.0/16"), 6: ip_network("fd77::/64")}
BLOCK_BITS = 10
MAX_ADDRESSES = 2**BLOCK_BITS - 2
MAX_HOSTS = NETWORKS[4].num_addresses // 2**BLOCK_BITS - 1
SEARCH_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"


class Namespace:
    """Somewhere to run shell commands, in the lab's folder and with none of the caller's environment."""

    interface: str

    def entrance(self) -> list[str]:
        """The words to put before a command line to run it here."""
        raise NotImplementedError

    def spawn(self, script: str) -> Process:
        raise NotImplementedError

    def start(self, command: str) -> Process:
        """Start one program, which takes the shell's place and so reports its own status."""
        return self.spawn(f"exec {command}")

    def run(self, script: str, timeout_s: float = 30) -> str:
        """Return the script's output. It must succeed, and in time."""
        process = self.spawn(script)
        status = process.wait(timeout_s)
        if status != 0:
            process.stop()
            raise process.failure("timed out" if status is None else f"ended with status {status}")
        return process.output


class Lab(Namespace):
    """A context manager. Commands given to the lab itself run at the bridge, which sees all traffic."""

    interface = "br0"

    def __init__(self, lifetime_s: int = 900) -> None:
        self.hosts: list[Host] = []
        self._lifetime_s = lifetime_s
        self._serials = count()

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            self.folder = Path(tempfile.mkdtemp(prefix="flowguard-lab-"))
            cleanup.callback(shutil.rmtree, self.folder)
            self.folder.chmod(0o755)
            self._keeper = cleanup.enter_context(self._start_keeper())
            assert self._keeper.stdout
            if not self._keeper.stdout.readline():
                raise LabError("cannot make namespaces: the lab needs root")
            self._cleanup = cleanup
            self.replace_file("/etc/resolv.conf", "nameserver 127.0.0.1\n")
            self.run(
                f"ip link add {self.interface} type bridge mcast_snooping 0\n"
                f"ip link set {self.interface} addrgenmode none\n"
                f"ip link set {self.interface} up"
            )
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def _start_keeper(self) -> subprocess.Popen[bytes]:
        unshare = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
        # A private /var/log keeps the lab's failed logins out of the machine's records.
        mounts = " && ".join(f"mount -t tmpfs -o mode=755 lab {folder}" for folder in ("/run", "/var/log"))
        script = f"{mounts} && echo ready && read -t {self._lifetime_s}"
        pipe = subprocess.PIPE
        return subprocess.Popen([*unshare, "bash", "-c", script], stdin=pipe, stdout=pipe, process_group=0)

    def entrance(self) -> list[str]:
        # Once the keeper is reaped its id may be reused, and would lead to a stranger's namespaces.
        if self._keeper.returncode is not None:
            raise LabError("the lab is closed")
        spaces = f"/proc/{self._keeper.pid}/ns"
        return [
            *("nsenter", f"--net={spaces}/net", f"--mount={spaces}/mnt", f"--pid={spaces}/pid_for_children"),
            *("env", "-i", f"--chdir={self.folder}", f"PATH={SEARCH_PATH}", f"HOME={self.folder}"),
        ]

    def spawn(self, script: str, place: Namespace | None = None) -> Process:
        process = Process((place or self).entrance(), script, self._new_path(".log"))
        self._cleanup.callback(process.stop, grace_s=0.5)
        return process

    def _new_path(self, suffix: str) -> Path:
        return self.folder / f"{next(self._serials)}{suffix}"

    def write(self, content: str | bytes) -> Path:
        """Put the content in a new file that lasts as long as the lab."""
        path = self._new_path(".data")
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def replace_file(self, path: str, content: str) -> None:
        """Change what a file of the machine holds, as seen from inside the lab only."""
        self.run(f"if [ -e {path} ]; then mount --bind {self.write(content)} {path}; fi")

    def add_host(self, addresses: int = 1, *, link_mbit: int = 100, offload: bool = False) -> Host:
        """Plug in a host that has this many addresses of each IP version."""
        if not 1 <= addresses <= MAX_ADDRESSES or len(self.hosts) == MAX_HOSTS:
            raise LabError(f"a lab has at most {MAX_HOSTS} hosts, each with 1 to {MAX_ADDRESSES} addresses")
        host = Host(self, len(self.hosts) + 1, addresses)
        self.run(
            f"ip netns add {host.name}\n"
            f"ip link add {host.name} type veth"
            f" peer name {host.interface} address {host.mac} netns {host.name}\n"
            f"ip link set {host.name} addrgenmode none\n"
            f"ip link set {host.name} master {self.interface} up"
        )
        settings = _own_settings(host) + [line for peer in self.hosts for line in _route(host, peer)]
        script = [
            _ip_batch(settings),
            f"tc qdisc add dev {host.interface} root tbf rate {link_mbit}mbit burst 64k latency 100ms",
            *(_ip_batch(_route(peer, host), f"-n {peer.name}") for peer in self.hosts),
        ]
        if not offload:
            # With offloads, a capture shows 64 KB segments that no wire carries.
            script.append(f"ethtool -K {host.interface} tx off tso off gso off")
        host.run("\n".join(script))
        self.hosts.append(host)
        return host


@dataclass(frozen=True)
class Host(Namespace):
    lab: Lab
    number: int
    address_count: int
    interface = "eth0"

    @property
    def name(self) -> str:
        return f"host{self.number}"

    @property
    def mac(self) -> str:
        return f"02:77:00:00:00:{self.number:02x}"

    def addresses(self, version: IpVersion = 4) -> list[str]:
        first = NETWORKS[version][self.number << BLOCK_BITS] + 1
        return [str(first + offset) for offset in range(self.address_count)]

    def address(self, version: IpVersion = 4) -> str:
        """The address that the host sends from, unless a program picks another."""
        return str(NETWORKS[version][self.number << BLOCK_BITS] + 1)

    def entrance(self) -> list[str]:
        return [*self.lab.entrance(), "ip", "netns", "exec", self.name]

    def spawn(self, script: str) -> Process:
        return self.lab.spawn(script, self)


def _ip_batch(lines: list[str], options: str = "") -> str:
    return "\n".join([f"ip {options} -batch - <<END", *lines, "END"])


def _own_settings(host: Host) -> list[str]:
    device = f"dev {host.interface}"
    return [
        "link set lo up",
        f"link set {device} addrgenmode none",
        f"link set {device} up",
        f"address add {host.address(4)}/{NETWORKS[4].prefixlen} {device}",
        f"address add {host.address(6)}/{NETWORKS[6].prefixlen} {device} nodad",
        *(f"address add {address} {device}" for address in host.addresses(4)[1:]),
        # IPv6 never picks a deprecated address as a source.
        *(f"address add {address} {device} nodad preferred_lft 0" for address in host.addresses(6)[1:]),
    ]


def _route(host: Host, peer: Host) -> list[str]:
    """Reach all of a peer's addresses through its first, since the kernel's neighbour table is small."""
    lines = []
    for version in IP_VERSIONS:
        gateway = peer.address(version)
        block = ip_network((gateway, NETWORKS[version].max_prefixlen - BLOCK_BITS), strict=False)
        lines.append(f"neighbour replace {gateway} lladdr {peer.mac} dev {host.interface}")
        if peer.address_count > 1:
            lines.append(f"route add {block} via {gateway} dev {host.interface}")
    return lines
