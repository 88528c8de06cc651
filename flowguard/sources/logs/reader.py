"""Read flow logs, whole or as they grow, as one stream of flows."""

import collections
import contextlib
import itertools
import logging
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from flowguard.background import in_background
from flowguard.compiled import Array
from flowguard.config import InputConfig
from flowguard.counters import Counters
from flowguard.errors import FlowguardError
from flowguard.meter.record import FlowBatch
from flowguard.sources.logs.layout import KNOWN_COLUMNS, layout_of
from flowguard.sources.logs.parser import Applications, Parser
from flowguard.sources.logs.text import CHUNK_BYTES, lines_of
from flowguard.sources.logs.timeline import Timeline
from flowguard.sources.logs.zeek import OTHER_LOG
from flowguard.sources.merge import merge_by_time
from flowguard.sources.streams import Stream, open_stream
from flowguard.sources.worker import output_of

log = logging.getLogger(__name__)

# Runs of whole lines. A source that is followed also gives these two signs.
Text = Iterator[bytes | str]
CAUGHT_UP, NEW_FILE = "caught up", "new file"

POLL_SECONDS = 0.2
PARQUET_MAGIC = b"PAR1"
_PARQUET_WORKER = Path(__file__).with_name("parquet_worker.py")
LINES_TO_RECOGNISE = 100
_PROBE_BYTES = 1 << 16
_BAD_TO_GIVE_UP = 1000  # while following; a whole input is judged at its end


class ForeignInputError(FlowguardError):
    """The input is no flow log at all, as opposed to a faulty one."""


def text_of(
    name: str, pipe: Stream | None = None, is_probe: bool = False, columns: Sequence[str] = KNOWN_COLUMNS
) -> Text:
    """Of a Parquet file, give these columns, or all if it has none of them."""
    chunk_bytes = _PROBE_BYTES if is_probe else CHUNK_BYTES
    with pipe or open_stream(name) as stream:
        if stream.peek(len(PARQUET_MAGIC)) != PARQUET_MAGIC:
            yield from lines_of(stream, chunk_bytes)
            if stream.is_cut_off and not is_probe:
                log.warning("%s: the compressed data is cut off", stream.name)
        elif pipe:
            raise FlowguardError(f"{stream.name}: Parquet can be read only from a file")
        else:
            with output_of(_PARQUET_WORKER, [name, *columns], f"{name}: the Parquet file cannot be read") as csv:
                yield from lines_of(Stream(name, csv), chunk_bytes)


def recognised(name: str, text: Text) -> Text:
    """Pass text on, but only once one of its first lines has shown it to be a flow log."""
    held: list[bytes] = []
    lines = 0
    for chunk in text:
        if isinstance(chunk, str):
            yield chunk
            continue
        held += [chunk] if chunk else []
        for line in chunk.split(b"\n", LINES_TO_RECOGNISE - lines)[:-1]:
            lines += 1
            if layout := layout_of(line):
                if layout.fault:
                    raise FlowguardError(f"{name}:{lines}: {layout.fault}")
                if layout.format is OTHER_LOG:
                    raise ForeignInputError(f"{name}: a Zeek log, but not conn.log")
                yield from itertools.chain(held, text)
                return
        if lines == LINES_TO_RECOGNISE:
            break
    if held:
        raise ForeignInputError(f"{name}: {_why_foreign(b''.join(held))}")


def _why_foreign(text: bytes) -> str:
    if b"\0" in text[:1024]:
        return "not a pcap or pcapng capture, and not the UTF-8 text of a flow log"
    if text.startswith((b"flow_id,start,end,", b'{"flow_id":')):
        return "an export of a data set's features cannot be read back as flows"
    if text.lstrip().startswith((b"{", b"[")):
        return "JSON, but not Zeek conn.log, EVE or exported flows with one record on each line"
    return "not a pcap or pcapng capture, or a flow log with a header from Zeek, Argus, nfstream or flowguard"


def why_not_a_log(name: str) -> ForeignInputError | None:
    """Look at how a file begins. A log that lacks a column raises its fault."""
    try:
        next(recognised(name, text_of(name, is_probe=True)))
    except StopIteration:
        return ForeignInputError(f"{name}: the input is empty")
    except ForeignInputError as cause:
        return cause
    return None


class LogReader:
    """A fault ends only its own log, and is added to `faults`."""

    def __init__(self, sensor: str, config: InputConfig, counters: Counters, faults: list[FlowguardError]) -> None:
        self._config, self._counters, self._faults = config, counters, faults
        self._applications = Applications()
        self._timeline = Timeline(sensor, config.batch_size, counters, self._applications)
        self._parsers: list[Parser] = []
        self._has_told_zone = config.utc_offset_hours is not None

    def first_time(self, name: str) -> int:
        """When a file's first records began, so that it need not be opened until then."""
        parser = Parser(name, self._config, Counters(), Applications(), lambda *_: None)
        with contextlib.suppress(FlowguardError):
            for chunk in itertools.islice(text_of(name, is_probe=True), 64):
                if isinstance(chunk, bytes) and len(entries := parser.parse(chunk)):
                    return int(entries["start"].min())
        return 0

    def read(self, logs: Sequence[tuple[int, str, Text]]) -> Iterator[FlowBatch]:
        """Merge whole logs, each given with its first time and its name."""
        timed = [(first, (run for run in self._entries(name, text) if run is not None)) for first, name, text in logs]
        if len(timed) == 1:
            runs: Iterable[Array] = timed[0][1]
        else:
            runs = merge_by_time(((first, _with_merge_times(first, runs)) for first, runs in timed), "merge_time")
        for entries in in_background(runs):
            yield from self._timeline.feed(entries)
        yield from self._timeline.flush()
        if not self._faults and not any(parser.good for parser in self._parsers):
            self._tell_no_flows()

    def follow(self, logs: Sequence[tuple[str, Text]], stop: threading.Event) -> Iterator[FlowBatch]:
        """Read growing logs until all have ended. It is for each to end when `stop` is set."""
        sources = [self._entries(name, text) for name, text in logs]
        while sources:
            behind = collections.deque(sources)
            while behind:
                try:
                    entries = next(source := behind.popleft())
                except StopIteration:
                    sources.remove(source)
                    if sources and self._faults:  # the run goes on, and would tell it only at its end
                        self._counters.set_problem("input", f"a log is no longer read: {self._faults[-1]}")
                    continue
                if entries is not None:
                    behind.append(source)
                    yield from self._timeline.feed(entries)
            yield from self._timeline.wait(time.monotonic_ns() // 1000)
            stop.wait(POLL_SECONDS if sources else 0)

    def _entries(self, name: str, text: Text) -> Iterator[Array | None]:
        """Parse one log. None says that it has no more just now."""
        parser = Parser(name, self._config, self._counters, self._applications)
        self._parsers.append(parser)
        try:
            for chunk in recognised(name, text):
                if isinstance(chunk, bytes):
                    yield parser.parse(chunk)
                    self._tell_zone(parser)
                elif chunk == NEW_FILE:
                    parser.lines = 0
                else:
                    if parser.bad >= _BAD_TO_GIVE_UP:
                        parser.check()
                    yield None
            parser.check()
        except FlowguardError as fault:
            self._faults.append(fault)
        except OSError as error:  # such as a rotation to a file that we may not read
            self._faults.append(FlowguardError(f"{name}: {error.strerror}"))

    def _tell_zone(self, parser: Parser) -> None:
        if parser.lacks_zone and not self._has_told_zone:
            self._has_told_zone = True
            log.warning("%s: times have no zone, and are read as UTC; to change that, use --utc-offset", parser.name)

    def _tell_no_flows(self) -> None:
        name = self._parsers[0].name if len(self._parsers) == 1 else "the input"
        if others := sum(parser.passed_over for parser in self._parsers):
            self._faults.append(FlowguardError(f"{name}: none of its {others:,} records is an IP flow"))
        else:
            log.warning("%s: it holds no flow records", name)


def _with_merge_times(previous: int, runs: Iterable[Array]) -> Iterator[Array]:
    """Time each entry by the earlier of two starts, so that one in the far future does not hold its log back."""
    for entries in runs:
        if len(entries):
            starts = entries["start"]
            entries["merge_time"] = np.minimum(starts, np.append(previous, starts[:-1]))
            previous = int(starts[-1])
            yield entries
