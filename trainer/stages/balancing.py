"""Even out the classes: by weight, by leaving rows out, or by making rows up."""

import logging
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from imblearn.over_sampling import ADASYN, SMOTE, RandomOverSampler
from imblearn.under_sampling import RandomUnderSampler

from flowguard.compiled import Array
from trainer.dataset import Dataset
from trainer.recipes.settings import Adasyn, Balancer, Gan, GmmUnder, RandomOver, RandomUnder, Smote, Weighting
from trainer.stages.generation import generate
from trainer.stages.mixtures import most_representative

log = logging.getLogger("flowguard.trainer")


def balance(
    data: Dataset, settings: Balancer, total: int, make_valid: Callable[[Array], Array], rng: np.random.Generator
) -> Dataset:
    """Shares are of `total` rows, so that one balancer does not move the goal of the next."""
    if isinstance(settings, Weighting):
        return replace(data, weights=class_weights(data, settings))
    goal, seed = max(1, round(settings.share * total)), int(rng.integers(2**31))
    shrinks = isinstance(settings, RandomUnder | GmmUnder)
    counts = data.counts
    goals = {kind: goal for kind, count in enumerate(counts) if (count > goal if shrinks else 0 < count < goal)}
    if not goals or np.count_nonzero(counts) < 2:
        return data
    if isinstance(settings, RandomUnder | RandomOver):
        sampler = (RandomUnderSampler if shrinks else RandomOverSampler)(sampling_strategy=goals, random_state=seed)
        sampler.fit_resample(data.targets[:, None], data.targets)
        return data.take(sampler.sample_indices_)
    if isinstance(settings, GmmUnder):
        kept = ~np.isin(data.targets, list(goals))
        for kind in goals:
            rows = np.flatnonzero(data.targets == kind)
            kept[rows[most_representative(data.values[rows], goal, settings.components, rng)]] = True
        return data.take(kept)
    if isinstance(settings, Gan):
        made = generate(data, {kind: goal - int(counts[kind]) for kind in goals}, settings, rng)
    else:
        made = {kind: _interpolate(data, kind, goal, settings, seed) for kind in goals}
    targets = np.repeat(list(made), [len(rows) for rows in made.values()])
    return data.with_more(make_valid(np.concatenate(list(made.values()))), targets)


def class_weights(data: Dataset, settings: Weighting) -> Array:
    groups = data.targets * (data.groups.max() + 1) + data.groups
    weights: Array = data.weights * np.bincount(groups, data.weights)[groups] ** -settings.group_power
    shares: Array = np.bincount(data.targets, data.weights)
    shares[shares > 0] **= 1 - settings.power
    if settings.benign_share:
        shares[0] = shares[1:].sum() * settings.benign_share / (1 - settings.benign_share)
    return np.asarray(weights * shares[data.targets] / np.bincount(data.targets, weights)[data.targets])


def _interpolate(data: Dataset, kind: int, goal: int, settings: Smote, seed: int) -> Array:
    own = data.values[data.targets == kind]
    if not (neighbours := min(settings.neighbours, len(own) - 1)):
        return np.repeat(own, goal - 1, axis=0)
    common = {"sampling_strategy": {kind: goal}, "random_state": seed}
    if isinstance(settings, Adasyn):
        try:
            return _added(ADASYN(n_neighbors=neighbours, **common), data)
        except RuntimeError, ValueError:
            log.info("%s has too few rows near other classes for ADASYN, so it gets SMOTE", data.classes[kind])
    return _added(SMOTE(k_neighbors=neighbours, **common), data)


def _added(sampler: SMOTE | ADASYN, data: Dataset) -> Array:
    return np.asarray(sampler.fit_resample(data.values, data.targets)[0][len(data) :])
