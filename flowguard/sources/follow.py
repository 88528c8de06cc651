"""Tail a growing log through rotation."""

import logging
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from flowguard.errors import FlowguardError
from flowguard.files import STANDARD_STREAM
from flowguard.sources.bookmark import TAIL_BYTES, Bookmark, Place
from flowguard.sources.capture import is_capture
from flowguard.sources.logs.layout import layout_of
from flowguard.sources.logs.reader import CAUGHT_UP, LINES_TO_RECOGNISE, NEW_FILE, PARQUET_MAGIC, Text
from flowguard.sources.logs.text import CHUNK_BYTES, LineBuffer
from flowguard.sources.streams import is_readable, open_stream

log = logging.getLogger(__name__)

_NOT_FOLLOWABLE = "only a flow log in plain text can be followed"
_HEAD_BYTES = 1 << 17
_LONGEST_DELAY_SECONDS = 1
_PIPE_LULL_SECONDS = 0.02  # a pipe holds little, so a busy one is often empty for a moment


def check_followable(name: str) -> None:
    with open_stream(name) as stream, Path(name).open("rb") as file:
        head = stream.peek(4)
        if is_capture(head) or head == PARQUET_MAGIC or head != file.read(4):
            raise FlowguardError(f"{name}: {_NOT_FOLLOWABLE}")


def follow_file(name: str, stop: threading.Event, bookmark: Bookmark) -> Text:
    """Yield a file from the bookmark on, and then each that takes its name. A line unfinished at the stop is left."""
    lines, place = LineBuffer(name), bookmark.place
    while True:
        with Path(name).open("rb", buffering=0) as file:
            if os.pread(file.fileno(), len(place.tail), place.offset - len(place.tail)) != place.tail:
                yield from _rotated_away(name, stop, bookmark)
                place = Place()
                if stop.is_set():
                    return
            elif place.offset:
                log.info("%s: going on from byte %d, where line numbers start afresh", name, place.offset)
                yield from _header_in(os.pread(file.fileno(), _HEAD_BYTES, 0))
            for data in _growth(name, file.fileno(), place, bookmark):
                if stop.is_set():
                    # What was written before the stop counts, but a long backlog must not delay it.
                    yield lines.feed(data or b"")
                    return
                yield CAUGHT_UP if data is None else lines.feed(data)
        place = Place()
        yield lines.finish()
        yield NEW_FILE


def _header_in(head: bytes) -> Text:
    """Give what is needed to read a file from its middle."""
    for line in LineBuffer("").feed(head).splitlines()[:LINES_TO_RECOGNISE]:
        if layout := layout_of(line):
            yield line + b"\n" if layout.delimiter else b""
            yield NEW_FILE
            return


def _rotated_away(name: str, stop: threading.Event, bookmark: Bookmark) -> Text:
    """Yield the rest of the file that holds the bookmark, and those that were rotated after it."""
    lines, place = LineBuffer(name), bookmark.place
    for path in bookmark.rotated_since():
        try:
            with open_stream(str(path)) as stream:
                head, modified_ns = stream.peek(_HEAD_BYTES), path.stat().st_mtime_ns
                stream.skip(place.offset - len(place.tail))
                if stream.peek(len(place.tail)) != place.tail:
                    continue
                stream.skip(len(place.tail))
                log.info("%s: reading %s, which was rotated since the last run", name, path.name)
                yield from _header_in(head) if place.offset else ()
                offset, last_read, place = place.offset, place.tail, Place()
                while new := stream.read(CHUNK_BYTES):
                    if stop.is_set():
                        return
                    bookmark.move(offset - len(last_read), data := last_read + new, modified_ns)
                    offset, last_read = offset + len(new), data[-TAIL_BYTES:]
                    yield lines.feed(new)
        except (FlowguardError, OSError) as error:  # it must not keep the current log from being read
            log.warning("%s: a rotated file is not read to its end: %s", name, error)
        yield lines.finish()
        yield NEW_FILE
    if place.offset:
        log.warning("%s: the file that the last run read is gone; what it gained since then is not scored", name)


def _growth(name: str, file: int, place: Place, bookmark: Bookmark) -> Iterator[bytes | None]:
    """Yield what is added to an open file, and None on reaching its end, until it is replaced or truncated."""
    offset, last_read = place.offset, place.tail
    while True:
        is_replaced = _is_replaced(name, file)  # asked first, so that nothing written before it is missed
        modified_ns = os.fstat(file).st_mtime_ns
        # A truncated file may have grown past the old size by now, so sizes cannot tell.
        data = os.pread(file, len(last_read) + CHUNK_BYTES, offset - len(last_read))
        if not data.startswith(last_read):
            return
        new = data[len(last_read) :]
        if not new and is_replaced:
            return
        if new:
            bookmark.move(offset - len(last_read), data, modified_ns)
            # A writer that does not append goes on at its old offset after a truncation, which leaves a hole.
            yield new if last_read.strip(b"\0") else new.lstrip(b"\0")
            offset, last_read = offset + len(new), data[-TAIL_BYTES:]
        if len(new) < CHUNK_BYTES and not is_replaced:  # a busy log never gives an empty read
            yield None
            bookmark.poll()


def _is_replaced(name: str, file: int) -> bool:
    """Whether the writer has moved on. While the new file is empty, it may still be writing to the old."""
    try:
        named = Path(name).stat()
    except FileNotFoundError:
        return False
    return named.st_size > 0 and not os.path.samestat(named, os.fstat(file))


def follow_pipe(name: str, pipe: int, stop: threading.Event) -> Text:
    lines, is_first, due = LineBuffer(name), True, time.monotonic() + _LONGEST_DELAY_SECONDS
    while not stop.is_set():
        if time.monotonic() > due or not is_readable(pipe, _PIPE_LULL_SECONDS):
            yield CAUGHT_UP
            due = time.monotonic() + _LONGEST_DELAY_SECONDS
        elif data := os.read(pipe, CHUNK_BYTES):
            if is_first and is_capture(data):
                raise FlowguardError(f"{name}: {_NOT_FOLLOWABLE}")
            is_first = False
            yield lines.feed(data)
        else:
            yield lines.finish()
            return


def follow(name: str, stop: threading.Event, bookmark: Bookmark) -> Text:
    if name == STANDARD_STREAM:
        yield from follow_pipe("standard input", 0, stop)
    elif Path(name).is_file():
        yield from follow_file(name, stop, bookmark)
    else:  # a named pipe, opened without waiting for its writer
        with os.fdopen(os.open(name, os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
            yield from follow_pipe(name, pipe.fileno(), stop)
