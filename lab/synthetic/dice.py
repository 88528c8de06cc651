"""Seeded draws of parameters, filler bytes and gaps between events."""

import itertools
import random
import string
from collections.abc import Iterator, Mapping

HEX = "0123456789abcdef"
BASE32 = string.ascii_lowercase + "234567"
BASE36 = string.ascii_lowercase + string.digits
BASE64 = string.ascii_letters + string.digits + "-+"

_NOISE = random.Random(0).randbytes(1 << 20)


class Dice(random.Random):
    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def spread(self, low: float, high: float) -> float:
        """Log-uniform: every order of magnitude is equally likely."""
        return float(low * (high / low) ** self.random())

    def count(self, low: int, high: int) -> int:
        """A log-uniform integer, both ends included."""
        return min(high, int(self.spread(low, high + 1)))

    def around(self, value: float, jitter: float) -> float:
        return value * (1 + jitter * (2 * self.random() - 1))

    def vary(self, size: int, jitter: float) -> int:
        return max(1, round(self.around(size, jitter)))

    def pick[Item](self, *options: Item) -> Item:
        return self.choice(options)

    def weighted[Item](self, weights: Mapping[Item, float]) -> Item:
        return self.choices(list(weights), list(weights.values()))[0]

    def popular[Item](self, options: list[Item]) -> Item:
        """Zipf's law: the first options come up far more often."""
        return options[self.count(1, len(options)) - 1]

    def text(self, alphabet: str, length: int) -> str:
        return "".join(self.choices(alphabet, k=length))

    def noise(self, size: int) -> bytes:
        """Bytes that look encrypted, far cheaper than drawing them."""
        start = self.getrandbits(19)
        return _NOISE[start : start + size].ljust(size, b"\xa5")

    def periodic(self, period_s: float, jitter: float | None = None) -> Iterator[float]:
        """The gaps of a timer. Unless a jitter is given, it has only a scheduler's own."""
        jitter = self.spread(0.0002, 0.03) if jitter is None else jitter
        return (self.around(period_s, jitter) for _ in itertools.count())

    def poisson(self, mean_s: float) -> Iterator[float]:
        return (self.expovariate(1 / mean_s) for _ in itertools.count())

    def bursts(self, mean_s: float, size: int) -> Iterator[float]:
        inner_s = min(mean_s / 2, self.spread(1e-5, 2e-3))
        for pause_s in self.periodic((mean_s - inner_s) * size + inner_s):
            yield from itertools.islice(self.periodic(inner_s, 0.5), size - 1)
            yield pause_s

    def pacing(self, mean_s: float) -> Iterator[float]:
        """Any of the ways in which a program keeps to a rate."""
        largest_burst = max(2, min(100, int(3 / mean_s)))
        return self.pick(
            self.periodic(mean_s),
            self.periodic(mean_s, self.uniform(0.05, 0.9)),
            self.poisson(mean_s),
            self.bursts(mean_s, self.count(2, largest_burst)),
        )
