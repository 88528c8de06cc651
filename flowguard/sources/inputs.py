"""Turn the inputs that a user names into one stream of flow records.

What reads logs or interfaces is imported only when there is one, so that a capture does not wait for it.
"""

import contextlib
import itertools
import logging
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from flowguard.background import FAR_AHEAD, in_background
from flowguard.compiled import Array
from flowguard.config import Config, is_topic
from flowguard.counters import Counters
from flowguard.errors import FlowguardError
from flowguard.features.catalogue import FeatureSet
from flowguard.files import STANDARD_STREAM, identity
from flowguard.meter.record import FlowBatch
from flowguard.meter.table import LONGEST_RECORD_SECONDS, Meter
from flowguard.packets.decode import DECODE_COUNTERS
from flowguard.packets.sieve import sieve
from flowguard.packets.timestamps import repair_times
from flowguard.sources.bookmark import Bookmark
from flowguard.sources.capture import CaptureReader, is_capture
from flowguard.sources.merge import merge_by_time
from flowguard.sources.streams import Stream, open_stream

if TYPE_CHECKING:
    from flowguard.sources.interface import LiveCapture

log = logging.getLogger(__name__)


class Inputs:
    """Checks every input when it is made, so that a bad one is refused before anything is written.

    A fault met later ends only its own input, so that all else is still scored. Call `check` afterwards.
    With `follow_until`, logs are followed, or the config's interfaces are metered, until that event is set.
    """

    def __init__(
        self,
        names: Sequence[str],
        config: Config,
        counters: Counters,
        follow_until: threading.Event | None = None,
    ) -> None:
        if any(map(is_topic, names)):
            raise FlowguardError("only `flowguard run` reads a Kafka topic")
        files = [file for name in names for file in _files_in(name, bool(follow_until), counters)]
        self.names = list({identity(file): file for file in reversed(files)}.values())[::-1]  # each once, by any name
        self._config, self._counters, self._stop = config, counters, follow_until
        self._interfaces = config.capture.interfaces if follow_until else []
        self.live: LiveCapture | None = None
        self._pipes: dict[str, Stream] = {}  # these cannot be opened a second time
        self._logs: list[str] = []
        self._bookmarks: dict[str, Bookmark] = {}
        self._faults: list[FlowguardError] = []
        if bool(names) == bool(self._interfaces):
            raise FlowguardError("name either some inputs or, with -i, an interface")
        if config.capture.filter and self._interfaces and config.input.engine == "nfstream":
            raise FlowguardError("the nfstream engine takes no capture filter")
        if follow_until:
            self._check_followed()
        self._are_captures = not follow_until and self._check_kinds(named=set(names))
        if follow_until and self._interfaces and config.input.engine == "native":
            from flowguard.sources import interface

            self.live = interface.LiveCapture(config, counters, follow_until)
        elif self._interfaces or (self._are_captures and not self.has_packets):
            from flowguard.sources.nfstream_engine import require_nfstream

            require_nfstream(self._interfaces)
        if self.has_packets:
            self._decoded = counters.block(DECODE_COUNTERS)

    @property
    def has_packets(self) -> bool:
        """Whether the inputs are captures for our own meter, so that `packets` can be called."""
        return self._are_captures and self._config.input.engine == "native"

    def flows_for(self, features: FeatureSet | None) -> Iterator[FlowBatch]:
        """Only what these features are computed from."""
        return self.flows(features.longest_record_seconds, features.rows_are_slices) if features else self.flows()

    def flows(self, longest_seconds: int = LONGEST_RECORD_SECONDS, only_news: bool = False) -> Iterator[FlowBatch]:
        config, counters = self._config, self._counters
        sensor = config.sensor_name
        if not self.has_packets and not self.live:
            return self._logged_flows(sensor, longest_seconds)
        meter = Meter(sensor, config.meter, counters, longest_seconds, only_news)
        if self.live:
            return self.live.flows(meter)
        return meter.run(sieve(in_background(self.packets(), FAR_AHEAD), config.meter, counters))

    def packets(self) -> Iterator[Array]:
        if len(self.names) == 1:
            return self._packets_of(self.names[0])
        return merge_by_time((self._first_time(name), self._packets_of(name)) for name in self.names)

    @contextlib.contextmanager
    def resumed(self, destinations: Sequence[str]) -> Iterator[None]:
        """Within this, followed logs go on from where the last run to these destinations left them."""
        if self._stop and (lasting := sorted(set(destinations) - {STANDARD_STREAM})):
            folder, reader = self._config.state_folder / "bookmarks", repr(lasting)
            self._bookmarks = {name: Bookmark(name, self._counters, folder, reader) for name in self.names}
        yield
        if not self._faults:  # or else what was read may not have been scored
            for bookmark in self._bookmarks.values():
                bookmark.save()

    @property
    def has_faults(self) -> bool:
        return bool(self._faults)

    def check(self) -> None:
        if self._faults:
            others = f" ({len(self._faults) - 1} more inputs have faults)" if self._faults[1:] else ""
            raise FlowguardError(f"{self._faults[0]}{others}")

    def _check_kinds(self, named: set[str]) -> bool:
        """Return whether the inputs are captures. Otherwise they are logs."""
        captures = [name for name in self.names if is_capture(self._head(name))]
        if len(captures) == len(self.names):
            return True
        from flowguard.sources.logs.reader import why_not_a_log

        others = dict.fromkeys(self.names).keys() - captures - self._pipes.keys()
        foreign = {name: cause for name in self.names if name in others and (cause := why_not_a_log(name))}
        # A folder of logs holds other logs too.
        is_folder_of_logs = not captures and len(foreign) < len(self.names)
        for name, cause in foreign.items():
            if name in named or not is_folder_of_logs:
                raise cause
        if captures:
            other = next(name for name in self.names if name not in captures)
            raise FlowguardError(f"{captures[0]} is a capture and {other} is not: give captures or logs, not both")
        if foreign:
            log.info("passed over %d files that are not flow logs, such as %s", len(foreign), next(iter(foreign)))
            self._counters.add("files_passed_over", len(foreign))
        self._logs = [name for name in self.names if name not in foreign]
        return False

    def _head(self, name: str) -> bytes:
        stream = open_stream(name)
        if not _is_pipe(name):
            with stream:
                return stream.peek(4)
        if not stream.peek(4):
            raise FlowguardError(f"{stream.name}: the input is empty")
        self._pipes[name] = stream
        return stream.peek(4)

    def _check_followed(self) -> None:
        for name in self.names:
            if name != STANDARD_STREAM and Path(name).stat().st_size:  # a log that is still empty is in order
                from flowguard.sources.follow import check_followable

                check_followable(name)

    def _logged_flows(self, sensor: str, longest_seconds: int) -> Iterator[FlowBatch]:
        from flowguard.sources import nfstream_engine
        from flowguard.sources.follow import follow
        from flowguard.sources.logs.reader import LogReader, text_of

        reader, pipes = LogReader(sensor, self._config.input, self._counters, self._faults), self._pipes
        timeouts = self._config.meter.other_idle_seconds, longest_seconds
        if (stop := self._stop) and self._interfaces:
            taps = [(name, nfstream_engine.meter_interface(name, stop, *timeouts)) for name in self._interfaces]
            return reader.follow(taps, stop)
        if stop:
            marks = {name: self._bookmarks.get(name) or Bookmark(name, self._counters) for name in self.names}
            return reader.follow([(_shown(name), follow(name, stop, mark)) for name, mark in marks.items()], stop)
        if self._are_captures:
            texts = {name: nfstream_engine.meter_capture(name, pipes.get(name), *timeouts) for name in self.names}
        else:
            texts = {name: text_of(name, pipes.get(name)) for name in self._logs}
        first_time = self._first_time if self._are_captures else reader.first_time
        firsts = {name: first_time(name) for name in texts if len(texts) > 1 and name not in pipes}
        return reader.read([(firsts.get(name, 0), _shown(name), text) for name, text in texts.items()])

    def _packets_of(self, name: str) -> Iterator[Array]:
        return repair_times(self._until_fault(name), self._counters)

    def _until_fault(self, name: str) -> Iterator[Array]:
        try:
            with self._pipes.get(name) or open_stream(name) as stream:
                yield from CaptureReader(stream, self._config.input.batch_size, self._decoded)
        except FlowguardError as fault:
            self._faults.append(fault)

    def _first_time(self, name: str) -> int:
        """The time of a capture's first packet."""
        if name in self._pipes:
            return 0
        scrap = Counters()
        with open_stream(name) as stream:
            first = CaptureReader(stream, 3, scrap.block(DECODE_COUNTERS)).first_packets()
        times = [batch["time"] for batch in repair_times([first], scrap)]
        return int(next(itertools.chain(*times), 0))


def _is_pipe(name: str) -> bool:
    return name == STANDARD_STREAM or not Path(name).is_file()


def _shown(name: str) -> str:
    return "standard input" if name == STANDARD_STREAM else name


def _files_in(name: str, is_followed: bool, counters: Counters) -> list[str]:
    if name == STANDARD_STREAM or not Path(name).is_dir():
        return [name]
    if is_followed:
        raise FlowguardError(f"{name}: is a folder; name the log in it to follow")
    paths = [path for path in Path(name).rglob("*") if path.is_file()]
    paths = [path for path in paths if not any(part.startswith(".") for part in path.relative_to(name).parts)]
    files = sorted(str(path) for path in paths if path.stat().st_size)  # one that rotation has just made is empty
    counters.add("files_passed_over", len(paths) - len(files))
    if not files:
        raise FlowguardError(f"{name}: the folder holds no files, or only empty ones")
    return files
