"""Labelled recordings: a corpus's manifest, or the inputs that a user names."""

import csv
import difflib
import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from flowguard.errors import FlowguardError
from flowguard.model.bundle import BENIGN, CLASS_NAME
from flowguard.packets.addresses import parse_address

log = logging.getLogger("flowguard.trainer")

MANIFEST_NAME = "MANIFEST.tsv"
MAX_MANIFEST_BYTES = 16 << 20
ANY_HOST = "*"
_SETS = ("attack", BENIGN)
_REQUIRED_COLUMNS = ("path", "set", "family", "origin", "attacker", "victim")
_ANSWERS = dict.fromkeys(("yes", "y", "true", "1"), True) | dict.fromkeys(("no", "n", "false", "0"), False)

Address = tuple[int, int]


@dataclass(frozen=True)
class Recording:
    """Flows from the attackers to the victims are the attack. An empty tuple means any host."""

    path: str
    family: str
    origin: str
    attackers: tuple[Address, ...] = ()
    victims: tuple[Address, ...] = ()
    is_carried: bool = False  # a bundle may hold some of its rows

    @property
    def is_attack(self) -> bool:
        return self.family != BENIGN


def named_recordings(benign: Iterable[str], attacks: Iterable[str]) -> list[Recording]:
    recordings = [Recording(path, BENIGN, path, is_carried=True) for path in benign]
    for attack in attacks:
        family, _, path = attack.partition("=")
        if not path:
            raise FlowguardError(f"--attack {attack}: expected FAMILY=INPUT, such as scan=nmap.pcap")
        recordings.append(Recording(path, _family(family, f"--attack {attack}"), path, is_carried=True))
    return recordings


def manifest_path(path: Path) -> Path:
    return path / MANIFEST_NAME if path.is_dir() else path


def read_manifest(path: Path) -> list[Recording]:
    """Read the scored attack and benign rows of a manifest, or of a folder's."""
    path = manifest_path(path)
    with path.open("rb") as file:
        content = file.read(MAX_MANIFEST_BYTES + 1)
    if len(content) > MAX_MANIFEST_BYTES:
        raise FlowguardError(f"{path}: a manifest may have at most {MAX_MANIFEST_BYTES:,} bytes")
    try:
        lines = re.split(r"\r\n?|\n", content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise FlowguardError(f"{path}: not a manifest: it is not UTF-8 text") from None
    rows = _rows(lines, path)
    for place, row in rows:
        # Other sets are passed over, so a slip of the pen would lose a recording without a word.
        name = row["set"].lower()
        is_slip = difflib.get_close_matches(name, _SETS, cutoff=0.7) if name else row["path"] and row["origin"]
        if is_slip and name not in _SETS:
            raise FlowguardError(f"{place}: the set must be attack or benign, not {row['set']!r}")
    if others := Counter(row["set"] for _, row in rows if row["set"] and row["set"].lower() not in _SETS):
        log.info("%s: passed over %d rows of other sets: %s", path, others.total(), ", ".join(others))
    recordings = [
        _recording(row, path.parent, place)
        for place, row in rows
        if row["set"].lower() in _SETS and _answer(row, "scored", True, place)
    ]
    if not recordings:
        raise FlowguardError(f"{path}: no row is a scored attack or benign recording")
    return recordings


def _rows(lines: list[str], path: Path) -> list[tuple[str, dict[str, str]]]:
    for number, line in enumerate(lines):
        for separator in "\t,;":
            names = [name.strip(' "').lower() for name in line.split(separator)]
            if "path" in names and len(names) > 1:
                return _rows_under(names, lines[number + 1 :], separator, path, number + 1)
    raise FlowguardError(f"{path}: not a manifest: no header has the columns {', '.join(_REQUIRED_COLUMNS)}")


def _rows_under(
    names: list[str], lines: list[str], separator: str, path: Path, header_line: int
) -> list[tuple[str, dict[str, str]]]:
    if wrong := [name for name in _REQUIRED_COLUMNS if names.count(name) != 1]:
        raise FlowguardError(f"{path}:{header_line}: these columns are missing or repeated: {', '.join(wrong)}")
    reader, rows = csv.reader(lines, delimiter=separator), []
    try:
        for number, cells in enumerate(reader, 1):
            place = f"{path}:{header_line + number}"
            if reader.line_num > number:  # it has swallowed the rows that follow
                raise FlowguardError(f"{place}: a quote is not closed on its own line")
            if "".join(cells[len(names) :]).strip():
                raise FlowguardError(f"{place}: the row has {len(cells)} fields, not {len(names)}")
            if any(cells):
                rows.append((place, dict.fromkeys(names, "") | dict(zip(names, map(str.strip, cells), strict=False))))
    except csv.Error as error:
        raise FlowguardError(f"{path}:{header_line + reader.line_num}: {error}") from None
    return rows


def _answer(row: dict[str, str], column: str, default: bool, place: str) -> bool:
    if (text := row.get(column, "")) and text.lower() not in _ANSWERS:
        raise FlowguardError(f"{place}: {column} must be yes or no, not {text!r}")
    return _ANSWERS.get(text.lower(), default)


def _recording(row: dict[str, str], folder: Path, place: str) -> Recording:
    if not row["path"] or not (folder / row["path"]).exists():
        raise FlowguardError(f"{place}: there is no file {folder / row['path']}")
    path, origin = str(folder / row["path"]), row["origin"] or row["path"]
    is_carried = _answer(row, "carry", False, place)
    if row["set"].lower() == BENIGN:
        return Recording(path, BENIGN, origin, is_carried=is_carried)
    try:
        attackers, victims = (
            ()
            if row[column] in (ANY_HOST, "")
            else tuple(parse_address(text.strip()) for text in row[column].split(","))
            for column in ("attacker", "victim")
        )
    except ValueError as error:
        raise FlowguardError(f"{place}: {error}") from None
    if not attackers and not victims:
        raise FlowguardError(f"{place}: an attack needs an attacker or a victim")
    return Recording(path, _family(row["family"], place), origin, attackers, victims, is_carried)


def _family(text: str, place: str) -> str:
    family = text.strip().lower()
    if family == BENIGN or not re.match(CLASS_NAME, family):
        raise FlowguardError(f"{place}: {text!r} cannot name an attack family; use letters, digits, _ and -")
    return family


def split_by_origin(recordings: Sequence[Recording], names: str) -> tuple[list[Recording], list[Recording]]:
    """Return the recordings of some origins, given with commas between them, and the others."""
    origins = {name.strip() for name in names.split(",")} - {""}
    if unknown := origins - {recording.origin for recording in recordings}:
        raise FlowguardError(f"no recording has the origin {', '.join(sorted(unknown))}")
    return (
        [recording for recording in recordings if recording.origin in origins],
        [recording for recording in recordings if recording.origin not in origins],
    )
