"""Time one process."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def run(*arguments: object, folder: Path | None = None, stdin: Path | None = None) -> tuple[Cost, bytes]:
    """Return what a command cost, and what it printed."""
    return run_python("-m", "flowguard", *arguments, folder=folder, stdin=stdin)


def run_python(*arguments: object, folder: Path | None = None, stdin: Path | None = None) -> tuple[Cost, bytes]:
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as said, (stdin or Path(os.devnull)).open() as given:
        start = time.perf_counter()
        command = [sys.executable, *map(str, arguments)]
        _, status, usage = os.wait4(subprocess.Popen(command, cwd=folder, stdin=given, stdout=out, stderr=said).pid, 0)
        cost = Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)
        for file in (out, said):
            file.seek(0)
        if status:
            sys.exit(f"{' '.join(command)} failed: {said.read().decode()}")
        return cost, out.read()
