"""flowguard flows"""

from collections.abc import Iterable, Iterator
from typing import Annotated, BinaryIO

import typer

from flowguard.cli import options
from flowguard.features.catalogue import FeatureSetName, feature_set
from flowguard.sources.stopping import stop_on_signals


def flows(
    names: options.InputNames = None,
    *,
    out: Annotated[
        str,
        typer.Option(
            "--out", "-o", metavar="OUT", help="A .csv, .jsonl or .parquet file, -, or kafka://HOST:PORT/TOPIC."
        ),
    ],
    features: Annotated[FeatureSetName | None, typer.Option(help="Write this set of features.")] = None,
    config_file: options.ConfigFile = None,
    sensor: options.Sensor = None,
    follow: options.Follow = False,
    interfaces: options.Interfaces = None,
    capture_filter: options.Filter = None,
    listen: options.Listen = None,
    engine: options.Engine = None,
    utc_offset: options.UtcOffset = None,
    summary: options.SummaryFile = None,
    batch_size: options.BatchSize = None,
    deduplicate: options.Deduplicate = None,
) -> None:
    """Write flows, or their features, as a table, or publish flows for workers to score."""
    from flowguard.config import is_topic, load_config

    config = load_config(
        config_file,
        inputs=names or None,
        sensor=sensor,
        capture__interfaces=interfaces or None,
        capture__filter=capture_filter,
        input__follow=follow or None,
        input__batch_size=batch_size,
        input__engine=engine,
        input__utc_offset_hours=utc_offset,
        meter__deduplicate=deduplicate,
        service__listen=listen,
    )
    options.refuse_idle_filter(capture_filter, config.capture.interfaces)
    stop = stop_on_signals() if config.is_endless else None  # before a library can start a thread

    from flowguard.counters import Counters
    from flowguard.files import refuse_overwriting, replacing
    from flowguard.fit.tap import with_tap_check
    from flowguard.sources.inputs import Inputs
    from flowguard.summary import check_replaceable, report

    check_replaceable(summary)
    counters, chosen = Counters(), feature_set(features) if features else None
    if is_topic(out):
        from flowguard.service.publishing import as_sensor, publish

        config = as_sensor(config)
        inputs = Inputs(config.inputs, config, counters, stop)
        refuse_overwriting([summary], [*inputs.names, config_file])
        with inputs.resumed([out]):
            batches = inputs.flows(chosen.longest_record_seconds) if chosen else inputs.flows()
            publish(with_tap_check(batches, counters), out, config, counters, stop)
        report(counters.totals(), summary, is_quiet=inputs.has_faults)
        inputs.check()
        return

    from flowguard.sinks.flow_table import tabulate
    from flowguard.sinks.table_file import writer_for

    inputs = Inputs(config.inputs, config, counters, stop)
    refuse_overwriting([out, summary], [*inputs.names, config_file])
    write = writer_for(out)
    with replacing(out) as file:
        empty, frames = tabulate(with_tap_check(inputs.flows_for(chosen), counters), chosen, config, counters)
        write(empty, _flushing(frames, file) if stop else frames, file)
        # What was followed may have been rotated away, so its flows are kept even after a fault.
        if not (stop and counters.totals()["flows"]):
            inputs.check()
    inputs.check()
    report(counters.totals(), summary)


def _flushing[Frame](frames: Iterable[Frame], file: BinaryIO) -> Iterator[Frame]:
    for frame in frames:
        yield frame
        file.flush()
