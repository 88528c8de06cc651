"""Run a recipe's stages on training rows."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from flowguard.compiled import Array
from flowguard.model.bundle import ANOMALY
from flowguard.model.scorer import judge
from trainer.dataset import Dataset
from trainer.metrics import Metrics, measure
from trainer.network import Detector
from trainer.recipes.settings import AutoencoderNovelty, Namer, Recipe
from trainer.stages.balancing import balance
from trainer.stages.classifiers import Epoch, fit_classifier
from trainer.stages.descent import apply, seeded
from trainer.stages.encoding import Encoder
from trainer.stages.extraction import fit_extractor
from trainer.stages.novelty import Autoencoder, Contrast
from trainer.stages.selection import select

log = logging.getLogger("flowguard.trainer")

_WATCHED_ROWS = 20_000


@dataclass(frozen=True)
class Fitted:
    recipe: Recipe
    detector: Detector
    columns: list[str]
    classes: list[str]
    history: list[Epoch]

    def probabilities(self, data: Dataset, disturb: Callable[[Tensor], Tensor] = lambda rows: rows) -> Array:
        """`disturb` may change the rows once they are encoded."""
        values = torch.from_numpy(data.with_columns(self.columns).values)
        return apply(lambda rows: self.detector.decide(disturb(self.detector.encoder(rows))), values).numpy()

    def measure(self, data: Dataset, disturb: Callable[[Tensor], Tensor] = lambda rows: rows) -> Metrics:
        thresholds = np.full(len(self.classes), self.recipe.threshold, np.float32)
        return measure(data, judge(self.probabilities(data, disturb), thresholds).classes, self.classes)


def fit(
    data: Dataset,
    recipe: Recipe,
    seed: int,
    watched: Dataset | None = None,
    on_balancing: Callable[[Dataset], object] = lambda _: None,
) -> Fitted:
    """The watched rows only give the curves. `on_balancing` sees the rows before balancing and after each step."""
    rng = seeded(seed)
    watched = (watched or data).sample(_WATCHED_ROWS, np.random.default_rng(seed))
    if recipe.selection:
        columns = select(data, recipe.selection, rng)
        log.info("selected %d of %d columns", len(columns), len(data.columns))
        data, watched = data.with_columns(columns), watched.with_columns(columns)
    encoder = Encoder(data, recipe.encoding)
    encoded = _through(encoder, data)
    extractor = fit_extractor(encoded, recipe.extraction, rng) if recipe.extraction else nn.Identity()
    rows = _through(extractor, encoded) if recipe.extraction else encoded
    watched = _through(nn.Sequential(encoder, extractor), watched)

    def make_valid(values: Array) -> Array:
        if recipe.extraction:  # any point within the sigmoids' range will do
            return values
        return apply(lambda part: encoder(encoder.nearest_raw(part)), torch.from_numpy(values)).numpy()

    def fit_balanced(part: Recipe | Namer, on_step: Callable[[Dataset], object]) -> tuple[nn.Module, list[Epoch]]:
        on_step(balanced := rows)
        for balancer in part.balancing:
            on_step(balanced := balance(balanced, balancer, len(data), make_valid, rng))
        return fit_classifier(balanced, watched, part.classifier, rng)

    classifier, history = fit_balanced(recipe, on_balancing)
    novelty = _fit_novelty(encoded, encoder, recipe, rng)
    gives = recipe.novelty.gives if recipe.novelty and novelty else None
    namers = [fit_balanced(namer, lambda _: None)[0] for namer in recipe.naming]
    detector = Detector(encoder, extractor, classifier, namers, novelty, gives).eval()
    return Fitted(recipe, detector, data.columns, data.classes + [ANOMALY] * (gives == "anomaly"), history)


def _through(stage: nn.Module, data: Dataset) -> Dataset:
    return replace(data, values=apply(stage, torch.from_numpy(data.values)).numpy())


def _fit_novelty(data: Dataset, encoder: Encoder, recipe: Recipe, rng: np.random.Generator) -> nn.Module | None:
    if not (settings := recipe.novelty) or (settings.gives == "anomaly" and ANOMALY in data.classes):
        return None
    if data.counts[0] < settings.fewest_rows:
        log.info("leaving out the novelty stage, which needs %d benign rows", settings.fewest_rows)
        return None
    if isinstance(settings, AutoencoderNovelty):
        return Autoencoder(data.values.shape[1], settings).fit(data, settings, rng)
    return Contrast(data, encoder.sources.numpy(), settings, rng)
