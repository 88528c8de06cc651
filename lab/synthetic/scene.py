"""The clock of one capture, and the activities that run on it."""

import heapq
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from lab.synthetic.capture import Capture
from lab.synthetic.dice import Dice
from lab.synthetic.hosts import Host, Network
from lab.synthetic.names import Names

Activity = Iterator[float]  # Acts, then yields the time at which it will act next.

MAX_PACKETS = 40_000


class Scene:
    def __init__(self, dice: Dice, ipv6: bool = False, budget: float = math.inf) -> None:
        self.dice = dice
        self.network = Network(dice, ipv6)
        self.names = Names(dice)
        self.capture = Capture(pads_frames=dice.chance(0.6))
        self.budget = budget
        self.loss = dice.pick(0, dice.spread(1e-4, 0.02))
        # Above the MTU where the tap sits behind segmentation offload.
        self.segment_bytes = dice.pick(1460, 1460, 1460, dice.randint(1220, 1452), dice.count(2920, 64000))
        self.now = 0.0
        self.notes: dict[str, object] = {}
        self.attacker = self.victim = "*"
        self.sites: dict[str, Host] = {}
        self._deadline = math.inf
        self._order = itertools.count()
        self._queue: list[tuple[float, int, float, Activity]] = []

    def note(self, **parameters: object) -> None:
        for name, value in parameters.items():
            self.notes[name] = f"{value:.3g}" if isinstance(value, float) else value

    def label(self, attackers: list[Host], victims: list[Host]) -> None:
        self.attacker = ",".join(map(str, attackers)) if 0 < len(attackers) <= 8 else "*"
        self.victim = str(victims[0]) if len(victims) == 1 else "*"

    def need(self, packets: float) -> None:
        """Raises the budget, for a scenario that would not be itself in fewer packets."""
        self.budget = min(max(self.budget, packets), MAX_PACKETS)

    def site(self, name: str) -> Host:
        """The remote host behind a name. Some stand side by side, as in a CDN."""
        if name not in self.sites:
            if self.sites and self.dice.chance(0.25):
                host = self.network.neighbour(next(reversed(self.sites.values())), self.dice.count(1, 30))
            else:
                host = self.network.remote()
            self.sites[name] = host
        return self.sites[name]

    def spawn(self, activity: Activity, delay_s: float = 0) -> None:
        heapq.heappush(self._queue, (self.now + delay_s, next(self._order), self._deadline, activity))

    def each[Item](
        self, items: Iterable[Item], gaps: Iterable[float], action: Callable[[Item], object], delay_s: float = 0
    ) -> None:
        def activity() -> Activity:
            for item, gap_s in zip(items, gaps, strict=False):
                action(item)
                yield self.now + gap_s

        self.spawn(activity(), delay_s)

    def repeat(self, gaps: Iterator[float], action: Callable[[], object]) -> None:
        """Starts at a random point of the first gap, so that timers do not run in step."""
        self.each(itertools.count(), gaps, lambda _: action(), next(gaps) * self.dice.random())

    @contextmanager
    def during(self, start: float, stop: float) -> Iterator[None]:
        """What is spawned inside, and all that it spawns in turn, lives only between these times."""
        outer = self.now, self._deadline
        self.now, self._deadline = start, min(stop, self._deadline)
        yield
        self.now, self._deadline = outer

    def run(self, until: float) -> None:
        queue = self._queue
        while queue and queue[0][0] < until and self.capture.packets < self.budget:
            self.now, order, self._deadline, activity = heapq.heappop(queue)
            if self.now < self._deadline and (resume := next(activity, None)) is not None:
                heapq.heappush(queue, (max(resume, self.now), order, self._deadline, activity))


Scenario = Callable[[Scene], None]  # Sets up the activities of one capture.
