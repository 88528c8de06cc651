"""Parse one log, as lines or as messages, and account for every record in it."""

import logging
from collections.abc import Callable, Iterable

import numpy as np

from flowguard.compiled import Array
from flowguard.config import InputConfig
from flowguard.counters import Counters
from flowguard.errors import FlowguardError
from flowguard.sources.logs.entry import ENTRY
from flowguard.sources.logs.layout import Layout, layout_of
from flowguard.sources.logs.rows import Rows
from flowguard.sources.logs.text import MARK_INVALID
from flowguard.tables.opaque import joined

log = logging.getLogger(__name__)

FAULTS_SHOWN = 5
MAX_APPLICATIONS = 4096
_FEWEST_ROWS, _MOST_ROWS = 64, 16_384  # read at once; few after a change of layout, in case another follows
_BAD_PER_GOOD = 9  # more than this is nearly all
_NO_APPLICATION = ("unknown", "failed", "(empty)")


class Applications:
    """The names that FLOW.application indexes."""

    def __init__(self) -> None:
        self._indexes = {"": 0}

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._indexes)

    def index(self, name: str) -> int:
        if name.lower() in _NO_APPLICATION or len(name) > 64 or not (name.isascii() and name.isprintable()):
            return 0
        if len(self._indexes) < MAX_APPLICATIONS:
            self._indexes.setdefault(name, len(self._indexes))
        return self._indexes.get(name, 0)


class Parser:
    """Takes up the layout of each header or JSON record that the current one cannot read.

    `on_bad` is given the line number and the cause of every bad record.
    """

    def __init__(
        self,
        name: str,
        config: InputConfig,
        counters: Counters,
        applications: Applications,
        on_bad: Callable[[int, str], None] | None = None,
    ) -> None:
        self.name, self.lines, self.good, self.bad, self.passed_over = name, 0, 0, 0, 0
        self.lacks_zone = False  # some time had none
        self._config, self._counters, self._applications = config, counters, applications
        self._on_bad = on_bad or self._warn
        self._layout: Layout | None = None
        self._good_rows: list[Array] = []  # of the last text
        self._rows_at_once, self._first_fault = _FEWEST_ROWS, ""
        counters.add("records", 0)

    def parse_messages(self, messages: Iterable[bytes | None]) -> tuple[Array, Array]:
        """Return the entries in some JSON messages, and the index of each one's message. These are lines 1 and on."""
        text = b"\n".join([*((message or b"null").replace(b"\n", b" ") for message in messages), b""])
        self.lines = 0
        entries = self.parse(text if text.isascii() else text.decode(errors=MARK_INVALID).encode())
        return entries, np.concatenate([np.empty(0, np.int64), *self._good_rows])

    def parse(self, text: bytes) -> Array:
        """Return the entries in some whole lines, as a LineBuffer gives them."""
        bounds = np.append(0, np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")) + 1)
        runs: list[Array] = []
        self._good_rows.clear()
        while len(bounds) > 1:
            if self._layout:
                used = self._read(text, bounds[: self._rows_at_once + 1], self._layout, runs)
            else:
                used = self._seek_layout(text[bounds[0] : bounds[1] - 1])
            self.lines, bounds = self.lines + used, bounds[used:]
        return runs[0] if len(runs) == 1 else joined(ENTRY, runs)

    def check(self) -> None:
        """Raise if nearly all records were bad. A few among many other events do not count."""
        if self.bad > _BAD_PER_GOOD * self.good and (self.bad > _BAD_PER_GOOD or not self.passed_over):
            share = f"{self.bad:,} of {self.bad + self.good:,} records are bad"
            raise FlowguardError(f"{self.name}: {share}; the first is on line {self._first_fault}")

    def _seek_layout(self, line: bytes) -> int:
        layout = layout_of(line)
        if layout and not layout.fault:
            self._layout, self._rows_at_once = layout, _FEWEST_ROWS
            return int(bool(layout.delimiter))  # a JSON record has yet to be read
        if layout:
            self._discard(0, "discarded_malformed", layout.fault)
        elif line.strip(b" \t,;") and not line.lstrip().startswith(b"#"):
            self._discard(0, "discarded_malformed", "it has no header that can be used")
        return 1

    def _read(self, text: bytes, bounds: Array, layout: Layout, runs: list[Array]) -> int:
        """Read up to the next change of layout. Return the number of lines used."""
        rows = Rows(text, bounds, layout, self._config, self._applications.index)
        used = len(bounds) - 1
        self._rows_at_once = min(4 * self._rows_at_once, _MOST_ROWS)
        for row in np.flatnonzero(rows.is_bad | rows.is_comment).tolist():
            line = text[bounds[row] : bounds[row + 1] - 1]
            found = layout_of(line)
            if found and found != layout:
                self._layout, used = None, row
                break
            is_header = found and found.delimiter
            if rows.is_bad[row] and not is_header and not line.startswith("\ufeff#".encode()):
                self._discard(row, *rows.fault(row))
        for counter, passed in rows.passed_over.items():
            if count := int(np.count_nonzero(passed[:used])):
                self.passed_over += count
                self._counters.add(counter, count)
                self._counters.add("records", count)
        runs.append(rows.entries[:used].compress(rows.is_good[:used]))
        self._good_rows.append(self.lines + np.flatnonzero(rows.is_good[:used]))
        self.good += len(runs[-1])
        self._counters.add("records", len(runs[-1]))
        self.lacks_zone |= bool(rows.lacks_zone[:used].any())
        return used

    def _discard(self, row: int, counter: str, cause: str) -> None:
        self.bad += 1
        self._counters.add("records")
        self._counters.add(counter)
        self._first_fault = self._first_fault or f"{self.lines + row + 1}: {cause}"
        self._on_bad(self.lines + row + 1, cause)

    def _warn(self, line: int, cause: str) -> None:
        if self.bad <= FAULTS_SHOWN:
            log.warning("%s:%d: skipped a record: %s", self.name, line, cause)
        elif self.bad == FAULTS_SHOWN + 1:
            log.warning("%s: more bad records are counted but not shown", self.name)
