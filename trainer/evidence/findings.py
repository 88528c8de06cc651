"""Score a finished bundle, as the sensor would, beside plain XGBoost."""

from dataclasses import dataclass, replace

import numpy as np

from flowguard.compiled import Array
from flowguard.model.bundle import Bundle
from flowguard.model.scorer import RowScorer
from trainer.dataset import Dataset
from trainer.metrics import Metrics, measure
from trainer.recipes.settings import Xgboost
from trainer.stages.classifiers import Epoch
from trainer.stages.selection import spearman
from trainer.stages.trees import boost, gain_shares

MODEL, BASELINE = "this model", "plain XGBoost"
_BASELINE_CELLS = 6_000_000  # a sample of a large corpus keeps the baseline quicker than the model


@dataclass(frozen=True)
class Findings:
    judged_on: str  # test, validation or training rows
    model: Metrics
    baseline: Metrics
    baseline_rows: int
    is_attack: Array
    scores: dict[str, Array]  # of the model and of the baseline
    history: list[Epoch]
    importance: dict[str, float]  # each column's share of the baseline's gain
    correlation: Array
    training_rows: dict[str, int]


def examine(
    bundle: Bundle, data: Dataset, judged: Dataset, judged_on: str, history: list[Epoch], rng: np.random.Generator
) -> Findings:
    verdicts = RowScorer(bundle)(judged.with_columns(bundle.description.columns).values)
    sample = data.sample(_BASELINE_CELLS // len(data.columns), rng)
    booster = boost(replace(sample, weights=np.ones(len(sample))), Xgboost(), rng)
    plain = booster.inplace_predict(np.nan_to_num(judged.values))
    plain = np.column_stack([1 - plain, plain]) if plain.ndim == 1 else plain
    return Findings(
        judged_on=judged_on,
        model=measure(judged, verdicts.classes, bundle.description.classes),
        baseline=measure(judged, plain.argmax(axis=1), data.classes),
        baseline_rows=len(sample),
        is_attack=judged.targets > 0,
        scores={MODEL: verdicts.scores, BASELINE: plain[:, 1:].sum(axis=1)},
        history=history,
        importance=dict(zip(data.columns, gain_shares(booster).tolist(), strict=True)),
        correlation=spearman(sample.values),
        training_rows=dict(zip(data.classes, data.counts.tolist(), strict=True)),
    )
