"""Score messages that are features already. They need have no hosts, so each flagged one is an alert."""

import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from flowguard.counters import Counters
from flowguard.features.catalogue import feature_set
from flowguard.incidents.eve import Alert, eve_row_alert, timestamp
from flowguard.incidents.reasons import row_reasons
from flowguard.kafka.messages import Message
from flowguard.model.bundle import SHIPPED_MODEL, Bundle, load_bundle
from flowguard.model.scorer import RowScorer, Scorer
from flowguard.packets.timestamps import LATEST_TIME
from flowguard.sources.feature_table.header import column_key, recognise

_LARGEST = float(np.finfo(np.float32).max)
_SHOWN, _LONGEST_TEXT = 8, 64
_HOSTS = ("src_ip", "dest_ip")


class VectorScorer(Scorer):
    """A model that needs columns which no flow gives."""

    def __init__(self, bundle: Bundle, name: str) -> None:
        RowScorer.__init__(self, bundle, name)
        self.feature_set = feature_set(bundle.description.feature_set or "native")


def load_worker_scorer(path: str | None) -> Scorer:
    bundle = load_bundle(Path(path or SHIPPED_MODEL))
    is_for_vectors = bundle.description.tables_only or not bundle.description.feature_set
    return (VectorScorer if is_for_vectors else Scorer)(bundle, path or "the shipped model")


def score_vectors(
    vectors: Sequence[tuple[Message, dict[str, Any]]], scorer: Scorer, sensor: str, counters: Counters
) -> tuple[list[Alert], list[tuple[Message, str]]]:
    """Return the alerts, and the messages that are no vectors for this model."""
    columns = tuple(scorer.description.columns)
    indexes = {
        column: {word.lower(): index for index, word in enumerate(words)}
        for column, words in scorer.description.vocabularies.items()
    }
    good, rows, bad = [], [], []
    for message, fields in vectors:
        try:
            keys, hosts = _match(tuple(fields), columns)
            rows.append([_value(key, fields[key], indexes.get(name)) for name, key in zip(columns, keys, strict=True)])
            good.append((message, {name: str(fields[key])[:_LONGEST_TEXT] for name, key in hosts.items()}))
        except ValueError as error:
            bad.append((message, str(error)))
    values = np.array(rows, np.float32).reshape(-1, len(columns))
    classes, scores = scorer.judge(RowScorer.probabilities(scorer, values))
    alerts = []
    for row, why in zip(np.flatnonzero(classes).tolist(), row_reasons(scorer, values[classes != 0]), strict=True):
        (message, hosts), name = good[row], scorer.classes[classes[row]]
        place = f"{message.topic}, partition {message.partition}"
        alert = eve_row_alert(message.offset, place, name, scores[row], why, hosts, sensor, scorer.id)
        alerts.append(alert | {"timestamp": timestamp(min(max(message.timestamp * 1000, 0), LATEST_TIME))})
    is_name, is_odd = np.isin(columns, list(indexes)), np.isnan(values)
    counters.add("rows_with_unknown_names", int((is_odd & is_name).any(axis=1).sum()))
    counters.add("rows_with_missing_numbers", int((is_odd & ~is_name).any(axis=1).sum()))
    for counter, count in (("rows_scored", len(good)), ("flows_scored", len(good)), ("incidents", len(alerts))):
        counters.add(counter, count)
    return alerts, bad


@functools.lru_cache(16)
def _match(keys: tuple[str, ...], columns: tuple[str, ...]) -> tuple[list[str], dict[str, str]]:
    """Return a message's key for each of the model's columns, and for each host that it names."""
    names, kind = recognise(list(keys))
    given = dict(zip(map(column_key, names), keys, strict=True))
    lacking = [column for column in columns if column_key(column) not in given]
    if 2 * len(lacking) > len(columns) and kind:
        raise ValueError(f"it holds {kind} features, and the model is not trained on those")
    if 2 * len(lacking) > len(columns):
        raise ValueError("not a Zeek conn record, an EVE event or a vector of the model's features")
    if lacking:
        more = f" and {len(lacking) - _SHOWN} more" * (len(lacking) > _SHOWN)
        raise ValueError(f"the model needs features that it lacks: {', '.join(lacking[:_SHOWN])}{more}")
    hosts = {name: given[column_key(name)] for name in _HOSTS if column_key(name) in given}
    return [given[column_key(column)] for column in columns], hosts


def _value(key: str, value: Any, indexes: dict[str, int] | None) -> float:
    """As in a table, a name that the model has not seen and a missing number are NaN."""
    if indexes is not None:
        return indexes.get(str(value).strip().lower(), math.nan)
    if value is None or value == "":
        return math.nan
    try:
        if abs(number := float(value)) <= _LARGEST:
            return number
    except TypeError, ValueError, OverflowError:
        pass
    raise ValueError(f"{key[:_LONGEST_TEXT]} is {str(value)[:_LONGEST_TEXT]!r}, not a finite number")
