"""Choose which of a table's columns a model may read."""

import logging
import re

from flowguard.compiled import Array
from flowguard.errors import FlowguardError
from flowguard.features.catalogue import feature_set
from flowguard.sources.feature_table.header import column_key
from flowguard.sources.feature_table.reader import Table
from trainer.tables.labels import is_label_name

log = logging.getLogger("flowguard.trainer")

# What a model would learn from these holds only in the lab where the data was made.
_LAB_BOUND = {
    "nsl-kdd": (
        "service",  # every HTTPS row is an attack, and nearly every SSH row
        # These spill over from the host that happened to be sorted before.
        *("dst_host_srv_count", "dst_host_srv_diff_host_rate", "dst_host_srv_serror_rate", "dst_host_srv_rerror_rate"),
    ),
    "unsw-nb15": (
        *("service", "proto"),  # TLS and all but six protocols are seen only in attacks
        *("sttl", "dttl", "ct_state_ttl"),  # the attackers were a fixed number of hops away
        *("stcpb", "dtcpb"),  # random numbers, by which a model can only remember rows
        *("sloss", "dloss"),  # the packets seem to have been captured twice
    ),
}
_IDENTIFIER = re.compile(
    r"(flow|row|u|community)?id|index|unnamed\d*|difficulty(level|score)?|ts|(start|end)(time)?|time(stamp)?|dataset"
    r"|(ipv[46])?(src|source|dst|dest|destination)(ip|addr|address)|id(orig|resp)h"
)
_TIME_OR_ADDRESS = (
    r"^(1\d{9}(\d{3}){0,3}([.,]\d+)?"  # since 1970, in seconds or finer
    r"|(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?/\d\d?/\d{4}).*"
    r"|(\d{1,3}\.){3}\d{1,3}|([[:xdigit:]]{0,4}:){2,7}[[:xdigit:]]{0,4})$"  # the last also fits MACs and 12:00:00
)
_MOST_WORDS, _MOST_TIMES_OR_ADDRESSES = 1000, 0.9


def input_columns(table: Table, label: str, is_benign: Array, all_columns: bool) -> list[str]:
    if not table.feature_set:
        return _own_columns(table, label, is_benign)
    features = [item for item in feature_set(table.feature_set).features if item.name != label]
    if not all_columns:
        lab_bound = _LAB_BOUND.get(table.feature_set, ())
        left_out = [item for item in features if item.from_packets == "unavailable" or item.name in lab_bound]
        features = [item for item in features if item not in left_out]
        if left_out:
            log.info("leaving out, so that the model suits packets: %s", ", ".join(item.name for item in left_out))
    if lacking := [item.name for item in features if not table.find(item.name)]:
        log.warning("%s: training without these columns, which it lacks: %s", table.name, ", ".join(lacking))
    return [item.name for item in features if item.name not in lacking]


def _own_columns(table: Table, label: str, is_benign: Array) -> list[str]:
    others = [column for column in table.cells.columns if column != label]
    left_out = [column for column in others if _is_no_input(table, column, is_benign)]
    if left_out:
        log.info("leaving out labels and identifiers: %s", ", ".join(left_out))
    if others == left_out:
        raise FlowguardError(f"{table.name}: no column is left to learn from")
    return [column for column in others if column not in left_out]


def _is_no_input(table: Table, column: str, is_benign: Array) -> bool:
    if is_label_name(column) or _IDENTIFIER.fullmatch(column_key(column)):
        return True
    words = table.words(column)
    filled = words.filter(~words.is_in(("", "-", "0")))
    if filled.str.contains(_TIME_OR_ADDRESS).sum() > _MOST_TIMES_OR_ADDRESSES * len(filled):
        return True
    benign_words, attack_words = words.filter(is_benign).unique(), words.filter(~is_benign).unique()
    is_text = not table.holds_numbers(column)
    # A label by another name has one value for just the benign rows.
    if len(benign_words) == 1 and benign_words[0] not in attack_words and (is_text or set(words) == {"0", "1"}):
        return True
    return is_text and words.n_unique() > min(_MOST_WORDS, len(table) // 2)


def vocabularies(table: Table, columns: list[str]) -> dict[str, list[str]]:
    """A feature set's own names come first, so that the sensor's indexes are the model's."""
    if table.feature_set:
        features = feature_set(table.feature_set).features
        known = {item.name: item.categories for item in features if item.categories and item.name in columns}
    else:
        known = {column: () for column in columns if not table.holds_numbers(column)}
    return {
        column: [*names, *sorted(set(table.words(column).str.to_lowercase().unique()) - {"", *map(str.lower, names)})]
        for column, names in known.items()
    }
