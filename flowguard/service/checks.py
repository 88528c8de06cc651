"""Try all that a run depends on. Unless a test alert is asked for, nothing is written or sent."""

import functools
import os
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from flowguard.config import Config, Destination
from flowguard.counters import Counters
from flowguard.errors import FlowguardError, describe
from flowguard.incidents.eve import eve_test_alert
from flowguard.loading import load_model, refuse_bad_outputs
from flowguard.packets.decode import DECODE_COUNTERS
from flowguard.service.account import ServiceAccount
from flowguard.service.report import host_and_port
from flowguard.service.selftest import self_test
from flowguard.sinks.alerts import make_sinks
from flowguard.sinks.sink import failure
from flowguard.sources.inputs import Inputs
from flowguard.sources.tap import Tap


class Finding(NamedTuple):
    is_good: bool
    subject: str
    text: str


def run_checks(config: Config, config_file: Path | None, send: bool) -> Iterator[Finding]:
    yield _try("config", lambda: _config(config, config_file))
    if account := ServiceAccount.of(config_file):
        yield _try("rights", lambda: account.check(config, config_file))
    yield (model := _try("model", lambda: _model(config)))
    if config.inputs or config.capture.interfaces:
        yield _try("input", lambda: _input(config))
    if config.is_endless:
        yield _try("state", lambda: _writable(config.state_folder))
    for destination in config.destinations:
        yield _try("sink", functools.partial(_sink, config, destination, config_file, send))
    if model.is_good:
        yield _try("detection", lambda: _detection(config))


def _try(subject: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(True, subject, check())
    except (FlowguardError, OSError) as error:
        return Finding(False, subject, describe(error))


def _config(config: Config, config_file: Path | None) -> str:
    if config.service.listen:
        host_and_port(config.service.listen)
    return str(config_file or "the defaults")


def _model(config: Config) -> str:
    scorer = load_model(config)
    return f"{config.model or 'the shipped model'}: {scorer.id}, on the {scorer.feature_set.name} features"


def _input(config: Config) -> str:
    if config.reads_topic:
        from flowguard.kafka.worker import check_topic

        return check_topic(config)
    counters = Counters()
    inputs = Inputs(config.inputs, config, counters, threading.Event() if config.is_endless else None)
    if not inputs.live:
        return f"{', '.join(config.inputs or config.capture.interfaces)} can be read"
    for name in config.capture.interfaces:
        Tap(name, config.capture, counters, counters.block(DECODE_COUNTERS)).close()
    for name, outage in counters.outages().items():
        raise FlowguardError(f"{name}: {outage}")
    return f"can capture on {', '.join(config.capture.interfaces)}"


def _writable(path: Path) -> str:
    nearest = next(place for place in (path, *path.absolute().parents) if place.exists())
    if not os.access(nearest, os.W_OK):
        raise FlowguardError(f"{path}: this user may not write to {nearest}")
    return f"{path} can be written"


def _sink(config: Config, destination: Destination, config_file: Path | None, send: bool) -> str:
    alone = msgspec.structs.replace(config, alerts=[destination])
    refuse_bad_outputs(alone, [*config.inputs, config_file])
    (sink,) = make_sinks(alone).values()
    if destination.is_file and not send:
        return _writable(Path(destination.to))
    if destination.is_file and (account := ServiceAccount.of(config_file)):
        account.create(Path(destination.to))
    try:
        sink.connect()
        if send:
            sink.send(msgspec.json.encode(eve_test_alert(time.time_ns() // 1000, config.sensor_name)))
    except OSError as error:
        raise failure(sink, error) from None
    finally:
        sink.close()
    return f"{sink.name}: {'sent a test alert' if send else 'opened'}"


def _detection(config: Config) -> str:
    scorer = load_model(config)
    if scorer.description.tables_only or not scorer.description.feature_set:
        return "not tried, since the model scores only vectors of features"
    families = {alert["alert"]["metadata"]["family"][0]: None for alert in self_test(scorer)}
    if not families:
        raise FlowguardError("a crafted port scan and SYN flood raised no alert")
    return f"a crafted port scan and SYN flood raised: {', '.join(families)}"
