"""Write files without ever harming one that the user still needs."""

import errno
import os
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from flowguard.errors import FlowguardError

STANDARD_STREAM = "-"


def user_folder(variable: str, usual: str) -> Path:
    """One of the XDG folders. A container's user may have no home at all."""
    home = os.path.expanduser("~")  # noqa: PTH111 (Path.home raises then)
    return Path(os.environ.get(variable) or Path("/" if home == "~" else home, usual)) / "flowguard"


def refuse_overwriting(outputs: Iterable[str | Path | None], inputs: Iterable[str | Path | None]) -> None:
    """Raise if an output is an input or another output, under any name, or has no folder to go in."""
    taken = {identity(name): f"the input {name}" for name in inputs if name}
    if sys.stdout is None:
        raise FlowguardError("standard output is closed")
    if stat.S_ISREG((screen := os.fstat(1)).st_mode) and (screen.st_dev, screen.st_ino) in taken:
        raise FlowguardError(f"standard output is {taken[screen.st_dev, screen.st_ino]}")
    for name in outputs:
        if not name or name == STANDARD_STREAM:
            continue
        path = Path(name)
        if path.is_dir():
            raise FlowguardError(f"{name}: is a folder, not a file to write")
        if not path.parent.is_dir():
            raise FlowguardError(f"{name}: there is no folder {path.parent}")
        if path.exists() and not path.is_file():
            continue
        if not _is_writable(path):
            raise FlowguardError(f"{name}: cannot be written")
        if identity(name) in taken:
            raise FlowguardError(f"{name}: refusing to write over {taken[identity(name)]}")
        taken[identity(name)] = f"the output {name}"


def _is_writable(path: Path) -> bool:
    if path.exists():
        return os.access(path, os.W_OK)
    try:
        tempfile.TemporaryFile(dir=path.parent).close()  # for root, os.access agrees to anything
    except OSError as error:
        return error.errno == errno.ENOSPC  # a full disk may clear
    return True


def identity(name: str | Path) -> object:
    try:
        status = os.fstat(0) if name == STANDARD_STREAM else Path(name).stat()
    except OSError:
        return os.path.realpath(name)  # Path.resolve raises on a loop of links
    return status.st_dev, status.st_ino


@contextmanager
def replacing(name: str | Path) -> Iterator[BinaryIO]:
    """Open a file for writing. An existing one is replaced only if the block ends without an error."""
    # A stream may lead to a file, which is not ours to replace.
    if stream := {STANDARD_STREAM: sys.stdout, "/dev/stdout": sys.stdout, "/dev/stderr": sys.stderr}.get(str(name)):
        yield stream.buffer
        stream.buffer.flush()
        return
    if Path(name).exists() and not Path(name).is_file():
        with Path(name).open("wb") as device:
            yield device
        return
    path = Path(os.path.realpath(name))
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.part")
    try:
        with draft.open("xb") as file:
            if path.exists():
                draft.chmod(path.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        if error.filename in (None, str(draft)):
            error.filename = str(name)
        raise
    finally:
        draft.unlink(missing_ok=True)


def make_private_folder(path: Path) -> None:
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with suppress(FileExistsError):
        path.mkdir(0o700)
        _hand_over(path, path.parent)


@contextmanager
def replacing_privately(path: Path) -> Iterator[BinaryIO]:
    """As `replacing`, for a file that only its folder's owner may read. A link there is replaced, not followed."""
    descriptor, draft = tempfile.mkstemp(".part", ".", path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            _hand_over(descriptor, path.parent)
            yield file
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)


def _hand_over(made: Path | int, folder: Path) -> None:
    """What root makes in a service's folder must be the service's."""
    if os.geteuid() == 0:
        owner = folder.stat()
        os.chown(made, owner.st_uid, owner.st_gid, follow_symlinks=isinstance(made, int))
