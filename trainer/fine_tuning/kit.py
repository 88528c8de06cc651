"""What a bundle carries for fine-tuning: its weights as plain arrays, rows to rehearse, and earlier lessons."""

from typing import Annotated, Self

import msgspec
import numpy as np
from msgspec import Meta, Struct

from flowguard.compiled import Array
from flowguard.errors import FlowguardError
from flowguard.model.bundle import BENIGN, CLASS_NAME, MAX_CLASSES, Bundle
from trainer.dataset import Dataset

MOST_LESSONS, MOST_LESSON_ROWS, LONGEST_TITLE = 500, 1024, 100
_MOST_ROWS = 100_000
_STEPS_PER_DOUBLING, _MISSING = 8, 255

Weights = Annotated[dict[str, bytes], Meta(max_length=64)]  # little-endian float32, by PyTorch's names
ClassName = Annotated[str, Meta(pattern=CLASS_NAME)]


def pack(values: Array) -> bytes:
    """A byte a value, in steps of 9%. Columns come one after another, which compresses best."""
    steps = (np.log2(1 + values.clip(0)) * _STEPS_PER_DOUBLING).round().clip(max=_MISSING - 1)
    return bytes(np.nan_to_num(steps, nan=_MISSING).astype(np.uint8).T.tobytes())


def unpack(packed: bytes, columns: int) -> Array:
    values = np.append(np.exp2(np.arange(_MISSING) / _STEPS_PER_DOUBLING) - 1, np.nan).astype(np.float32)
    return np.ascontiguousarray(values[np.frombuffer(packed, np.uint8).reshape(columns, -1).T])


class Rows(Struct, frozen=True):
    packed: bytes
    labels: Annotated[bytes, Meta(max_length=_MOST_ROWS)]
    numbers: bytes  # of each row's recording, in two bytes

    @classmethod
    def of(cls, data: Dataset) -> Self:
        assert data.recordings is not None
        numbers = np.unique(data.recordings, return_inverse=True)[1]
        return cls(pack(data.values), data.targets.astype(np.uint8).tobytes(), numbers.astype("<u2").tobytes())

    @property
    def values(self) -> Array:
        return unpack(self.packed, len(self.packed) // len(self.labels))

    @property
    def targets(self) -> Array:
        return np.frombuffer(self.labels, np.uint8).astype(np.int64)

    @property
    def recordings(self) -> Array:
        return np.frombuffer(self.numbers, "<u2")


class Lesson(Struct, frozen=True):
    """Rows of one kind of traffic, and what they should be called."""

    source: str  # an incident's id or a recording's hash: what is said of it later replaces this
    title: Annotated[str, Meta(pattern=r"^[ -~]+\Z", max_length=LONGEST_TITLE)]
    family: ClassName
    packed: bytes
    is_verdict: bool = False


class Kit(Struct, frozen=True):
    """Each fine-tuning starts again from the first weights, with every lesson, so that losses cannot add up."""

    first_weights: Weights
    first_classes: Annotated[list[ClassName], Meta(min_length=2, max_length=MAX_CLASSES)]
    rehearsed: Rows
    checks: Rows  # never learned from in fine-tuning
    tuned_weights: Weights | None = None
    lessons: Annotated[list[Lesson], Meta(max_length=MOST_LESSONS)] = []

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)


def open_kit(bundle: Bundle, name: str) -> Kit:
    if not bundle.read_kit:
        raise FlowguardError(f"{name}: cannot be fine-tuned, as it carries no rows to rehearse its families with")
    try:
        kit = msgspec.msgpack.decode(bundle.read_kit(), type=Kit)
        _check(kit, bundle.description.classes, len(bundle.description.columns))
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise FlowguardError(f"{name}: its fine-tuning kit is damaged: {error}") from None
    return kit


def _check(kit: Kit, classes: list[str], columns: int) -> None:
    first = kit.first_classes
    if first != classes[: len(first)] or first[0] != BENIGN or len(set(first)) < len(first):
        raise ValueError("its classes are not the model's")
    for rows in (kit.rehearsed, kit.checks):
        sizes = (len(rows.packed), len(rows.numbers))
        if sizes != (columns * len(rows.labels), 2 * len(rows.labels)) or set(rows.labels) != set(range(len(first))):
            raise ValueError("its rows do not fit the model's columns and classes")
    for lesson in kit.lessons:
        if len(lesson.packed) % columns or not 0 < len(lesson.packed) // columns <= MOST_LESSON_ROWS:
            raise ValueError("a lesson does not fit the model's columns")
