"""Read tables as datasets: to train on, or to test what was trained on another."""

import numpy as np

from flowguard.counters import Counters
from flowguard.errors import FlowguardError
from flowguard.model.bundle import MAX_CLASSES, Description
from flowguard.sources.feature_table.reader import Table
from trainer.dataset import Dataset
from trainer.tables.inputs import input_columns, vocabularies
from trainer.tables.labels import Labels, benign_first, read_labels


def training_rows(table: Table, label: str, all_columns: bool) -> Dataset:
    labels = read_labels(table, label)
    if len(labels.classes) >= MAX_CLASSES:
        raise FlowguardError(
            f"{table.name}: {label} has {len(labels.classes):,} values, and a model at most {MAX_CLASSES - 1} classes"
        )
    classes, targets = labels.indexes_in(benign_first(labels, table.name))
    if len(classes) == 1:
        raise FlowguardError(f"{table.name}: training needs two classes, but every {label} is {classes[0]}")
    columns = input_columns(table, label, targets == 0, all_columns)
    return _dataset(table, columns, vocabularies(table, columns), classes, labels)


def rows_like(table: Table, label: str, model: Dataset | Description) -> Dataset:
    """The classes are the model's, and then any others that the table has."""
    return _dataset(table, model.columns, model.vocabularies, model.classes, read_labels(table, label))


def _dataset(
    table: Table, columns: list[str], words: dict[str, list[str]], classes: list[str], labels: Labels
) -> Dataset:
    classes, targets = labels.indexes_in(classes)
    values = table.values(columns, words, Counters())
    return Dataset(table.feature_set, columns, words, classes, values, targets, np.ones(len(table)), labels.groups)
