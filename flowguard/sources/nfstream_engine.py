"""Meter a capture or an interface with nfstream, and read its flows as a log.

nfstream forks, and pins its caller to one core, so it runs in a process of its own.
"""

import contextlib
import importlib.util
import os
import tempfile
import threading
from collections.abc import Iterable, Iterator
from io import BufferedIOBase
from pathlib import Path

from flowguard.errors import FlowguardError
from flowguard.sources.capture import is_capture
from flowguard.sources.follow import follow_pipe
from flowguard.sources.logs.nfstream import FLOW_ATTRIBUTES
from flowguard.sources.logs.reader import Text
from flowguard.sources.logs.text import CHUNK_BYTES, lines_of
from flowguard.sources.streams import Stream, open_stream
from flowguard.sources.tap import require_interface
from flowguard.sources.worker import output_of

_WORKER = Path(__file__).with_name("nfstream_worker.py")


def require_nfstream(interfaces: Iterable[str]) -> None:
    if not importlib.util.find_spec("nfstream"):
        raise FlowguardError("the nfstream engine is not installed: in a clone, run: pip install '.[nfstream]'")
    for name in interfaces:
        require_interface(name)


def meter_capture(name: str, pipe: Stream | None, idle_seconds: int, longest_seconds: int) -> Text:
    with _plain_file(name, pipe) as path, _worker(name, path, idle_seconds, longest_seconds) as output:
        yield from lines_of(Stream(name, output))


def meter_interface(name: str, stop: threading.Event, idle_seconds: int, longest_seconds: int) -> Text:
    with _worker(name, name, idle_seconds, longest_seconds, stop) as output:
        yield from follow_pipe(name, output.fileno(), stop)


@contextlib.contextmanager
def _plain_file(name: str, pipe: Stream | None) -> Iterator[str]:
    """nfstream reads only uncompressed files."""
    if not pipe:
        with Path(name).open("rb") as file:
            is_plain = is_capture(file.read(4))
        if is_plain:
            yield str(Path(name).absolute())
            return
    with pipe or open_stream(name) as stream, tempfile.TemporaryFile() as copy:
        while data := stream.read(CHUNK_BYTES):
            copy.write(data)
        copy.flush()
        yield f"/proc/{os.getpid()}/fd/{copy.fileno()}"  # it has no name, so no kill can leave it behind


def _worker(
    name: str, source: str, idle_seconds: int, longest_seconds: int, stop: threading.Event | None = None
) -> contextlib.AbstractContextManager[BufferedIOBase]:
    arguments = source, idle_seconds, longest_seconds, *FLOW_ATTRIBUTES
    return output_of(_WORKER, arguments, f"{name}: nfstream failed", stop)
