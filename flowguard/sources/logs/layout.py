"""Tell a log's format, and where its columns are, from one line."""

import csv
from typing import NamedTuple

import msgspec

from flowguard.sources.logs.argus import BINETFLOW
from flowguard.sources.logs.cells import UNWANTED, folded
from flowguard.sources.logs.columns import Format
from flowguard.sources.logs.export import FLOW_TABLE
from flowguard.sources.logs.nfstream import NFSTREAM_CSV
from flowguard.sources.logs.suricata import EVE
from flowguard.sources.logs.zeek import CONN_LOG, OTHER_LOG

FORMATS = (EVE, CONN_LOG, BINETFLOW, NFSTREAM_CSV, FLOW_TABLE)
KNOWN_COLUMNS = sorted({folded(name) for kind in FORMATS for name in kind.columns})
_DELIMITERS = "\t,;|"
_ZEEK_HEADER = "#fields"
_LONGEST_HEADER = 1 << 16
_MARKS = {folded(mark): kind for kind in FORMATS for mark in kind.marks}


class Layout(NamedTuple):
    format: Format
    delimiter: str = ""  # none for JSON
    places: tuple[int, ...] = ()  # for each name in the header, its index among the format's columns
    fault: str = ""  # why a header cannot be used


def layout_of(line: bytes) -> Layout | None:
    """Recognise a header or a JSON record."""
    text = line.decode(errors="replace").lstrip("\ufeff \t")
    if text.startswith("{"):
        try:
            kind = _format_with(list(msgspec.json.decode(text)))
        except msgspec.DecodeError, RecursionError:
            return None
        return Layout(kind) if kind else None
    if len(text) > _LONGEST_HEADER or "\0" in text:
        return None
    delimiter = max(_DELIMITERS, key=text.count)
    names = next(csv.reader([text.replace("\r", " ")], delimiter=delimiter, skipinitialspace=True), [])
    is_zeek = names[:1] == [_ZEEK_HEADER]
    kind = _format_with(names := names[is_zeek:])
    if kind and (kind is CONN_LOG or not is_zeek):
        return _header_layout(kind, delimiter, names)
    return Layout(OTHER_LOG, delimiter, (UNWANTED,) * len(names)) if is_zeek and names else None


def _format_with(names: list[str]) -> Format | None:
    found = [_MARKS.get(folded(name)) for name in names]
    return next((kind for kind in FORMATS if any(kind is match for match in found)), None)


def _header_layout(kind: Format, delimiter: str, names: list[str]) -> Layout:
    header = [folded(name) for name in names]
    while not header[-1]:
        header.pop()
    if repeats := [name for name in kind.columns if header.count(folded(name)) > 1]:
        return Layout(kind, delimiter, fault=f"this {kind.name} repeats the column {', '.join(repeats)}")
    needs = (*kind.required, *kind.in_header, *kind.ports)
    if gaps := [need for need in needs if not any(folded(name) in header for name in need.split(" or "))]:
        plural = "s" * (len(gaps) > 1)
        return Layout(kind, delimiter, fault=f"this {kind.name} lacks the column{plural} {', '.join(gaps)}")
    indexes = {folded(name): index for index, name in enumerate(kind.columns)}
    return Layout(kind, delimiter, tuple(indexes.get(name, UNWANTED) for name in header))
