"""From tables or recordings to a model bundle, and the evidence for it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flowguard.config import Config
from flowguard.errors import FlowguardError
from flowguard.features.catalogue import feature_set
from flowguard.features.native import FEATURE_SET
from flowguard.model.bundle import Bundle, Description
from flowguard.model.usual import usual_values
from flowguard.sources.feature_table.reader import read_table
from trainer.corpus import Recording
from trainer.dataset import Dataset
from trainer.evidence.findings import Findings, examine
from trainer.examples import Examples, make_examples
from trainer.export import to_onnx
from trainer.fine_tuning.kit import Kit, Rows
from trainer.fine_tuning.rehearsal import Rehearsal, choose_rehearsal
from trainer.fine_tuning.weights import obstacle, weights_of
from trainer.fitting import Fitted, fit
from trainer.hashes import data_hashes
from trainer.progress import progress_bar
from trainer.recipes.loading import as_plain
from trainer.recipes.settings import RandomForest, Recipe, Svm
from trainer.tables.labels import require_label
from trainer.tables.loading import rows_like, training_rows
from trainer.tuning import tune

_MOST_TRAINING_ROWS_JUDGED = 200_000


@dataclass(frozen=True)
class Material:
    """What a model is made from, and what it is tested on."""

    data: Dataset
    hashes: dict[str, str]
    test: Dataset | None = None
    label_column: str | None = None
    tables_only: bool = False
    rehearsal: Rehearsal | None = None


def from_tables(name: str, test_name: str | None, label: str | None, all_columns: bool) -> Material:
    table = read_table(name)
    data = training_rows(table, column := require_label(table, label), all_columns)
    test = None
    if test_name:
        table = read_table(test_name)
        test = rows_like(table, require_label(table, label or table.find(column)), data)
    return Material(data, data_hashes([(name, name)]), test, column, all_columns)


def from_recordings(recordings: Sequence[Recording], config: Config, seed: int) -> Material:
    with progress_bar("Metering", len(recordings)) as advance:
        examples = make_examples(recordings, config, seed, advance)
    hashes = data_hashes((recording.origin, recording.path) for recording in recordings)
    carried = examples.without({recording.origin for recording in recordings if not recording.is_carried})
    return Material(as_dataset(examples), hashes, rehearsal=choose_rehearsal(as_dataset(carried), seed))


def as_dataset(examples: Examples) -> Dataset:
    arrays = (examples.values, examples.targets, examples.weights, examples.sources[:, 0], examples.recordings)
    return Dataset(FEATURE_SET.name, list(FEATURE_SET.columns), {}, examples.classes, *arrays)


def train(material: Material, recipe: Recipe, seed: int, trials: int = 0) -> tuple[Bundle, Findings]:
    classifiers = [recipe.classifier, *(namer.classifier for namer in recipe.naming)]
    if any(isinstance(classifier, RandomForest | Svm) for classifier in classifiers):
        raise FlowguardError("random-forest and svm are for `flowguard experiment` only: a bundle cannot hold them")
    rng = np.random.default_rng(seed)
    data, validation = material.data.split(recipe.validation_share, rng)
    fitted = fit(data, tune(data, recipe, trials, seed) if trials else recipe, seed, validation)
    bundle = _bundle(fitted, data.with_columns(fitted.columns), material, seed)
    if material.test:
        judged, kind = material.test, "test"
    elif validation:
        judged, kind = validation, "validation"
    else:
        judged, kind = data.sample(_MOST_TRAINING_ROWS_JUDGED, rng), "training"
    findings = examine(bundle, data, judged, kind, fitted.history, rng)
    bundle.description.scores.update(
        {f"{kind}.{name}": round(value, 4) for name, value in findings.model.headline().items()}
    )
    return bundle, findings


def _bundle(fitted: Fitted, data: Dataset, material: Material, seed: int) -> Bundle:
    ranges = {
        name: (float(finite.min()), float(finite.max()))
        for name, column in zip(data.columns, data.values.T, strict=True)
        if len(finite := column[np.isfinite(column)])
    }
    description = Description(
        feature_set=data.feature_set,
        feature_version=feature_set(data.feature_set).version if data.feature_set else 0,
        columns=data.columns,
        scaling=fitted.detector.encoder.scaling,
        classes=fitted.classes,
        thresholds=dict.fromkeys(fitted.classes[1:], fitted.recipe.threshold),
        vocabularies=data.vocabularies,
        tables_only=material.tables_only,
        label_column=material.label_column,
        training_ranges=ranges,
        usual=usual_values(data.values[data.targets == 0], data.columns, data.vocabularies),
        recipe={**as_plain(fitted.recipe), "seed": seed},
        data_hashes=material.hashes,
    )
    graph = to_onnx(fitted.detector)
    if material.rehearsal is None or obstacle(fitted.recipe):
        return Bundle(description, graph)
    rehearsed, checks = (Rows.of(part.with_columns(data.columns)) for part in material.rehearsal)
    return Bundle(description, graph, Kit(weights_of(fitted.detector), data.classes, rehearsed, checks).encode)
