"""End an endless input on SIGINT or SIGTERM as if it had run out."""

import os
import signal
import threading
import time

STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}
_ECHO_SECONDS = 0.5  # timeout(1) signals the process, and then its group


def stop_on_signals(hangup: threading.Event | None = None) -> threading.Event:
    """Return an event that the first signal sets. A second ends the process at once.

    SIGHUP sets `hangup` if that is given, and otherwise stops the input too.

    A handler would not run while a library holds the main thread, so a thread waits for the signals
    instead. Call this before any other thread starts, as only later ones inherit the mask.
    """
    stop = threading.Event()
    awaited = (
        STOP_SIGNALS | {signal.SIGHUP} if hangup or signal.getsignal(signal.SIGHUP) != signal.SIG_IGN else STOP_SIGNALS
    )

    def wait() -> None:
        echoes_until = 0.0
        while True:
            number = signal.sigwait(awaited)
            if hangup and number == signal.SIGHUP:
                hangup.set()
            elif not stop.is_set():
                echoes_until = time.monotonic() + _ECHO_SECONDS
                stop.set()
            elif time.monotonic() > echoes_until:
                os._exit(128 + number)

    signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    threading.Thread(target=wait, name="signals", daemon=True).start()
    return stop
