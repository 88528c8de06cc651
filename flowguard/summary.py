"""Tell the user what became of the input."""

import logging
from collections import Counter
from pathlib import Path

import msgspec

from flowguard.errors import FlowguardError
from flowguard.files import replacing

log = logging.getLogger(__name__)

_HEADLINE = ("packets", "records", "flows", "flows_scored", "incidents")
_LOSSES = (
    "discarded_",
    "records_",
    "_evicted",
    "_late",
    "_repaired",
    "_setbacks",
    "_without_ports",
    "_drop",
    "_muted",
    "_held_back",
)
_LONGEST_SUMMARY_BYTES = 1 << 20


def check_replaceable(name: str | None) -> None:
    """Raise if the file holds anything but an earlier summary, as in `--summary *.pcap`."""
    if name and Path(name).is_file():
        with Path(name).open("rb") as file:
            content = file.read(_LONGEST_SUMMARY_BYTES)
        try:
            msgspec.json.decode(content or b"{}", type=dict[str, float])
        except msgspec.DecodeError, UnicodeDecodeError:
            raise FlowguardError(f"{name}: refusing to write over a file that is not a summary") from None


def report(totals: Counter[str], path: str | None, is_quiet: bool = False) -> None:
    """Write every counter to a file, if one is named. Log the main ones and any that show a loss."""
    if path:
        with replacing(path) as file:
            file.write(msgspec.json.format(msgspec.json.encode(dict(totals), order="sorted")) + b"\n")
    if is_quiet:  # an error follows, and is to be the only line
        return
    shown = [name for name in _HEADLINE if name in totals]
    shown += [name for name, count in totals.items() if count and any(mark in name for mark in _LOSSES)]
    log.info("%s", ", ".join(f"{name.replace('_', ' ')} {totals[name]:,}" for name in shown))
