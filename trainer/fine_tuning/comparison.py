"""Set a fine-tuned model beside its forerunners, and say where it has got worse."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from flowguard.compiled import Array
from flowguard.model.bundle import BENIGN
from trainer.fine_tuning.kit import Kit, Lesson, unpack

Namer = Callable[[Array], Array]  # gives the name of each row's class

# As shares of a class's rows.
_MOST_MISSED, _MOST_MISNAMED, _MOST_FALSE = 0.02, 0.1, 0.005
_LEAST_SILENCED, _LEAST_NAMED = 0.9, 0.5
# An attack is lost when enough of its rows were flagged to tell, and few still are.
_TELLING_ROWS, _LOST_SHARE, _MOST_LOST = 3, 1 / 3, 0.02


class Shares(NamedTuple):
    first: float  # before any fine-tuning
    old: float
    new: float

    @property
    def best(self) -> float:
        return max(self.first, self.old)

    @property
    def loss(self) -> float:
        return self.best - self.new


@dataclass(frozen=True)
class Standing:
    """How the rows of one class fare."""

    family: str
    rows: int
    flagged: Shares
    right: Shares
    recordings: int
    lost: int  # of those

    @property
    def fault(self) -> str | None:
        if self.family == BENIGN:
            limits = [(self.right, _MOST_FALSE, "pass")]
        elif self.lost > _MOST_LOST * self.recordings:
            return f"it would lose {self.lost} of {self.recordings} {self.family} attacks"
        else:
            limits = [(self.flagged, _MOST_MISSED, "flag"), (self.right, _MOST_MISNAMED, "rightly name")]
        for shares, most, verb in limits:
            if shares.loss > most:
                return f"it would {verb} {shares.new:.1%} of {self.family} rows, down from {shares.best:.1%}"
        return None

    @property
    def is_learned(self) -> bool:
        return self.right.new >= (_LEAST_SILENCED if self.family == BENIGN else _LEAST_NAMED)

    def cells(self) -> str:
        return f"{self.rows:7,}" + "".join(f"{each.old:8.1%}{each.new:8.1%}" for each in (self.flagged, self.right))


@dataclass(frozen=True)
class Comparison:
    checks: list[Standing]
    lessons: list[tuple[Lesson, Standing]]
    slipped: Array  # the checking rows that are no longer rightly named

    def lines(self) -> Iterator[str]:
        titles = [f"{lesson.title}: {lesson.family}" for lesson, _ in self.lessons]
        width = max(map(len, ["Learned from", *titles, *(standing.family for standing in self.checks)]))
        heading = f"{'rows':>7}" + f"{'old':>8}{'new':>8}" * 2
        yield f"{'':{width + 7}}{'flagged':>16}{'rightly named':>16}"
        yield f"{'Kept aside':{width}}{heading}  attacks lost"
        for each in self.checks:
            lost = "" if each.family == BENIGN else f"{each.lost} of {each.recordings}"
            yield f"{each.family:{width}}{each.cells()}{lost:>14}{'  worse' * bool(each.fault)}".rstrip()
        yield f"{'Learned from':{width}}{heading}"
        for title, (_, standing) in zip(titles, self.lessons, strict=True):
            yield f"{title:{width}}{standing.cells()}"


def compare(kit: Kit, lessons: Sequence[Lesson], first: Namer, old: Namer, new: Namer) -> Comparison:
    def names_of(rows: Array) -> Array:
        return np.stack([first(rows), old(rows), new(rows)])

    values, truth = kit.checks.values, np.array(kit.first_classes)[kit.checks.targets]
    names, recordings = names_of(values), kit.checks.recordings
    taught = [names_of(unpack(lesson.packed, values.shape[1])) for lesson in lessons]
    return Comparison(
        [_standing(family, names[:, truth == family], recordings[truth == family]) for family in kit.first_classes],
        [
            (lesson, _standing(lesson.family, each, np.zeros(each.shape[1], int)))
            for lesson, each in zip(lessons, taught, strict=True)
        ],
        (names[:-1] == truth).any(axis=0) & (names[-1] != truth),
    )


def _standing(family: str, names: Array, recordings: Array) -> Standing:
    """`names` has a line for each model."""
    first, old, new = (np.bincount(recordings, flags) for flags in names != BENIGN)
    before = np.maximum(first, old)
    lost = np.count_nonzero((before >= _TELLING_ROWS) & (new <= _LOST_SHARE * before))
    flagged, right = (Shares(*flags.mean(axis=1).tolist()) for flags in (names != BENIGN, names == family))
    return Standing(family, len(recordings), flagged, right, len(np.unique(recordings)), int(lost))
