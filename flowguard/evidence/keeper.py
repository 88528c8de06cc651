"""Write a daemon's evidence on a thread of its own, so that a slow or full disk never stalls capture."""

import contextlib
import queue
import threading
import time

from flowguard.counters import Counters
from flowguard.errors import describe
from flowguard.evidence.case import Case
from flowguard.evidence.store import EvidenceStore

_MOST_WAITING = 512
_SURVEY_SECONDS = 3600


class Keeper:
    def __init__(self, store: EvidenceStore, counters: Counters) -> None:
        self.store, self._counters = store, counters
        self._waiting: queue.Queue[Case | None] = queue.Queue(_MOST_WAITING)
        self._thread = threading.Thread(target=self._write, name="evidence", daemon=True)
        counters.add("evidence_dropped", 0)

    def start(self) -> None:
        self._thread.start()

    def keep(self, case: Case) -> None:
        try:
            self._waiting.put_nowait(case)
        except queue.Full:
            self._counters.add("evidence_dropped")

    def close(self, deadline: float) -> None:
        with contextlib.suppress(queue.Full):
            self._waiting.put(None, timeout=max(0, deadline - time.monotonic()))
            self._thread.join(deadline - time.monotonic())

    def _write(self) -> None:
        survey_at = time.monotonic()
        while True:
            try:
                if time.monotonic() >= survey_at:
                    survey_at = time.monotonic() + _SURVEY_SECONDS
                    self.store.survey()
                with contextlib.suppress(queue.Empty):
                    if not (case := self._waiting.get(timeout=max(0, survey_at - time.monotonic()))):
                        return
                    self.store.keep(case)
                    self._counters.set_problem("evidence", None)
            except OSError as error:
                self._counters.add("evidence_dropped")
                self._counters.set_problem("evidence", describe(error))
