"""flowguard run"""

import contextlib
import functools
import threading
from typing import Annotated

import typer

from flowguard.cli import options
from flowguard.sources.stopping import stop_on_signals


def run(
    names: options.InputNames = None,
    config_file: options.ConfigFile = None,
    model: options.Model = None,
    alerts: options.Alerts = None,
    table: Annotated[bool, typer.Option("--table", help="Print the readable table even into a pipe.")] = False,
    sensor: options.Sensor = None,
    follow: options.Follow = False,
    interfaces: options.Interfaces = None,
    capture_filter: options.Filter = None,
    listen: options.Listen = None,
    group: Annotated[str | None, typer.Option(metavar="NAME", help="The consumer group for a topic.")] = None,
    drain: Annotated[bool, typer.Option("--drain", help="Stop at the end of a topic.")] = False,
    engine: options.Engine = None,
    utc_offset: options.UtcOffset = None,
    summary: options.SummaryFile = None,
    batch_size: options.BatchSize = None,
    deduplicate: options.Deduplicate = None,
    evidence: Annotated[
        bool, typer.Option("--evidence", help="Keep evidence for `explain` and `mark`, as a daemon always does.")
    ] = False,
) -> None:
    """Detect attacks and write alerts."""
    from flowguard.config import load_config

    read_config = functools.partial(
        load_config,
        config_file,
        inputs=names or None,
        model=model,
        alerts=alerts or None,
        sensor=sensor,
        capture__interfaces=interfaces or None,
        capture__filter=capture_filter,
        input__follow=follow or None,
        input__batch_size=batch_size,
        input__engine=engine,
        input__utc_offset_hours=utc_offset,
        kafka__group=group,
        kafka__drain=drain or None,
        meter__deduplicate=deduplicate,
        service__listen=listen,
    )
    config, hangup = read_config(), threading.Event()
    options.refuse_idle_filter(capture_filter, config.capture.interfaces)
    stop = stop_on_signals(hangup) if config.is_endless else None  # before a library can start a thread

    from flowguard.counters import Counters
    from flowguard.evidence.store import EvidenceStore
    from flowguard.loading import load_setup, refuse_bad_outputs
    from flowguard.mutes.file import mutes_for
    from flowguard.pipeline import Detector
    from flowguard.sinks.alerts import make_sinks, write_alerts
    from flowguard.sources.inputs import Inputs
    from flowguard.summary import check_replaceable, report
    from flowguard.table_detection import table_alerts, table_scorer
    from flowguard.watch import Policy

    check_replaceable(summary)
    counters = Counters()
    if row_scorer := None if stop else table_scorer(config.inputs, config.model):
        refuse_bad_outputs(config, [*config.inputs, config_file], [summary])
        found = table_alerts(config.inputs, row_scorer, config.sensor_name, counters)
        write_alerts(found, make_sinks(config, table).values())
        report(counters.totals(), summary)
        return
    inputs = None if config.reads_topic else Inputs(config.inputs, config, counters, stop)
    load = functools.partial(
        load_setup, read=[*(inputs.names if inputs else ()), config_file], written=[summary], as_table=table
    )
    setup = load(config)
    if stop:
        from flowguard.service.daemon import Daemon

        with inputs.resumed([sink.to for sink in config.destinations]) if inputs else contextlib.nullcontext():
            Daemon(setup, lambda: load(read_config()), inputs, counters, stop, hangup).run()
    elif inputs:
        store = EvidenceStore(config.state_folder, config.evidence)
        if evidence:
            store.survey()
        mutes = mutes_for(config)
        policy = Policy(setup.scorer, config.incidents, mutes, store.keep if evidence else None)
        batches = inputs.flows_for(setup.scorer.feature_set)
        write_alerts(Detector(policy, config, counters).detect(batches), setup.sinks.values())
    report(counters.totals(), summary, is_quiet=bool(inputs and inputs.has_faults))
    if inputs:
        inputs.check()
