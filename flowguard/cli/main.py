"""The `flowguard` command. Commands import what they need when they are called, so that help is quick."""

import gc
import logging
import os
import signal
import sys
from typing import Annotated

import typer

from flowguard.cli import baseline, check, evaluate, experiment, explain, flows, mark, mute, report, run, status, train
from flowguard.errors import FlowguardError, describe
from flowguard.terminal import printable

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    run.run,
    flows.flows,
    baseline.baseline,
    check.check,
    status.status,
    explain.explain,
    mute.mute,
    mark.mark,
    report.report,
    train.train,
    evaluate.evaluate,
    experiment.experiment,
):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"flowguard {version('flowguard')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Detect network intrusions in captures and flow logs."""


class _OneLine(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        level = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        return f"flowguard: {level}{printable(record.getMessage())}"


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, and nothing here uses it
    gc.set_threshold(200_000)  # imports make many objects and little garbage
    handler = logging.StreamHandler()
    handler.setFormatter(_OneLine())
    log = logging.getLogger("flowguard")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that drafts are removed
    try:
        app()
    except (FlowguardError, OSError) as error:
        log.error("%s", describe(error))
        sys.exit(1)
    finally:
        if "torch" not in sys.modules:  # whose extensions report what is never collected
            gc.freeze()  # spares the interpreter a last pass over everything
