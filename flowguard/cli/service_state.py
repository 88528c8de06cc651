"""Find the config and state of the daemon that an admin means."""

import logging
import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

log = logging.getLogger(__name__)

DaemonConfig = Annotated[
    Path | None,
    typer.Option("--config", "-c", metavar="YAML", help="The daemon's config. For root, the installed service's."),
]


def daemon_config_file(named: Path | None) -> Path | None:
    """Under sudo with no config, a mute in root's own folder would never reach the service."""
    return named or (_installed() if os.geteuid() == 0 else None)


def warn_if_service_is_missed(named: Path | None) -> None:
    """Without sudo a mute is written and listed all the same, so nothing else would tell."""
    if not daemon_config_file(named) and _installed():
        log.warning("this is your own state folder; to reach the installed service's, use sudo")


def next_command(words: list[str], named: Path | None) -> str:
    """A command to copy, which finds the same daemon as this one."""
    sudo = ["sudo"] if "SUDO_USER" in os.environ and os.geteuid() == 0 else []
    return shlex.join([*sudo, "flowguard", *words, *(["-c", str(named)] if named else [])])


def _installed() -> Path | None:
    from flowguard.service.account import installed_config

    return installed_config()
