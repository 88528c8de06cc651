"""Say why the model flagged an incident's flows, in an admin's units."""

import functools
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from flowguard.compiled import Array, Record
from flowguard.features.catalogue import Feature
from flowguard.model.attribution import credits, random_orders
from flowguard.model.scorer import RowScorer, Scorer
from flowguard.model.usual import Usual
from flowguard.packets.addresses import format_address
from flowguard.packets.protocols import PROTOCOL_NAMES
from flowguard.packets.transport import has_ports

_MOST_REASONS = 3
_LEAST_CREDIT = 0.1  # in log-odds
_LEAST_SHARE = 0.1  # of the first reason's credit
_VALUES_AT_ONCE = 1 << 18
_UNKNOWN = Usual(np.nan, np.nan, np.nan)


def reasons(scorer: Scorer, sample: Array) -> list[str]:
    """Quote the features that earned most credit, each on another topic."""
    features, rows = scorer.feature_set.features, sample["features"]
    low, typical, high = (usual := _usual_table(scorer, tuple(scorer.feature_set.columns))).T
    walks = np.arange(len(orders := random_orders(len(features)))) % len(rows)
    # Values that are each common enough can still be an attack together.
    for suspects in ((rows < low) | (rows > high), abs(rows - typical) > 0):
        earned = credits(scorer.probabilities, rows[walks], typical, suspects[walks], orders).mean(0)
        if columns := _best_of_each_topic(features, earned):
            break
    quotes = []
    for column in columns:
        distances = np.where(suspects[:, column], abs(rows[:, column] - typical[column]), -1)
        flow = sample[distances.argmax()]
        quotes.append(_quote(features[column], flow, float(flow["features"][column]), Usual(*usual[column])))
    return quotes


def row_reasons(scorer: RowScorer, rows: Array) -> Iterator[list[str]]:
    """The same for each of some rows of a model's own columns, which are quoted by name. Each is rebuilt only once."""
    model = scorer.description
    features = tuple(
        Feature(name, "", name, categories=tuple(model.vocabularies.get(name, ()))) for name in model.columns
    )
    usual = _usual_table(scorer, tuple(model.columns))
    typical, order = usual[:, 1], random_orders(len(features))[0]
    at_once = max(1, _VALUES_AT_ONCE // len(features) ** 2)
    for part in (rows[first : first + at_once] for first in range(0, len(rows), at_once)):
        earned = credits(
            functools.partial(RowScorer.probabilities, scorer), part, typical, abs(part - typical) > 0, order
        )
        for row, gains in zip(part, earned, strict=True):
            columns = _best_of_each_topic(features, gains)
            yield [
                _quote_cell(features[column], float(row[column]), Usual(*usual[column].tolist())) for column in columns
            ]


@functools.lru_cache(2)
def _usual_table(scorer: RowScorer, columns: tuple[str, ...]) -> Array:
    return np.array([scorer.description.usual.get(name, _UNKNOWN) for name in columns], np.float32)


def _best_of_each_topic(features: tuple[Feature, ...], earned: Array) -> list[int]:
    topics: dict[str, list[int]] = defaultdict(list)
    for column in np.argsort(-earned, kind="stable")[: np.count_nonzero(earned > 0)].tolist():
        topics[features[column].topic or features[column].name].append(column)
    ranked = sorted(
        ((sum(earned[column] for column in columns), columns[0]) for columns in topics.values()), reverse=True
    )
    return [
        column for total, column in ranked[:_MOST_REASONS] if total >= max(_LEAST_CREDIT, _LEAST_SHARE * ranked[0][0])
    ]


def _quote(feature: Feature, flow: Record, value: float, usual: Usual) -> str:
    if feature.categories:
        return _quote_cell(feature, value, usual)
    meaning = feature.meaning[0].lower() + feature.meaning[1:] if feature.meaning[1].islower() else feature.meaning
    if feature.unit == "0 or 1":
        return f"{meaning}; usually not" if value else f"{meaning}: no; usually yes"
    norm = _norm(feature, value, usual)
    if not feature.phrase:
        unit = "" if feature.unit == "percent" or not feature.unit[0].isalpha() else f" {feature.unit}"
        return f"{meaning}: {amount(feature, value)}{unit}; usually {norm}"
    proto = int(flow["proto"])
    said = feature.phrase.format(
        value=amount(feature, value),
        sender=format_address(flow["sender"]),
        receiver=format_address(flow["receiver"]),
        port=f"port {flow['receiver_port']}" if has_ports(proto) else PROTOCOL_NAMES[proto],
    )
    return f"{said}; usually {norm}"


def _quote_cell(feature: Feature, value: float, usual: Usual) -> str:
    if names := dict(enumerate(feature.categories)):
        name, commonest = (names.get(int(index), "another") for index in (value, usual.typical))
        return f"{feature.name} is {name}; usually {commonest}"
    return f"{feature.name} is {amount(feature, value)}; usually {_norm(feature, value, usual)}"


def _norm(feature: Feature, value: float, usual: Usual) -> str:
    if value > usual.high > 0 == usual.typical and feature.unit == "percent":
        return f"none, and seldom over {amount(feature, usual.high)}"
    if value > usual.high:
        return f"at most {amount(feature, usual.high)}" if usual.high else "none"
    if value < usual.low:
        return f"at least {amount(feature, usual.low)}"
    return f"about {amount(feature, usual.typical)}"


def amount(feature: Feature, value: float) -> str:
    """Windows fade, so more than two digits would be false precision."""
    rounded = float(f"{value:.2g}")
    if rounded >= 10 or (feature.phrase and rounded > 0.5):
        return f"{rounded:,.0f}{'%' * (feature.unit == 'percent')}"
    return f"{round(rounded, 3):g}{'%' * (feature.unit == 'percent')}"
