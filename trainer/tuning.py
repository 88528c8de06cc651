"""Bayesian search over the ranges that a recipe gives."""

import logging

import numpy as np
import optuna

from flowguard.errors import FlowguardError
from trainer.dataset import Dataset
from trainer.fitting import fit
from trainer.recipes.loading import changed
from trainer.recipes.settings import Recipe

log = logging.getLogger("flowguard.trainer")

_JUDGING_SHARE = 0.2
_RANDOM_TRIALS = 4


def tune(data: Dataset, recipe: Recipe, trials: int, seed: int) -> Recipe:
    """Return the recipe with the best macro-F1 on a part of these rows, which may be the one given."""
    if not recipe.search:
        raise FlowguardError("--tune needs a recipe with a `search` section")
    for name, (low, high) in recipe.search.items():
        if low > high:
            raise FlowguardError(f"search: the range of {name} must begin with its lower end")
        for end in (low, high):
            changed(recipe, {name: end})
    known, held = data.split(_JUDGING_SHARE, np.random.default_rng(seed))
    if not held.counts[0] or not held.counts[1:].any():
        raise FlowguardError("--tune needs ten different rows or recordings of benign traffic, and ten of some attack")

    def score(settings: dict[str, float]) -> float:
        result = fit(known, changed(recipe, settings), seed).measure(held).macro_f1
        shown = ", ".join(f"{name} {value:.4g}" for name, value in settings.items())
        log.info("macro-F1 %.4f with %s", result, shown or "the recipe as it is")
        return result

    untuned = score({})
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=seed % 2**32, n_startup_trials=_RANDOM_TRIALS)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.optimize(
        lambda trial: score({name: _suggest(trial, name, *recipe.search[name]) for name in recipe.search}), trials
    )
    return changed(recipe, study.best_params) if study.best_value > untuned else recipe


def _suggest(trial: optuna.Trial, name: str, low: float, high: float) -> float:
    is_wide = high >= 10 * low > 0
    if isinstance(low, int) and isinstance(high, int):
        return trial.suggest_int(name, low, high, log=is_wide)
    return trial.suggest_float(name, low, high, log=is_wide)
