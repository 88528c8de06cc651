"""Run one stage of the pipeline on its own thread."""

import contextlib
import queue
import threading
from collections.abc import Iterable, Iterator

import numpy as np

_AHEAD = 4
FAR_AHEAD = 16  # for the meter, which takes in a second of packets and then gives out a second of flows
_REUSED_BYTES = 30 << 20
_SIGNAL_CHECK_SECONDS = 0.2  # with Polars loaded, Ctrl-C does not break a wait


def reuse_batch_memory() -> None:
    """Once glibc has freed a large block, it keeps smaller ones, and no longer maps fresh pages for each batch."""
    np.empty(_REUSED_BYTES, np.uint8)


def in_background[Item](items: Iterable[Item], ahead: int = _AHEAD) -> Iterator[Item]:
    """Yield the same items, made a few ahead by another thread. Its errors are raised here."""
    made: queue.Queue[tuple[Item] | BaseException | None] = queue.Queue(ahead)
    abandoned = threading.Event()

    def produce() -> None:
        try:
            for item in items:
                made.put((item,))
                if abandoned.is_set():
                    return
            made.put(None)
        except BaseException as error:
            made.put(error)

    reuse_batch_memory()
    threading.Thread(target=produce, daemon=True).start()
    try:
        while True:
            try:
                message = made.get(timeout=_SIGNAL_CHECK_SECONDS)
            except queue.Empty:
                continue
            if message is None:
                return
            if isinstance(message, BaseException):
                raise message
            yield message[0]
    finally:
        abandoned.set()
        with contextlib.suppress(queue.Empty):
            while True:
                made.get_nowait()
