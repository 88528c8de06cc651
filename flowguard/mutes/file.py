"""The file of mutes in the state folder. `flowguard mute` writes it, and so may an admin."""

import fcntl
import os
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from flowguard.config import Config
from flowguard.errors import FlowguardError
from flowguard.files import replacing_privately
from flowguard.mutes.rule import MAX_MUTES, Mute
from flowguard.settings_file import convert, read_yaml


class _Content(Struct, forbid_unknown_fields=True):
    version: Literal[1] = 1
    mutes: Annotated[list[Mute], Meta(max_length=MAX_MUTES)] | None = None  # as when all are commented out


class MuteFile:
    def __init__(self, state_folder: Path) -> None:
        self.path = state_folder / "mutes.yaml"
        self._stamp: object = None
        self._mutes: list[Mute] = []
        self._lines: dict[str, int] = {}

    def in_force(self) -> list[Mute]:
        """Read the file if it has changed."""
        if self._stamp != (stamp := self._stamp_now()):
            settings, lines = read_yaml(self.path) if stamp else ({}, {})
            self._mutes = convert(_Content, settings, lines, self.path).mutes or []
            self._lines, self._stamp = lines, stamp
        return self.last_read()

    def last_read(self) -> list[Mute]:
        """The mutes of the last sound file that are still in force."""
        now = datetime.now(UTC)
        return [mute for mute in self._mutes if mute.holds_at(now)]

    def edit(self, change: Callable[[list[Mute]], list[Mute]]) -> None:
        """Change the mutes, and drop those that have expired."""
        self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
        folder = os.open(self.path.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)  # two admins at once must not lose a mute
            if len(mutes := change(self.in_force())) > MAX_MUTES:
                raise FlowguardError(f"{self.path}: there can be at most {MAX_MUTES:,} mutes")
            text = self._as_text(mutes)
            with replacing_privately(self.path) as file:
                file.write(text.encode())
        finally:
            os.close(folder)

    def _as_text(self, mutes: list[Mute]) -> str:
        """An admin's comments stay, each above its mute. Those whose mute has gone come last."""
        import yaml

        from flowguard.yaml_text import comments

        keys = sorted(
            (line, int(name.split(".")[1])) for name, line in self._lines.items() if name.startswith("mutes.")
        )
        above: dict[str, list[str]] = defaultdict(list)
        for line, comment in comments(self.path.read_bytes() if self._stamp else b""):
            after = bisect_left(keys, (line, 0))
            owner = self._mutes[keys[after][1]].id if after < len(keys) else "end"
            above["top" if line <= self._lines.get("mutes", line) else owner].append(f"{comment}\n")
        pieces = [*above.pop("top", []), f"version: {_Content().version}\nmutes:\n"]
        for mute in mutes:
            pieces += above.pop(mute.id, [])
            pieces.append(yaml.safe_dump([msgspec.to_builtins(mute)], allow_unicode=True, sort_keys=False))
        return "".join(chain(pieces, *above.values()))

    def _stamp_now(self) -> object:
        try:
            status = self.path.stat()
        except FileNotFoundError, NotADirectoryError:
            return None
        return status.st_ino, status.st_ctime_ns, status.st_size


def mutes_for(config: Config) -> list[Mute]:
    """The mutes for a run that ends. A home that is closed to this user, as under su, holds none of theirs."""
    if not config.service.state_folder and not os.access(config.state_folder, os.X_OK):
        return []
    return MuteFile(config.state_folder).in_force()
