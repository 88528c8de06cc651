"""Choose the training rows that a bundle carries."""

import logging
from typing import NamedTuple

import numpy as np

from trainer.dataset import Dataset
from trainer.recipes.settings import Weighting
from trainer.stages.balancing import class_weights

log = logging.getLogger("flowguard.trainer")

_BENIGN_ROWS, _FAMILY_ROWS = 9000, 2400
_ONE_CHECK_IN = 3
_EVEN_ORIGINS = Weighting(group_power=0.5)  # real tools are few beside the generated attacks, and matter more


class Rehearsal(NamedTuple):
    rehearsed: Dataset
    checks: Dataset


def choose_rehearsal(data: Dataset, seed: int) -> Rehearsal | None:
    recordings = data.recordings
    assert recordings is not None
    if scarce := [name for name, count in zip(data.classes, data.counts, strict=True) if count < _ONE_CHECK_IN]:
        log.info("the model will not suit --from, as it may carry no rows of %s", ", ".join(scarce))
        return None
    rng = np.random.default_rng(seed)
    order = np.argsort(rng.exponential(size=len(data)) / class_weights(data, _EVEN_ORIGINS))
    chosen, is_check = np.zeros((2, len(data)), bool)
    for kind in range(len(data.classes)):
        rows = order[data.targets[order] == kind][: _FAMILY_ROWS if kind else _BENIGN_ROWS]
        # Rows of one recording are alike, so they stay together where there are recordings enough.
        units = recordings[rows] if len(np.unique(recordings[rows])) >= _ONE_CHECK_IN else rows
        chosen[rows], is_check[rows] = True, np.isin(units, np.unique(units)[1::_ONE_CHECK_IN])
    return Rehearsal(data.take(chosen & ~is_check), data.take(is_check))
