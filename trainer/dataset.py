"""Labelled rows, from a table or from recordings, and the ways to part them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from flowguard.compiled import Array
from flowguard.features.catalogue import FeatureSetName

_FEWEST_TO_SPARE = 10  # a class with fewer different rows, or recordings, needs them all for learning


@dataclass(frozen=True)
class Dataset:
    feature_set: FeatureSetName | None
    columns: list[str]
    vocabularies: dict[str, list[str]]
    classes: list[str]  # the first is benign
    values: Array
    targets: Array  # indexes into `classes`
    weights: Array
    groups: Array  # for a recording's row its origin, and for a table's its label as written, such as an attack's name
    recordings: Array | None = None  # the number of each row's recording, if it has one

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def counts(self) -> Array:
        return np.bincount(self.targets, minlength=len(self.classes))

    def take(self, rows: Array) -> Self:
        arrays = {name: getattr(self, name)[rows] for name in ("values", "targets", "weights", "groups")}
        return replace(self, **arrays, recordings=None if self.recordings is None else self.recordings[rows])

    def with_columns(self, columns: list[str]) -> Self:
        if columns == self.columns:
            return self
        values = np.ascontiguousarray(self.values[:, [self.columns.index(column) for column in columns]])
        vocabularies = {column: words for column, words in self.vocabularies.items() if column in columns}
        return replace(self, columns=columns, vocabularies=vocabularies, values=values)

    def with_more(self, values: Array, targets: Array) -> Self:
        """Add rows that were made up. Each weighs as much as an average row of its class."""
        weights = (np.bincount(self.targets, self.weights, len(self.classes)) / self.counts.clip(1))[targets]
        return replace(
            self,
            values=np.concatenate([self.values, values.astype(np.float32)]),
            targets=np.concatenate([self.targets, targets]),
            weights=np.concatenate([self.weights, weights]),
            groups=np.concatenate([self.groups, np.full(len(targets), self.groups.max() + 1)]),
            recordings=None,
        )

    def sample(self, rows: int, rng: np.random.Generator) -> Self:
        """Take about so many rows, with the classes in proportion, but a few of even the rarest."""
        if len(self) <= rows:
            return self
        return self.at_most(np.maximum(self.counts * rows // len(self), _FEWEST_TO_SPARE), rng)

    def at_most(self, counts: Array, rng: np.random.Generator) -> Self:
        chosen = [rng.permutation(np.flatnonzero(self.targets == kind))[:count] for kind, count in enumerate(counts)]
        return self.take(np.sort(np.concatenate(chosen)))

    def split(self, share: float, rng: np.random.Generator) -> tuple[Self, Self]:
        """Return the rest, and a share held out. A recording stays whole, as its rows repeat the same flows."""
        if not share:
            return self, self.take(np.empty(0, int))
        if self.recordings is None:
            kinds, units = self._equal_rows()
        else:
            numbers, units = np.unique(self.recordings, return_inverse=True)
            np.maximum.at(kinds := np.zeros(len(numbers), int), units, self.targets)
        is_scarce = np.bincount(kinds, minlength=len(self.classes)) < _FEWEST_TO_SPARE
        is_needed = np.bincount(units, is_scarce[self.targets]) > 0
        held = ((_places(kinds, rng) < share) & ~is_needed)[units]
        return self.take(~held), self.take(held)

    def folds(self, count: int, rng: np.random.Generator) -> Iterator[tuple[Self, Self]]:
        """Hold out each row once."""
        kinds, units = self._equal_rows()
        folds = (_places(kinds, rng)[units] * count).astype(int)
        return ((self.take(folds != fold), self.take(folds == fold)) for fold in range(count))

    def _equal_rows(self) -> tuple[Array, Array]:
        firsts, units = different_rows(self.values)
        return self.targets[firsts], units


def different_rows(values: Array) -> tuple[Array, Array]:
    """Return where each different row first comes, and which of those each row is.

    Equal rows must be held out together, or a model would be tested on its lessons.
    """
    rows = np.ascontiguousarray(values).view(f"V{values[0].nbytes}").ravel()
    return np.unique(rows, return_index=True, return_inverse=True)[1:]


def _places(kinds: Array, rng: np.random.Generator) -> Array:
    """Spread each class evenly from 0 to 1."""
    places = np.empty(len(kinds))
    for kind, count in enumerate(np.bincount(kinds)):
        places[kinds == kind] = (rng.permutation(count) + 0.5) / max(count, 1)
    return places
