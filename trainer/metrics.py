"""Compare the classes that a model gives rows with their labels."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct

from flowguard.compiled import Array
from flowguard.terminal import printable
from trainer.dataset import Dataset
from trainer.tables.labels import is_any_attack


class ClassMetrics(Struct):
    rows: int
    precision: float
    recall: float
    f1: float


class Metrics(Struct):
    rows: int
    accuracy: float
    macro_f1: float  # over the classes that the labels have
    weighted_precision: float
    weighted_f1: float
    false_positive_rate: float  # the share of benign rows that are flagged
    detection_rate: float  # the share of attack rows that are flagged, as whatever class
    classes: dict[str, ClassMetrics]
    confusion: list[list[int]]  # a row for each true class, and a column for each predicted one

    def headline(self) -> dict[str, float]:
        return {name: value for name in self.__struct_fields__ if isinstance(value := getattr(self, name), float)}

    def lines(self) -> Iterator[str]:
        names = list(map(printable, self.classes))
        width = max(map(len, ["class", *names]))
        yield f"{'class':{width}}      rows  precision  recall     F1"
        for name, each in zip(names, self.classes.values(), strict=True):
            yield f"{name:{width}}{each.rows:10}{each.precision:11.3f}{each.recall:8.3f}{each.f1:7.3f}"
        yield self.summary()

    def summary(self) -> str:
        return (
            f"accuracy {self.accuracy:.2%}, macro-F1 {self.macro_f1:.3f}, "
            f"benign rows flagged {self.false_positive_rate:.2%}, attack rows flagged {self.detection_rate:.2%}"
        )


def measure(data: Dataset, predicted: Array, model_classes: Sequence[str]) -> Metrics:
    """Where the labels or the model know only of attack in general, all attacks are one class."""
    classes, truth = list(dict.fromkeys([*data.classes, *model_classes])), data.targets
    predicted = np.array([classes.index(name) for name in model_classes])[predicted]
    for attacks in (model_classes[1:], [classes[kind] for kind in np.unique(truth) if kind]):
        if len(attacks) == 1 and is_any_attack(attacks[0]):
            classes, truth, predicted = [classes[0], attacks[0]], truth.clip(0, 1), predicted.clip(0, 1)
            break
    confusion = np.bincount(truth * len(classes) + predicted, minlength=len(classes) ** 2).reshape(len(classes), -1)
    right, rows, called = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    precision, recall, f1 = right / called.clip(1), right / rows.clip(1), 2 * right / (rows + called).clip(1)
    return Metrics(
        rows=len(truth),
        accuracy=float(right.sum() / len(truth)),
        macro_f1=float(f1[rows > 0].mean()),
        weighted_precision=float(precision @ rows / len(truth)),
        weighted_f1=float(f1 @ rows / len(truth)),
        false_positive_rate=float(confusion[0, 1:].sum() / max(1, int(rows[0]))),
        detection_rate=float(confusion[1:, 1:].sum() / max(1, int(rows[1:].sum()))),
        classes={
            name: ClassMetrics(*(column[kind].item() for column in (rows, precision, recall, f1)))
            for kind, name in enumerate(classes)
        },
        confusion=confusion.tolist(),
    )
