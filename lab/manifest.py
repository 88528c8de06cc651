"""The list of a folder's captures, as `flowguard train --corpus` reads it."""

import csv
from pathlib import Path

_NAME = "MANIFEST.tsv"
_COLUMNS = ("path", "set", "family", "scored", "carry", "origin", "attacker", "victim", "licence", "notes")

Row = dict[str, str]


def manifest_row(path: str, family: str, origin: str, attacker: str, victim: str, notes: str) -> Row:
    kind = "benign" if family == "benign" else "attack"
    return dict(zip(_COLUMNS, (path, kind, family, "yes", "yes", origin, attacker, victim, "MIT", notes), strict=True))


def read_rows(folder: Path) -> list[Row]:
    manifest = folder / _NAME
    return list(csv.DictReader(manifest.read_text().splitlines(), delimiter="\t")) if manifest.exists() else []


def write_rows(folder: Path, rows: list[Row]) -> None:
    """Any further columns, which a user may have added, are kept."""
    columns = dict.fromkeys([*_COLUMNS, *(column for row in rows for column in row)])
    with (folder / _NAME).open("w", newline="") as file:
        writer = csv.DictWriter(file, columns, delimiter="\t", lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
