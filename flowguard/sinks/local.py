"""Write alerts to a file, a pipe or a person."""

import contextlib
import os
from pathlib import Path

import msgspec

from flowguard.errors import FlowguardError
from flowguard.sinks.sink import Sink
from flowguard.terminal import printable

_STANDARD_OUTPUT = 1


class FileSink(Sink):
    """Appends, so that no run destroys the alerts of another. After a rotation it goes on in a new file."""

    def __init__(self, name: str) -> None:
        self.name, self._path = name, Path(name)
        self._file: int | None = None
        self._separator = b""

    def prepare(self) -> None:
        if not self._path.is_fifo():  # opening one waits for its reader
            self.connect()

    def connect(self) -> None:
        if self._file is not None and not _is_at(self._file, self._path):
            self.close()
        if self._file is None:
            self._separator = _separator_for(self._path)
            self._file = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)

    def send(self, line: bytes) -> None:
        self.connect()
        assert self._file is not None
        size = os.fstat(self._file).st_size
        try:
            _write_all(self._file, self._separator + line + b"\n")
        except OSError:
            with contextlib.suppress(OSError):  # a full disk takes half a line
                if size < os.fstat(self._file).st_size == os.lseek(self._file, 0, os.SEEK_CUR):
                    os.ftruncate(self._file, size)
            raise
        self._separator = b""

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            os.close(file)


class StandardOutput(Sink):
    name = "standard output"
    is_durable = False

    def send(self, line: bytes) -> None:
        _write_all(_STANDARD_OUTPUT, line + b"\n")


class Table(StandardOutput):
    """A row as each incident starts, and its totals when it ends, each with its reasons below."""

    _heading = f"{'TIME (UTC)':19}  {'INCIDENT':8}  {'STAGE':6}  SEV  {'FAMILY':13}  WHAT\n"

    def send(self, line: bytes) -> None:
        if "alert" not in (event := msgspec.json.decode(line)):
            return
        notes = event["alert"]["metadata"]
        loss = ["raised under loss"] if "loss" in notes else []
        row = (
            f"{event['timestamp'][:19].replace('T', ' ')}  {notes['incident_id'][0][:8]}  {notes['stage'][0]:6}  "
            f"{event['alert']['severity']:<3}  {notes['family'][0]:13}  {'; '.join(notes['summary'] + loss)}"
        )
        reasons = [] if notes["stage"] == ["update"] else [f"{'':21}- {reason}" for reason in notes.get("reasons", ())]
        super().send((self._heading + "\n".join(map(printable, [row, *reasons]))).encode())
        self._heading = ""


def _write_all(file: int, data: bytes) -> None:
    """Unbuffered, since a thread that is stuck with a buffer's lock would keep the process from ending."""
    while data:
        data = data[os.write(file, data) :]


def _is_at(file: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file), path.stat())
    except FileNotFoundError:
        return False


def _separator_for(path: Path) -> bytes:
    """Check that an existing file is text, and return the line end that it lacks if its writer was killed."""
    if not path.is_file() or not path.stat().st_size:
        return b""
    with path.open("rb") as file:
        if b"\0" in file.read(1024):
            raise FlowguardError(f"{path}: refusing to append alerts to a file that is not text")
        file.seek(-1, os.SEEK_END)
        return b"" if file.read() == b"\n" else b"\n"
