"""Run flowguard as a daemon, here or in the lab, and wait for what it does."""

import json
import shlex
import signal
import socket
import sys
import time
from pathlib import Path

from flowguard.compiled import cache_root

PROJECT = Path(__file__).parents[2]
PATIENCE_SECONDS = 300  # a first run compiles


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def events(path):
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def notes(path):
    """The metadata of each alert in a file, with one value for each name."""
    alerts = [event["alert"] for event in events(path) if "alert" in event]
    return [{name: values[0] for name, values in alert["metadata"].items()} for alert in alerts]


def command(arguments):
    """A command line for the lab, which passes on no environment."""
    settings = shlex.join([f"PYTHONPATH={PROJECT}", f"NUMBA_CACHE_DIR={cache_root()}"])
    return f"env {settings} {sys.executable} -m flowguard {arguments}"


class Sensor:
    """`flowguard run` on a host of the lab, ready once it is made."""

    def __init__(self, host, arguments, config="{}", start=command):
        self.host, self.alerts, self.config = host, host.lab.write(""), host.lab.write(config)
        self.process = host.start(start(f"run -c {self.config} --alerts {self.alerts} {arguments}"))
        self.wait(
            lambda: "listening on" in self.process.output and self.health()["status"] != "not ready", PATIENCE_SECONDS
        )

    def wait(self, condition, seconds=60):
        self.process.wait_until(condition, seconds)

    def health(self):
        return json.loads(self.host.run("curl -s http://127.0.0.1:9750/health"))

    def count(self, name):
        return self.health()["counters"][name]

    def reload(self, config):
        before = self.count("reloads")
        self.config.write_text(config)
        self.process.send_signal(signal.SIGHUP)
        self.wait(lambda: self.count("reloads") > before)
