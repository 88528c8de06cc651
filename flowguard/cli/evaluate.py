"""flowguard evaluate"""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flowguard.cli.options import ConfigFile
from flowguard.cli.training_options import Label
from flowguard.errors import FlowguardError
from flowguard.terminal import show

if TYPE_CHECKING:
    from flowguard.config import Config

_MANIFEST_HEADER = re.compile(rb"^(?=.*\bpath\b)(?=.*\b(set|family|origin)\b)", re.IGNORECASE | re.MULTILINE)


def evaluate(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A table, or a corpus's manifest or folder.")],
    model: Annotated[str | None, typer.Option(metavar="FILE", help="The default is the shipped model.")] = None,
    predictions: Annotated[Path | None, typer.Option(metavar="CSV", help="Write the class of each row.")] = None,
    label: Label = None,
    origins: Annotated[str, typer.Option(metavar="ORIGIN,...", help="Judge only these origins.")] = "",
    as_logs: Annotated[bool, typer.Option("--as-logs", help="Show the model only what a flow log would hold.")] = False,
    config_file: ConfigFile = None,
) -> None:
    """Score a table's rows, or count the attacks that a model finds in a corpus and its false incidents."""
    from flowguard.config import load_config
    from flowguard.files import refuse_overwriting
    from flowguard.model.bundle import SHIPPED_MODEL

    config = load_config(config_file, model=model)
    if _is_corpus(data):
        if predictions or label:
            raise FlowguardError("--predictions and --label are for a table, and this is a corpus")
        _evaluate_corpus(data, config, origins, as_logs)
    elif origins or as_logs:
        raise FlowguardError(f"--origins and --as-logs are for a corpus, and {data} is not a manifest")
    else:
        refuse_overwriting([predictions], [data, config_file, path := config.model or SHIPPED_MODEL])
        _evaluate_table(data, Path(path), label, predictions)


def _is_corpus(path: Path) -> bool:
    if not path.is_file():
        return path.is_dir()
    with path.open("rb") as file:
        return path.stem.upper() == "MANIFEST" or bool(_MANIFEST_HEADER.search(file.read(4096)))


def _evaluate_table(path: Path, model: Path, label: str | None, predictions: Path | None) -> None:
    from flowguard.files import STANDARD_STREAM
    from flowguard.model.bundle import load_bundle
    from flowguard.model.scorer import RowScorer
    from flowguard.sources.feature_table.reader import read_table
    from trainer.predictions import score_table

    scorer = RowScorer(load_bundle(model), str(model))
    if metrics := score_table(read_table(str(path)), scorer, label, predictions):
        print(*metrics.lines(), sep="\n", file=sys.stderr if str(predictions) == STANDARD_STREAM else sys.stdout)


def _evaluate_corpus(path: Path, config: Config, origins: str, as_logs: bool) -> None:
    from flowguard.model.scorer import load_scorer
    from trainer.corpus import read_manifest, split_by_origin
    from trainer.evaluation import judge, report
    from trainer.progress import progress_bar

    recordings = read_manifest(path)
    if origins:
        recordings = split_by_origin(recordings, origins)[0]
    scorer, results = load_scorer(config.model), []
    with progress_bar("Scoring", len(recordings)) as advance:
        for recording in recordings:
            results.append(judge(recording, scorer, config, as_logs))
            advance()
    show(report(results))
