"""Score tables in `flowguard run`. Their rows need have no hosts or times, so each flagged one is an alert."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from flowguard.counters import Counters
from flowguard.errors import FlowguardError
from flowguard.incidents.eve import Alert, eve_row_alert
from flowguard.incidents.reasons import row_reasons
from flowguard.model.bundle import SHIPPED_MODEL, load_bundle
from flowguard.model.scorer import RowScorer
from flowguard.sources.capture import is_capture
from flowguard.sources.feature_table.header import LINES_TO_RECOGNISE, find_header
from flowguard.sources.streams import open_stream


def table_scorer(names: Sequence[str], model: str | None) -> RowScorer | None:
    """Return a scorer if the inputs are tables of features, and nothing if they are traffic."""
    if not names or not all(Path(name).is_file() for name in names):
        return None
    for name in names:
        with open_stream(name) as stream:
            if is_capture(stream.peek(4)):
                return None
    bundle = load_bundle(Path(model or SHIPPED_MODEL))
    if bundle.description.feature_set and not bundle.description.tables_only and not _is_data_set(names[0]):
        return None
    return RowScorer(bundle, model or "the shipped model")


def _is_data_set(name: str) -> bool:
    """An export of native features is not one: it is read as flows."""
    from flowguard.sources.logs.layout import layout_of
    from flowguard.sources.logs.reader import text_of

    try:
        head = next((text for text in text_of(name, is_probe=True, columns=()) if isinstance(text, bytes)), b"")
        if head.startswith(b"#separator") or layout_of(head.partition(b"\n")[0]):
            return False  # spares a flow log the loading of every feature set
        return find_header(head.decode().split("\n")[:LINES_TO_RECOGNISE], name).feature_set not in (None, "native")
    except FlowguardError:
        return False


def table_alerts(names: Sequence[str], scorer: RowScorer, sensor: str, counters: Counters) -> Iterator[Alert]:
    from flowguard.sources.feature_table.reader import read_table

    for table in map(read_table, names):
        values = table.values(scorer.description.columns, scorer.description.vocabularies, counters)
        verdicts = scorer(values)
        flagged = np.flatnonzero(verdicts.classes).tolist()
        for counter, count in (("records", len(table)), ("flows_scored", len(table)), ("incidents", len(flagged))):
            counters.add(counter, count)
        ends = {key: table.words(key) for key in ("src_ip", "dest_ip") if table.find(key)}
        for row, why in zip(flagged, row_reasons(scorer, values[flagged]), strict=True):
            name, hosts = scorer.classes[verdicts.classes[row]], {key: column[row] for key, column in ends.items()}
            yield eve_row_alert(
                row + 1, Path(table.name).name, name, verdicts.scores[row], why, hosts, sensor, scorer.id
            )
