"""Score a table: a prediction for each row, and metrics where it has labels."""

import logging
import re
from pathlib import Path

import numpy as np
import polars as pl

from flowguard.counters import Counters
from flowguard.files import replacing
from flowguard.model.scorer import RowScorer
from flowguard.sources.feature_table.reader import Table
from flowguard.terminal import printable
from trainer.metrics import Metrics, measure
from trainer.tables.labels import find_label
from trainer.tables.loading import rows_like

log = logging.getLogger("flowguard.trainer")

# A spreadsheet runs a cell that starts like a formula, quoted or not, and may split cells at a semicolon.
_FORMULA_START = re.compile(r"(^|;)(?=\s*(?:[=@]|[-+](?![\d.]+$)))")


def score_table(table: Table, scorer: RowScorer, label: str | None, predictions: Path | None) -> Metrics | None:
    model = scorer.description
    column = find_label(table, label or table.find(model.label_column or ""))
    data = rows_like(table, column, model) if column else None
    values = data.values if data else table.values(model.columns, model.vocabularies, Counters())
    probabilities = scorer.probabilities(values)
    verdicts = scorer.judge(probabilities)
    if predictions:
        names = pl.Series([_inert(name) for name in model.classes])
        columns = {"class": names.gather(verdicts.classes), "score": verdicts.scores.clip(0, 1)}
        columns |= {_inert(f"p_{name}"): share for name, share in zip(model.classes, probabilities.T, strict=True)}
        with replacing(predictions) as file:
            pl.DataFrame(columns).write_csv(file, float_precision=6)
    if data:
        return measure(data, verdicts.classes, model.classes)
    counts = zip(model.classes, np.bincount(verdicts.classes, minlength=len(model.classes)), strict=True)
    log.info("%s has no labels; predicted: %s", table.name, ", ".join(f"{name} {count:,}" for name, count in counts))
    return None


def _inert(name: str) -> str:
    return _FORMULA_START.sub(r"\1'", printable(name))
