"""Find a table's labels, and turn them into classes."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from flowguard.compiled import Array
from flowguard.errors import FlowguardError
from flowguard.model.bundle import BENIGN, LONGEST_CLASS_NAME, NOT_IN_CLASS_NAMES
from flowguard.sources.feature_table.header import column_key
from flowguard.sources.feature_table.reader import Table

log = logging.getLogger("flowguard.trainer")

MAX_LABELS = 1000  # a confusion matrix has the square of this
_LABEL_NAME = re.compile(
    r".*labels?|label(name|id|num|binary|multi)|(binary|multi|x|sub)?(class|category)|target|y|verdict|family"
    r"|(is)?(attack|malicious|anomaly|intrusion|threat)s?(cat|category|type|name|class|family|flag|map)?"
)
_BENIGN_WORDS = ("normal", BENIGN, "0", "false", "no", "legitimate", "ok", "good", "clean", "background")
_ATTACK_WORDS = ("anomaly", "attack", "malicious", "abnormal", "1", "true", "yes")

# Papers differ on httptunnel and worm, which only the test set has.
_KDD_ATTACKS = {
    "DoS": "apache2 back land mailbomb neptune pod processtable smurf teardrop udpstorm",
    "Probe": "ipsweep mscan nmap portsweep saint satan probing",
    "R2L": "ftp_write guess_passwd imap multihop named phf sendmail snmpgetattack snmpguess spy warezclient "
    "warezmaster worm xlock xsnoop",
    "U2R": "buffer_overflow httptunnel loadmodule perl ps rootkit sqlattack xterm",
}
_UNSW_ATTACKS = "Analysis Backdoor DoS Exploits Fuzzers Generic Reconnaissance Shellcode Worms"
_CLASSES = {
    "nsl-kdd": {word: family for family, words in _KDD_ATTACKS.items() for word in [family.lower(), *words.split()]}
    | dict.fromkeys(_BENIGN_WORDS, "normal")
    | dict.fromkeys(_ATTACK_WORDS, "anomaly"),
    "unsw-nb15": {name.lower(): name for name in _UNSW_ATTACKS.split()}
    | {"backdoors": "Backdoor"}
    | dict.fromkeys(_BENIGN_WORDS, "Normal")
    | dict.fromkeys(_ATTACK_WORDS, "Attack"),
}


class Labels(NamedTuple):
    classes: list[str]  # those that the table has
    targets: Array
    groups: Array  # rows whose labels are written alike

    def indexes_in(self, known: Sequence[str]) -> tuple[list[str], Array]:
        """Number the rows by a model's classes. Return those, followed by any that it lacks."""
        classes, places = list(known), []
        for name in self.classes:
            keys = [other.lower() for other in classes]
            if name.lower() in keys:
                places.append(keys.index(name.lower()))
            elif name.lower() in _BENIGN_WORDS:
                places.append(0)
            else:
                places.append(len(classes))
                classes.append(name)
        return classes, np.array(places)[self.targets]


def is_label_name(column: str) -> bool:
    return bool(_LABEL_NAME.fullmatch(column_key(column)))


def is_any_attack(name: str) -> bool:
    return name.lower() in _ATTACK_WORDS


def find_label(table: Table, wanted: str | None) -> str | None:
    """Of several columns that are named like labels, take the one that tells the most classes apart."""
    if wanted:
        if not (column := table.find(wanted)):
            raise FlowguardError(f"{table.name}: there is no column {wanted}; it ends with {_last_columns(table)}")
        return column
    return max(
        (column for column in table.cells.columns if is_label_name(column) and (table.words(column) != "").any()),
        key=lambda column: (table.words(column).n_unique(), not table.holds_numbers(column)),
        default=None,
    )


def require_label(table: Table, wanted: str | None) -> str:
    if not (column := find_label(table, wanted)):
        raise FlowguardError(f"{table.name}: no labels; name their column with --label ({_last_columns(table)}?)")
    return column


def _last_columns(table: Table) -> str:
    return ", ".join(table.cells.columns[-3:])


def read_labels(table: Table, column: str) -> Labels:
    words = _with_benign_named(table, column)
    if len(blank := (words == "").arg_true()):
        raise FlowguardError(f"{table.name}:{table.lines[blank[0]]}: the row has no label in {column}")
    _, firsts, groups = np.unique(words.str.to_lowercase().rank("dense").to_numpy(), True, True)
    if len(firsts) > MAX_LABELS:
        raise FlowguardError(f"{table.name}: {column} has {len(firsts):,} values, and labels at most {MAX_LABELS:,}")
    known = _CLASSES.get(table.feature_set or "", {})
    if "2" in words:  # the classes are numbered, so 1 is not just any attack
        known = {}
    names = [
        known.get(word.lower()) or re.sub(f"[{NOT_IN_CLASS_NAMES}]", "_", word)[:LONGEST_CLASS_NAME]
        for word in words.gather(firsts)
    ]
    classes, places = np.unique(names, return_inverse=True)
    return Labels(classes.tolist(), places[groups], groups)


def _tidy(table: Table, column: str) -> pl.Series:
    """KDD'99 ends its labels with a full stop, and spreadsheets turn 1 into 1.0."""
    return table.words(column).str.normalize("NFKC").str.replace(r"^(\d+)[.,]0+$", "$1").str.strip_chars_end(".")


def _with_benign_named(table: Table, column: str) -> pl.Series:
    """Raw UNSW-NB15 and IoT-23 name only the attacks in one column, and say in another which rows are benign."""
    words = _tidy(table, column)
    for other in filter(is_label_name, table.cells.columns):
        verdicts = _tidy(table, other).str.to_lowercase()
        if verdicts.is_in(_BENIGN_WORDS + _ATTACK_WORDS).all():
            return words.set(words.is_in(("", "-")) & verdicts.is_in(_BENIGN_WORDS), BENIGN)
    is_unsw = table.feature_set == "unsw-nb15" and column_key(column) == "attackcat"
    return words.replace("", BENIGN) if is_unsw else words


def benign_first(labels: Labels, source: str) -> list[str]:
    sizes = Counter(dict(zip(labels.classes, np.bincount(labels.targets).tolist(), strict=True)))
    benign = [name for word in _BENIGN_WORDS for name in labels.classes if name.lower() == word]
    if not benign and len(sizes) > 1:
        benign = [sizes.most_common(1)[0][0]]
        log.warning("%s: no class is called normal or benign; taking the largest, %s, as that", source, *benign)
    return [*benign[:1], *(name for name in labels.classes if name not in benign)]
