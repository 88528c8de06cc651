"""flowguard baseline"""

import logging
import threading
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from flowguard.cli import options
from flowguard.cli.service_state import DaemonConfig, daemon_config_file
from flowguard.durations import parse_duration
from flowguard.errors import FlowguardError
from flowguard.sources.stopping import stop_on_signals

log = logging.getLogger(__name__)

_LEAST_BUDGET, _MOST_BUDGET = 0.01, 1_000_000


def baseline(
    names: options.InputNames = None,
    *,
    out: Annotated[Path, typer.Option("--out", "-o", metavar="FILE", help="Where to write the fitted model.")],
    budget: Annotated[float, typer.Option(metavar="N", help="The false incidents a day that you can bear.")] = 10,
    model: options.Model = None,
    config_file: DaemonConfig = None,
    interfaces: options.Interfaces = None,
    duration: Annotated[
        str | None,
        typer.Option("--for", metavar="TIME", help="How long to listen, such as 8h. The default is a day."),
    ] = None,
    trust: Annotated[
        bool, typer.Option("--trust", help="The sample holds no attack: also mute what happened only once.")
    ] = False,
    capture_filter: options.Filter = None,
    follow: options.Follow = False,
    engine: options.Engine = None,
    utc_offset: options.UtcOffset = None,
    deduplicate: options.Deduplicate = None,
) -> None:
    """Fit a model to a network, from its ordinary traffic."""
    from flowguard.config import load_config

    if not config_file and (config_file := daemon_config_file(None)):
        log.info("using the service's model, settings and mutes, from %s", config_file)
    config = load_config(
        config_file,
        model=model,
        inputs=names or None,
        input__engine=engine,
        input__follow=follow or None,
        input__utc_offset_hours=utc_offset,
        meter__deduplicate=deduplicate,
        capture__interfaces=interfaces or None,
        capture__filter=capture_filter,
    )
    options.refuse_idle_filter(capture_filter, config.capture.interfaces)
    if not _LEAST_BUDGET <= budget <= _MOST_BUDGET:
        raise FlowguardError(f"--budget must be from {_LEAST_BUDGET} to {_MOST_BUDGET:,} incidents a day")
    if duration is not None and not config.is_endless:
        raise FlowguardError("--for applies only to an interface or a followed log")
    if str(out) == "-":
        raise FlowguardError("--out must name a file, as the findings go to standard output")
    seconds = parse_duration("1d" if duration is None else duration)
    stop = stop_on_signals() if config.is_endless else None  # before a library can start a thread

    from flowguard.counters import Counters
    from flowguard.files import refuse_overwriting
    from flowguard.fit.account import account, warnings
    from flowguard.fit.baseline import with_baseline, without_baseline
    from flowguard.fit.budget import allowance
    from flowguard.fit.replay import replay
    from flowguard.fit.search import Search
    from flowguard.fit.survey import Survey
    from flowguard.model.bundle import SHIPPED_MODEL, load_bundle
    from flowguard.model.scorer import Scorer
    from flowguard.mutes.file import mutes_for
    from flowguard.pipeline import featured_in_background
    from flowguard.sources.inputs import Inputs
    from flowguard.summary import report
    from flowguard.table_detection import table_scorer
    from flowguard.terminal import show

    bundle = without_baseline(load_bundle(Path(config.model or SHIPPED_MODEL)))
    scorer, counters = Scorer(bundle, config.model or "the shipped model"), Counters()
    if not stop and table_scorer(config.inputs, config.model):
        raise FlowguardError(f"{config.inputs[0]}: a table of features has no times; give a capture or a flow log")
    inputs = Inputs(config.inputs, config, counters, stop)
    refuse_overwriting([out], [*inputs.names, config_file, config.model, SHIPPED_MODEL])
    mutes = mutes_for(config)
    if inputs.live:
        from flowguard.service.selftest import self_test

        self_test(scorer)  # or else the ring would overflow while the kernels are compiled
    if stop:
        timer = threading.Timer(seconds, stop.set)
        timer.daemon = True
        timer.start()
        log.info("taking a sample for %s; Ctrl-C ends it early and fits to what there is", duration or "a day")
    batches = inputs.flows_for(scorer.feature_set)
    with closing(Survey(scorer, counters)) as survey:
        survey.read(featured_in_background(batches, scorer.feature_set, config, counters), mutes)
        inputs.check()
        if not survey.rows:
            raise FlowguardError("the sample holds no flows, so no model was written")
        allowed = allowance(budget, survey.seconds)
        search = Search(
            lambda site: replay(survey, site, config.incidents), scorer.classes[1:], allowed, survey.seconds
        )
        search.run(trust)
    fitted = with_baseline(bundle, survey, search.site)
    report(counters.totals(), None)
    fitted.save(out)  # first, so that a closed pipe does not cost a day's sample
    try:
        show(account(survey, search, budget, config.incidents))
    finally:
        for warning in warnings(survey, search, budget, trust):
            log.warning("%s", warning)
    log.info("wrote model %s; use it with: flowguard run --model %s INPUT", fitted.id, out)
