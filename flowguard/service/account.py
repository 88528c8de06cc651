"""The installed service's user, and what it can reach. Root can open every file, so its own attempts show nothing."""

import os
import pwd
import subprocess
from pathlib import Path
from typing import Self

from flowguard.config import Config, is_topic
from flowguard.errors import FlowguardError

CONFIG_FOLDER = Path("/etc/flowguard")
USER = "flowguard"
_HIDDEN = ("/home", "/root", "/tmp", "/var/tmp")  # by the units' ProtectHome and PrivateTmp


def installed_config() -> Path | None:
    files = (CONFIG_FOLDER / f"{unit}.yaml" for unit in ("flowguard", "flowguard-worker"))
    return next(filter(os.path.exists, files), None)  # Path.exists raises if the folder is closed


def refuse_hidden(path: Path) -> None:
    if any(map(path.resolve().is_relative_to, _HIDDEN)):
        raise FlowguardError(f"{path}: the unit hides this folder from the service")


class ServiceAccount:
    def __init__(self) -> None:
        self._user = pwd.getpwnam(USER)

    @classmethod
    def of(cls, config_file: Path | None) -> Self | None:
        """None unless this is root, with a config of the installed service."""
        if os.geteuid() or not config_file or config_file.absolute().parent != CONFIG_FOLDER:
            return None
        try:
            return cls()
        except KeyError:
            return None

    def check(self, config: Config, config_file: Path | None) -> str:
        for name in [str(config_file.absolute()) if config_file else None, *_read_by(config)]:
            if name:
                self.require(Path(name), "-r", "read")
        for path in (Path(destination.to) for destination in config.destinations if destination.is_file):
            self.require(path if path.exists() else path.parent, "-w", "write to")
        return f"the user {USER} can open the files that the config names"

    def create(self, path: Path) -> None:
        """An alert file that root made would be closed to the service."""
        if not path.exists() and not self._can("touch", "--", path):
            raise FlowguardError(f"{path}: the user {USER} may not make it")

    def require(self, path: Path, test: str, verb: str) -> None:
        if not path.is_absolute():
            raise FlowguardError(f"{path}: the service runs in /, so give the whole path")
        refuse_hidden(path)
        if not self._can("test", test, path):
            raise FlowguardError(f"{path}: the user {USER} may not {verb} it")

    def _can(self, *command: str | Path) -> bool:
        user, group = self._user.pw_uid, self._user.pw_gid
        groups = os.getgrouplist(USER, group)
        done = subprocess.run(command, user=user, group=group, extra_groups=groups, umask=0o027, capture_output=True)
        return done.returncode == 0


def _read_by(config: Config) -> list[str | None]:
    kafka = config.kafka
    names = [config.model, kafka.ca_file, kafka.certificate_file, kafka.key_file, kafka.password_file]
    for sink in config.destinations:
        names += [sink.ca_file, sink.certificate_file, sink.key_file, sink.authorization_file]
    return names + [name for name in config.inputs if not is_topic(name)]
