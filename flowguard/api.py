"""flowguard from Python. docs/python.md has examples. Nothing outside this module is promised to stay as it is."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, get_args

import msgspec
import numpy as np
import polars as pl

from flowguard.config import Config, load_config
from flowguard.counters import Counters
from flowguard.errors import FlowguardError
from flowguard.features.catalogue import FeatureSetName, Rows, feature_set
from flowguard.features.extraction import make_featurer, with_features
from flowguard.incidents.eve import Alert
from flowguard.kafka.messages import Decoder, Message
from flowguard.meter.record import FLOW, FlowBatch
from flowguard.model.scorer import Scorer, Verdicts, load_scorer
from flowguard.mutes.file import mutes_for
from flowguard.pipeline import Detector
from flowguard.sinks.flow_table import identity, tabulate
from flowguard.sources.inputs import Inputs
from flowguard.sources.logs.parser import Applications
from flowguard.sources.logs.timeline import Timeline
from flowguard.watch import Policy, Watch

__all__ = ["Alert", "FlowguardError", "Outcome", "Stream", "detect", "flows", "score"]

Name = str | os.PathLike[str]
_NO_FLOWS = FlowBatch("", np.empty(0, FLOW), 0)


def detect(*inputs: Name, model: Name | None = None, config: Name | None = None) -> Iterator[Alert]:
    """Yield the EVE alerts for some captures or flow logs, as `flowguard run` writes them."""
    settings, counters = _settings(config, model), Counters()
    source, policy = _open(inputs, settings, counters), _policy(settings)
    batches = source.flows_for(policy.scorer.feature_set)
    yield from Detector(policy, settings, counters).detect(batches)
    source.check()


def flows(*inputs: Name, features: FeatureSetName | None = None, config: Name | None = None) -> pl.DataFrame:
    """Return the table that `flowguard flows` writes."""
    if features not in (None, *(known := get_args(FeatureSetName))):
        raise FlowguardError(f"features is {features!r}, and must be one of {', '.join(known)}")
    settings, counters = _settings(config), Counters()
    source, chosen = _open(inputs, settings, counters), feature_set(features) if features else None
    empty, frames = tabulate(source.flows_for(chosen), chosen, settings, counters)
    table = pl.concat([empty, *frames])
    source.check()
    return table


def score(*inputs: Name, model: Name | None = None, config: Name | None = None) -> pl.DataFrame:
    """Return a row for each time that a flow is scored: its ends and times, its `family` and its `score`."""
    settings, counters = _settings(config, model), Counters()
    source, scorer = _open(inputs, settings, counters), load_scorer(settings.model)
    features = scorer.feature_set
    featured = with_features(source.flows_for(features), features, settings, counters)
    table = pl.concat([_no_scores(scorer), *(_scores(batch, rows, scorer) for batch, rows in featured)])
    source.check()
    return table


class Outcome(NamedTuple):
    flows: pl.DataFrame  # as `score` gives them, in the order of the records, with each one's index as `record`
    alerts: list[Alert]
    rejected: dict[int, str]  # for each record that could not be read, the cause


class Stream:
    """Scores one sensor's Zeek conn records or EVE flow events as they come. Use it from one thread at a time."""

    def __init__(self, *, model: Name | None = None, config: Name | None = None, sensor: str | None = None) -> None:
        settings, counters, applications = _settings(config, model, sensor), Counters(), Applications()
        policy = _policy(settings)
        self._scorer, self._watch = policy.scorer, Watch(policy, counters)
        self._decoder = Decoder("the records", settings, applications)
        self._timeline = Timeline(settings.sensor_name, settings.input.batch_size, counters, applications)
        self._add_features = make_featurer(policy.scorer.feature_set, settings, counters)
        self._records = 0

    def feed(self, records: Iterable[Mapping[str, Any] | bytes | str]) -> Outcome:
        """Take records as mappings or as JSON. Windows and incidents go on from the calls before."""
        if isinstance(records, Mapping | bytes | str):
            raise TypeError("feed takes a list of records, not one record")
        messages = [Message("", 0, index, value=_as_json(record)) for index, record in enumerate(records)]
        found = self._decoder.sort(messages)
        rejected = {message.offset: cause for message, cause in found.bad}
        foreign = [*found.batches, *(message for message, _ in found.vectors)]
        rejected |= {message.offset: "not a Zeek conn record or an EVE event" for message in foreign}
        # The timeline reorders the records, so each travels under its own index.
        ids = found.entries["flow_id"].copy()
        found.entries["flow_id"] = np.arange(1, len(ids) + 1)
        tables = [_no_scores(self._scorer).with_columns(record=pl.Series(dtype=pl.Int64))]
        alerts: list[Alert] = []
        for fed in [*self._timeline.feed(found.entries), *self._timeline.flush()]:
            entries = fed.flows["flow_id"] - 1
            fed.flows["flow_id"] = np.where(ids[entries], ids[entries], self._records + 1 + found.places[entries])
            batch, rows = self._add_features(fed)
            verdicts, places = self._scorer(rows.values), found.places[entries[rows.picked]]
            tables.append(_scores(batch, rows, self._scorer, verdicts).with_columns(record=places))
            alerts += self._watch.feed(batch, rows, verdicts)
        self._records += len(messages)
        return Outcome(pl.concat(tables).sort("record"), alerts, dict(sorted(rejected.items())))

    def finish(self) -> list[Alert]:
        """End the incidents that are still open."""
        return list(self._watch.finish())


def _settings(config: Name | None, model: Name | None = None, sensor: str | None = None) -> Config:
    return load_config(Path(config) if config else None, model=os.fspath(model) if model else None, sensor=sensor)


def _open(inputs: Iterable[Name], settings: Config, counters: Counters) -> Inputs:
    return Inputs([os.fspath(name) for name in inputs], settings, counters)


def _policy(settings: Config) -> Policy:
    return Policy(load_scorer(settings.model), settings.incidents, mutes_for(settings))


def _as_json(record: Mapping[str, Any] | bytes | str) -> bytes:
    if isinstance(record, bytes | bytearray | str):
        return record.encode(errors="replace") if isinstance(record, str) else record
    fields = dict(record) if isinstance(record, Mapping) else record
    try:
        return msgspec.json.encode(fields, enc_hook=str)
    except UnicodeEncodeError:  # json.loads lets half of a surrogate pair through
        return json.dumps(fields, default=str).encode()


def _scores(batch: FlowBatch, rows: Rows, scorer: Scorer, verdicts: Verdicts | None = None) -> pl.DataFrame:
    classes, scores = verdicts or scorer(rows.values)
    columns = {"family": pl.Series(scorer.classes).gather(classes), "score": pl.Series(scores.clip(0, 1))}
    return pl.DataFrame(identity(batch.flows.take(rows.picked)) | columns)


def _no_scores(scorer: Scorer) -> pl.DataFrame:
    columns = len(scorer.feature_set.features)
    return _scores(_NO_FLOWS, Rows(np.empty(0, np.int64), np.empty((0, columns), np.float32)), scorer)
