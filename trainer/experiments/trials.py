"""Run the experiments. Each yields named results, one at a time."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from sklearn.manifold import TSNE
from torch import Tensor

from flowguard.errors import FlowguardError
from flowguard.files import replacing
from trainer.dataset import Dataset, different_rows
from trainer.evidence import charts
from trainer.experiments.catalogue import COMPARISONS, CUI, MA, Comparison
from trainer.fitting import Fitted, fit
from trainer.metrics import Metrics
from trainer.recipes.settings import Recipe

_NOISES = (0.02, 0.04, 0.06, 0.08)
_POINTS = 3000
_MOST_HELD_OUT = 0.5  # of a class: a kind of attack larger than this stays


class Setup(NamedTuple):
    recipe: Recipe
    data: Dataset
    test: Dataset
    seed: int
    repeats: int
    folder: Path


class Result(NamedTuple):
    name: str
    metrics: Metrics
    seconds: float | None = None  # of processor time
    seconds_per_epoch: float | None = None


def _fit(data: Dataset, recipe: Recipe, seed: int) -> Fitted:
    """Spare the validation rows as `train` does, so that the model is the one that it would make."""
    known, validation = data.split(recipe.validation_share, np.random.default_rng(seed))
    return fit(known, recipe, seed, validation)


def _trial(name: str, setup: Setup) -> Result:
    if not len(setup.test):
        raise FlowguardError("the table has too few rows to hold any out")
    start = time.process_time()
    fitted = _fit(setup.data, setup.recipe, setup.seed)
    seconds, epochs = time.process_time() - start, [epoch.seconds for epoch in fitted.history]
    return Result(name, fitted.measure(setup.test), seconds, float(np.mean(epochs)) if epochs else None)


def _compare(comparison: Comparison, setup: Setup) -> Iterator[Result]:
    for name, recipe in comparison.variants(setup.recipe).items():
        yield _trial(name, setup._replace(recipe=recipe))


def _seeds(setup: Setup) -> Iterator[Result]:
    for seed in range(setup.seed, setup.seed + setup.repeats):
        yield _trial(f"seed {seed}", setup._replace(seed=seed))


def _folds(setup: Setup) -> Iterator[Result]:
    for number, (known, held) in enumerate(setup.data.folds(setup.repeats, np.random.default_rng(setup.seed)), 1):
        yield _trial(f"fold {number}", setup._replace(data=known, test=held))


def _unseen(setup: Setup) -> Iterator[Result]:
    """Hold out whole kinds of attack, and judge on them and on held-out benign rows."""
    data, rng = setup.data, np.random.default_rng(setup.seed)
    is_small = np.bincount(data.groups)[data.groups] <= _MOST_HELD_OUT * data.counts[data.targets]
    is_spared = is_small & (data.targets > 0)
    kinds = np.concatenate(
        [
            rng.permutation(np.unique(data.groups[is_spared & (data.targets == kind)]))
            for kind in range(len(data.classes))
        ]
    )
    if len(kinds) < setup.repeats:
        raise FlowguardError(
            "this experiment needs labels that name several kinds of attack in a class, as KDDTrain+'s do"
        )
    benign = np.flatnonzero(data.targets == 0)
    firsts, units = different_rows(data.values[benign])
    for fold in range(setup.repeats):
        held = np.isin(data.groups, kinds[fold :: setup.repeats])
        held[benign] = benign[firsts[units]] % setup.repeats == fold
        yield _trial(f"fold {fold + 1}", setup._replace(data=data.take(~held), test=data.take(held)))


def _noise(setup: Setup) -> Iterator[Result]:
    fitted = _fit(setup.data, setup.recipe, setup.seed)
    sources = fitted.detector.encoder.sources

    def disturb(spreads: Tensor | float, rows: Tensor) -> Tensor:
        return rows + spreads * torch.randn_like(rows)

    for spread in (0, *_NOISES):
        yield Result(f"{spread} on all columns", fitted.measure(setup.test, partial(disturb, spread)))
    for index, column in enumerate(fitted.columns):
        spreads = _NOISES[-1] * (sources == index)
        yield Result(f"{_NOISES[-1]} on {column}", fitted.measure(setup.test, partial(disturb, spreads)))


def _tsne(setup: Setup) -> Iterator[Result]:
    rng, samples = np.random.default_rng(setup.seed), list[Dataset]()
    fitted = fit(
        setup.data, setup.recipe, setup.seed, on_balancing=lambda rows: samples.append(rows.sample(_POINTS, rng))
    )
    titles = ["as it was", *(f"after {step.__struct_config__.tag}" for step in setup.recipe.balancing)]
    panels = {}
    for number, (title, rows) in enumerate(zip(titles, samples, strict=True), 1):
        plane = TSNE(perplexity=min(30, len(rows) - 1), init="random", random_state=setup.seed % 2**32)
        panels[f"{number}. {title}"] = plane.fit_transform(rows.values), rows.targets
    with replacing(setup.folder / "tsne.png") as file:
        file.write(charts.as_png(charts.scatters(panels, setup.data.classes)))
    yield Result("whole", fitted.measure(setup.test))


class Experiment(NamedTuple):
    recipe: str
    run: Callable[[Setup], Iterator[Result]]
    is_repeated: bool = False  # its results are of one recipe, so they have a mean
    makes_own_tests: bool = False


EXPERIMENTS = {
    **{name: Experiment(comparison.recipe, partial(_compare, comparison)) for name, comparison in COMPARISONS.items()},
    "tsne": Experiment(CUI, _tsne),
    "noise": Experiment(MA, _noise),
    "seeds": Experiment("default", _seeds, is_repeated=True),
    "folds": Experiment("default", _folds, is_repeated=True, makes_own_tests=True),
    "unseen": Experiment("default", _unseen, is_repeated=True, makes_own_tests=True),
}
