"""One mute. It covers the flagged flows that fit all that it names."""

import hashlib
import ipaddress
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

MAX_MUTES = 1000
LAST_PORT = 65_535

Network = ipaddress.IPv4Network | ipaddress.IPv6Network
Ends = tuple[str | None, str | None, int | str | None]  # a source, a destination and a port, where there is just one


class Mute(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    source: str | None = None  # an address or a range
    dest: str | None = None
    port: int | str | None = None  # the receiver's, or a range such as 8000-8100
    families: tuple[str, ...] = ()
    until: datetime | None = None  # in UTC, if it names no zone
    note: Annotated[str, Meta(max_length=200)] = ""

    def __post_init__(self) -> None:
        if not (self.source or self.dest or self.port is not None or self.families):
            raise ValueError("a mute needs a source, a destination, a port or a family")
        if len({network.version for network in self.networks if network}) > 1:
            raise ValueError("no flow is both IPv4 and IPv6")
        if not self.ports:
            raise ValueError(f"{self.port!r} is no port, or range of ports such as 8000-8100")

    @property
    def id(self) -> str:
        """The same for mutes that cover the same flows."""
        covered = [*map(str, self.networks), str(self.ports), sorted(name.lower() for name in self.families)]
        return hashlib.sha256(msgspec.json.encode(covered)).hexdigest()[:6]

    @property
    def networks(self) -> tuple[Network | None, Network | None]:
        return _network(self.source), _network(self.dest)

    @property
    def ports(self) -> range:
        if self.port is None:
            return range(LAST_PORT + 1)
        found = re.fullmatch(r"(\d{1,5})(?: *[-:] *(\d{1,5}))?", str(self.port))
        if not found or (last := int(found[2] or found[1])) > LAST_PORT:
            return range(0)
        return range(int(found[1]), last + 1)

    def holds_at(self, now: datetime) -> bool:
        return not self.until or now < self.until.replace(tzinfo=self.until.tzinfo or UTC)

    def __str__(self) -> str:
        places = {"from": self.source, "to": self.dest, "on port": self.port}
        where = [f"{word} {place}" for word, place in places.items() if place is not None]
        return " ".join([", ".join(self.families) or "everything", *where])


def _network(text: str | None) -> Network | None:
    try:
        return None if text is None else ipaddress.ip_network(text, strict=False)
    except ValueError:
        raise ValueError(f"{text!r} is no address, or range such as 10.0.0.0/24") from None


def covering(traffic: Iterable[Ends], families: Iterable[str]) -> Mute:
    """The narrowest mute for some traffic. It names whatever all of that has in common."""
    source, dest, port = (values.pop() if len(values) == 1 else None for values in map(set, zip(*traffic, strict=True)))
    return Mute(source=source, dest=dest, port=port, families=tuple(sorted(set(families))))
