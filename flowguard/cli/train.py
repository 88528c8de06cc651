"""flowguard train"""

import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flowguard.cli import training_options as options
from flowguard.cli.options import ConfigFile
from flowguard.cli.service_state import daemon_config_file
from flowguard.errors import FlowguardError

if TYPE_CHECKING:
    from flowguard.config import Config
    from trainer.corpus import Recording

log = logging.getLogger(__name__)

_SHIPPED = "shipped"
_WROTE = "wrote model %s; use it with: flowguard run --model %s INPUT"


def train(
    out: Annotated[Path, typer.Option("--out", "-o", metavar="FILE", help="Where to write the model.")],
    start: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="MODEL",
            help=f"Fine-tune this model, or `{_SHIPPED}`, on your verdicts and any recordings.",
        ),
    ] = None,
    data: Annotated[
        str | None, typer.Option(metavar="TABLE", help="NSL-KDD, UNSW-NB15, or any labelled CSV or Parquet.")
    ] = None,
    test: options.TestTable = None,
    label: options.Label = None,
    all_columns: options.AllColumns = False,
    corpus: Annotated[
        list[Path] | None, typer.Option(metavar="MANIFEST", help="A manifest of labelled recordings. Repeatable.")
    ] = None,
    benign: Annotated[list[str] | None, typer.Option(metavar="INPUT", help="Ordinary traffic. Repeatable.")] = None,
    attack: Annotated[
        list[str] | None, typer.Option(metavar="FAMILY=INPUT", help="A recording of one attack. Repeatable.")
    ] = None,
    hold_out: Annotated[str, typer.Option(metavar="ORIGIN,...", help="Leave out these origins of a corpus.")] = "",
    recipe: Annotated[
        str, typer.Option(metavar="NAME", help="default, gmm-wgan-ids, fcwgan-bilstm, or a YAML file.")
    ] = "default",
    settings: options.Settings = None,
    tune: Annotated[bool, typer.Option("--tune", help="First search the recipe's ranges for better settings.")] = False,
    trials: Annotated[int, typer.Option(min=1, metavar="N", help="How many settings --tune tries.")] = 12,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="For metrics.json and report.html. The default is FILE.report."),
    ] = None,
    seed: options.Seed = 0,
    config_file: ConfigFile = None,
) -> None:
    """Train a model on a labelled table, or on labelled traffic, or fine-tune one."""
    options.require_trainer()

    from flowguard.config import load_config
    from flowguard.files import refuse_overwriting
    from flowguard.model.bundle import SHIPPED_MODEL
    from trainer.corpus import manifest_path, named_recordings, read_manifest, split_by_origin
    from trainer.recipes.loading import load_recipe, recipe_path

    config_file = config_file if start is None else daemon_config_file(config_file)
    config = load_config(config_file)
    manifests = [manifest_path(path) for path in corpus or []]
    recordings = [recording for path in manifests for recording in read_manifest(path)]
    recordings += named_recordings(benign or [], attack or [])
    if start is not None:
        if data or test or label or all_columns or recipe != "default" or settings or tune or report:
            raise FlowguardError(
                "--from keeps the model's recipe and reads no table, so it cannot be combined with "
                "--data, --test, --label, --all-columns, --recipe, --set, --tune or --report"
            )
        refuse_overwriting([out], [*_files_of(recordings, config), *manifests, config_file, SHIPPED_MODEL])
        _fine_tune(start, split_by_origin(recordings, hold_out)[1], config, seed, out)
        return
    if not recordings and not data:
        raise FlowguardError("nothing to train on: give --data, --corpus, or --benign and --attack")
    if data and (recordings or hold_out):
        raise FlowguardError("--data cannot be combined with --corpus, --benign, --attack or --hold-out")
    if not data and (test or label or all_columns):
        raise FlowguardError("--test, --label and --all-columns are for a table, given with --data")
    inputs = [data, test, *_files_of(recordings, config), *manifests, config_file, recipe_path(recipe)]
    refuse_overwriting([out], inputs)
    folder = _report_folder(report, out)
    if folder.is_dir():
        refuse_overwriting([out, folder / "metrics.json", folder / "report.html"], inputs)
    recordings = split_by_origin(recordings, hold_out)[1]
    if recordings:  # a faulty recipe should not wait for the metering
        load_recipe(recipe, "native", settings or [])

    from trainer import training
    from trainer.evidence.report import write_report

    if data:
        material = training.from_tables(data, test, label, all_columns)
    else:
        material = training.from_recordings(recordings, config, seed)
    stages = load_recipe(recipe, material.data.feature_set, settings or [])
    bundle, findings = training.train(material, stages, seed, trials if tune else 0)
    bundle.save(out)
    write_report(folder, bundle, findings)
    for line in (f"on {findings.judged_on} rows:", *findings.model.lines()):
        log.info("%s", line)
    log.info("plain XGBoost: %s", findings.baseline.summary())
    log.info("wrote the report to %s", folder)
    log.info(_WROTE, bundle.id, out)


def _fine_tune(start: str, recordings: list[Recording], config: Config, seed: int, out: Path) -> None:
    from flowguard.evidence.verdicts import read_verdicts
    from flowguard.files import STANDARD_STREAM
    from flowguard.model.bundle import SHIPPED_MODEL, load_bundle

    path, name = (SHIPPED_MODEL, "the shipped model") if start == _SHIPPED else (Path(start), start)
    bundle, cases = load_bundle(path), read_verdicts(config.state_folder)

    from trainer.fine_tuning.course import Course
    from trainer.fine_tuning.lessons import recording_lessons, verdict_lessons

    course = Course(bundle, name)
    if not cases and not recordings:
        raise FlowguardError(
            f"nothing to learn: {config.state_folder} has no verdicts; "
            "record one with `flowguard mark`, name the daemon's settings with -c, or give --benign or --attack"
        )
    lessons = [
        *verdict_lessons(cases, course.columns),
        *recording_lessons(recordings, course.first_names, course.columns, config, seed),
    ]
    screen = sys.stderr if str(out) == STANDARD_STREAM else sys.stdout
    bundle = course.teach(lessons, seed, lambda table: print(table, file=screen, flush=True))
    bundle.save(out)
    log.info(_WROTE, bundle.id, out)


def _report_folder(named: Path | None, out: Path) -> Path:
    from flowguard.files import STANDARD_STREAM

    is_stream = str(out) == STANDARD_STREAM or (out.exists() and not out.is_file())
    folder = named or Path("model.report" if is_stream else f"{out}.report")
    if not folder.is_dir() and (folder.exists() or folder.resolve() == out.resolve()):
        raise FlowguardError(f"{folder}: cannot make the report's folder there; name another with --report")
    return folder


def _files_of(recordings: list[Recording], config: Config) -> list[str]:
    from flowguard.counters import Counters
    from flowguard.files import STANDARD_STREAM
    from flowguard.sources.inputs import Inputs

    files = []
    for recording in recordings:
        path = Path(recording.path)
        if recording.path == STANDARD_STREAM or (path.exists() and not path.is_file() and not path.is_dir()):
            raise FlowguardError(f"{recording.path}: training reads each input several times, so it cannot be a pipe")
        files += Inputs([recording.path], config, Counters()).names
    return files
