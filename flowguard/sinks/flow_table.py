"""Lay flows and their features out as a table."""

from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from flowguard.background import in_background
from flowguard.compiled import Array
from flowguard.config import Config
from flowguard.counters import Counters
from flowguard.features.catalogue import Feature, FeatureSet, Rows
from flowguard.features.extraction import with_features
from flowguard.meter.record import FLOW, ORIGINATOR, OUTCOMES, RESPONDER, STATES, FlowBatch
from flowguard.packets.protocols import PROTOCOL_NAMES
from flowguard.sinks.identifiers import address_texts, community_ids
from flowguard.tables.opaque import joined

FORMAT_VERSION = 1
_SLICES_AT_ONCE = 16_384


def tabulate(
    batches: Iterable[FlowBatch], features: FeatureSet | None, config: Config, counters: Counters
) -> tuple[pl.DataFrame, Iterator[pl.DataFrame]]:
    """Return an empty table, for its columns, and the batches of rows."""
    nothing, enough = np.empty(0, FLOW), 0 if config.is_endless else _SLICES_AT_ONCE
    if features is None:
        finished = (batch._replace(flows=batch.flows.compress(batch.flows["final"])) for batch in batches)
        return flow_frame(nothing), (flow_frame(batch.flows) for batch in in_background(_gathered(finished, enough)))
    featured = with_features(in_background(_gathered(batches, enough // 2)), features, config, counters)
    empty = feature_frame(nothing, features.make_extractor(config, Counters())(nothing), features)
    return empty, (feature_frame(batch.flows, rows, features) for batch, rows in in_background(featured))


def _gathered(batches: Iterable[FlowBatch], enough: int) -> Iterator[FlowBatch]:
    """Making a table costs a millisecond or two, however short it is. The batches must be one sensor's."""
    held, count = [], 0
    for batch in batches:
        held.append(batch.flows)
        if (count := count + len(batch.flows)) >= enough:
            yield batch._replace(flows=joined(FLOW, held))
            held, count = [], 0
    if count:
        yield batch._replace(flows=joined(FLOW, held))


def flow_frame(flows: Array) -> pl.DataFrame:
    """One row for each record, which must be finished."""
    sides = flows["side"]
    return pl.DataFrame(identity(flows) | _summary(flows, sides["packets"], sides["bytes"]))


def feature_frame(flows: Array, rows: Rows, features: FeatureSet) -> pl.DataFrame:
    """The rows that a model would score. Those of slices count only what is new, so that they add up."""
    flows = flows.take(rows.picked)
    columns = identity(flows)
    if features.rows_are_slices:
        recent = flows["recent"]
        columns |= {"slice": pl.Series(flows["slice"])} | _summary(flows, recent["packets"], recent["bytes"])
    else:
        columns |= _from_sender(columns, pl.Series(flows["unsolicited"]))
    values = np.ascontiguousarray(rows.values.T)
    for feature, column in zip(features.features, values, strict=True):
        columns[feature.name] = _feature_column(feature, column)
    return pl.DataFrame(columns)


def _feature_column(feature: Feature, values: Array) -> pl.Series:
    column = pl.Series(values, nan_to_null=True)
    if feature.categories:
        return pl.Series(feature.categories).gather(column.cast(pl.UInt32))
    if feature.decimals is None:
        return column
    return column.round(feature.decimals) if feature.decimals else column.cast(pl.Int64)


def _from_sender(ends: dict[str, pl.Series], unsolicited: pl.Series) -> dict[str, pl.Series]:
    """The data sets' "source" columns describe the side that acted, so a row names it as the source."""
    opposite = {"src_ip": "dest_ip", "dest_ip": "src_ip", "src_port": "dest_port", "dest_port": "src_port"}
    return {name: ends[other].zip_with(unsolicited, ends[name]) for name, other in opposite.items()}


def identity(flows: Array) -> dict[str, pl.Series]:
    return {
        "flow_id": pl.Series(flows["flow_id"]),
        "start": pl.Series(flows["start"]).cast(pl.Datetime("us", "UTC")),
        "end": pl.Series(flows["end"]).cast(pl.Datetime("us", "UTC")),
        "src_ip": address_texts(flows["src"]),
        "src_port": pl.Series(flows["src_port"]),
        "dest_ip": address_texts(flows["dst"]),
        "dest_port": pl.Series(flows["dst_port"]),
    }


def _summary(flows: Array, packets: Array, sizes: Array) -> dict[str, pl.Series]:
    return {
        "proto": pl.Series(PROTOCOL_NAMES).gather(flows["proto"]),
        "state": pl.Series(STATES).gather(flows["state"]),
        "pkts_toserver": pl.Series(packets[:, ORIGINATOR]),
        "pkts_toclient": pl.Series(packets[:, RESPONDER]),
        "bytes_toserver": pl.Series(sizes[:, ORIGINATOR]),
        "bytes_toclient": pl.Series(sizes[:, RESPONDER]),
        "community_id": community_ids(flows),
        "outcome": pl.Series(OUTCOMES).gather(flows["outcome"]),
        "responder_first": pl.Series(flows["responder_first"]),
        "part": pl.Series(flows["part"]),
        "vlan": pl.Series(flows["vlan"][:, 0]).replace(0, None),
        "inner_vlan": pl.Series(flows["vlan"][:, 1]).replace(0, None),
        "format_version": pl.Series(np.full(len(flows), FORMAT_VERSION, np.uint8)),
    }
