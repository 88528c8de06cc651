"""Find the narrowest changes that bring a sample's incidents within an allowance.

First come mutes for what a few hosts, or one service, do regularly. Then a family that many hosts set off must gather
a little more evidence. Then come wider mutes for the hosts that still alert regularly, and then as much evidence as it
takes. What one host did once says nothing of tomorrow and may be an attack, so it is muted only on trust.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from flowguard.fit.replay import Finding
from flowguard.model.site import Site
from flowguard.mutes.rule import Mute, covering
from flowguard.packets.record import SECOND

_MOST_MUTES = 100  # each flagged flow is tried against them all, and an admin has to read them
_MODEST_FACTORS = (1, 2, 4)
_FACTORS = (*_MODEST_FACTORS, 8, 16, 32, 64)
_HEADROOM = 2
_SEVERAL, _CROWD = 3, 20
_LASTING_SHARE, _LASTING_SECONDS = 0.25, 300
_ROUNDS = 4  # a mute can uncover what its incident had absorbed


class Search:
    def __init__(
        self, replay: Callable[[Site], list[Finding]], attacks: Sequence[str], allowance: int, seconds: float
    ) -> None:
        self.site = Site()
        self.before = self.left = replay(self.site)
        self.reasons: dict[Mute, list[Finding]] = {}
        self._replay, self._attacks, self._allowance = replay, attacks, allowance
        self._lasting = max(_LASTING_SECONDS, _LASTING_SHARE * seconds) * SECOND

    def run(self, is_trusted: bool) -> None:
        self._mute(self._narrow_habits)
        if len(self.left) > self._allowance and _widespread(self.left):
            self._raise_evidence(_MODEST_FACTORS)
            self._mute(self._habits_of_no_crowd)
            self._raise_evidence(_FACTORS)
        self._mute(self._habits)
        if is_trusted:
            self._mute(self._by_host)

    def _mute(self, candidates: Callable[[], list[list[Finding]]]) -> None:
        for _ in range(_ROUNDS):
            covered: set[Finding] = set()
            for group in sorted(candidates(), key=len, reverse=True):
                is_enough = len(self.left) - len(covered) <= self._allowance or len(self.reasons) == _MOST_MUTES
                if not is_enough and not covered.issuperset(group):
                    covered.update(group)
                    self.reasons.setdefault(_covering(group), group)
            if self.site.mutes == tuple(self.reasons):
                return
            self._use(replace(self.site, mutes=tuple(self.reasons)))

    def _use(self, site: Site) -> None:
        self.site, self.left = site, self._replay(site)

    def _by_host(self) -> list[list[Finding]]:
        return _grouped(self.left, lambda found: (found.family, found.anchor))

    def _habits(self) -> list[list[Finding]]:
        return [group for group in self._by_host() if len(group) >= _SEVERAL or self._lasts(group)]

    def _habits_of_no_crowd(self) -> list[list[Finding]]:
        """To mute each of a crowd of hosts would be the widest change of all, and would miss the next host."""
        habits = self._habits()
        hosts = Counter(group[0].family for group in habits)
        return [group for group in habits if hosts[group[0].family] < _CROWD]

    def _narrow_habits(self) -> list[list[Finding]]:
        services = _grouped(self.left, lambda found: (found.family, found.mute.dest, found.mute.port))
        shared = [
            group
            for group in services
            if group[0].mute.dest
            and group[0].mute.port is not None
            and _hosts(group) >= _SEVERAL
            and self._lasts(group)
        ]
        habits = [(group, _covering(group)) for group in self._habits_of_no_crowd()]
        hosts = Counter(group[0].family for group, _ in habits)
        return shared + [
            group for group, mute in habits if mute.source and (mute.dest or hosts[group[0].family] <= _SEVERAL)
        ]

    def _lasts(self, group: Sequence[Finding]) -> bool:
        return max(found.last for found in group) - min(found.first for found in group) >= self._lasting

    def _raise_evidence(self, factors: Sequence[int]) -> None:
        """Other hours bring other noise, so the sample must also pass with a part of the evidence that is asked."""
        steps = dict.fromkeys(_widespread([*self.left, *self._trial(self._attacks, 1)]), 0)
        counts = [Counter(found.family for found in self._trial(steps, factor)) for factor in factors]
        # Those that no evidence would stop are no reason to ask more of the others.
        excess = counts[0].total() - counts[-1].total() - self._allowance
        while excess > 0:
            moves = [
                (gain / (step - now), gain, name, step)
                for name, now in steps.items()
                for step in range(now + 1, len(factors))
                # An incident or two that stand far above the noise are likelier to be attacks than more of it.
                if (gain := counts[now][name] - counts[step][name]) >= (1 if step == now + 1 else _SEVERAL)
            ]
            if not moves:
                break
            _, gain, name, steps[name] = max(moves)
            excess -= gain
        self._use(replace(self.site, evidence={name: float(factors[step]) for name, step in steps.items() if step}))

    def _trial(self, names: Iterable[str], factor: float) -> list[Finding]:
        return self._replay(replace(self.site, evidence=dict.fromkeys(names, factor / _HEADROOM)))


def _widespread(findings: Sequence[Finding]) -> list[str]:
    """Name the families that several hosts set off."""
    return [group[0].family for group in _grouped(findings, lambda found: found.family) if _hosts(group) >= _SEVERAL]


def _grouped(findings: Sequence[Finding], key: Callable[[Finding], object]) -> list[list[Finding]]:
    groups = defaultdict(list)
    for found in findings:
        groups[key(found)].append(found)
    return list(groups.values())


def _hosts(group: Sequence[Finding]) -> int:
    return len({found.anchor for found in group})


def _covering(group: Sequence[Finding]) -> Mute:
    mutes = [found.mute for found in group]
    return covering(
        [(mute.source, mute.dest, mute.port) for mute in mutes], (name for mute in mutes for name in mute.families)
    )
