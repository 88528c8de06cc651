"""Where a followed log has been read to, kept so that the next start goes on from there."""

import glob
import hashlib
import logging
from pathlib import Path
from typing import Literal

import msgspec

from flowguard.counters import Counters
from flowguard.files import make_private_folder, replacing_privately

log = logging.getLogger(__name__)

TAIL_BYTES = 1024
# Far more than the pipeline holds batches, and each poll makes one. So a place this old has been scored.
POLLS_PER_SAVE = 150


class Place(msgspec.Struct, frozen=True):
    """The end of a line. What comes before it tells the file, whether that is renamed, copied or compressed."""

    offset: int = 0
    tail: bytes = b""
    modified_ns: int = 0  # the file's time when this was read
    version: Literal[1] = 1


class Bookmark:
    """With no `folder` it starts at the beginning, and saves nothing."""

    def __init__(self, name: str, counters: Counters, folder: Path | None = None, reader: str = "") -> None:
        """Each `reader` of a log has a place of its own."""
        self._name, self._counters, self._polls = name, counters, 0
        key = hashlib.sha256(repr((str(Path(name).absolute()), reader)).encode()).hexdigest()[:16]
        self._path = folder / f"{key}.json" if folder else None
        self.place = self._earlier = self._saved = self._load()

    def move(self, offset: int, data: bytes, modified_ns: int) -> None:
        """Go to the last line end in data that was read at an offset."""
        end = data.rfind(b"\n") + 1
        if end >= TAIL_BYTES or (end and not offset):
            self.place = Place(offset + end, data[max(0, end - TAIL_BYTES) : end], modified_ns)

    def poll(self) -> None:
        """Call this whenever the reader has caught up. It bounds what is read again after a crash."""
        self._polls += 1
        if self._polls % POLLS_PER_SAVE == 0:
            self._save(self._earlier)
            self._earlier = self.place

    def save(self) -> None:
        """Call this only once all that was read has been scored."""
        self._save(self.place)

    def rotated_since(self) -> list[Path]:
        """The files, such as eve.json.1 or conn.2024-01-31.log.gz, that may hold the place or follow it, in order."""
        path = Path(self._name)
        name, stem, suffix = map(glob.escape, (path.name, path.stem, path.suffix))
        found = {*path.parent.glob(f"{name}[.-][0-9]*"), *path.parent.glob(f"{stem}[.-]20[0-9][0-9]*{suffix}*")}
        times = {file: file.stat().st_mtime_ns for file in sorted(found, reverse=True) if file.is_file()}
        return sorted((file for file in times if times[file] >= self.place.modified_ns), key=times.__getitem__)

    def _load(self) -> Place:
        try:
            place = msgspec.json.decode(self._path.read_bytes(), type=Place) if self._path else Place()
            if not len(place.tail) <= place.offset < 1 << 62:
                raise ValueError("the offset is impossible")
        except FileNotFoundError:
            return Place()
        except (OSError, ValueError) as error:
            log.warning("%s: reading from the start, as %s cannot be used: %s", self._name, self._path, error)
            return Place()
        return place

    def _save(self, place: Place) -> None:
        if not self._path or place == self._saved:
            return
        fault = None
        try:
            make_private_folder(self._path.parent)
            with replacing_privately(self._path) as file:
                file.write(msgspec.json.encode(place))
            self._saved = place
        except OSError as error:
            fault = f"cannot be saved in {self._path.parent}: {error.strerror}"
        self._counters.set_problem(f"the place in {self._name}", fault)
