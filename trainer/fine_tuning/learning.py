"""Teach lessons to a copy of a network, which meanwhile keeps to the original's answers on other rows."""

import copy
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from flowguard.compiled import Array
from trainer.fine_tuning.kit import Lesson, Rows, unpack
from trainer.fine_tuning.variation import varied
from trainer.network import Detector
from trainer.recipes.settings import Descent
from trainer.stages.descent import apply, device, draw, minimise, noise_adder, seeded
from trainer.stages.novelty import Autoencoder

_DESCENT = Descent(batch_rows=512, learning_rate=0.002, noise=0.2, blanked_share=0.03)
_STEPS, _STEPS_PER_LESSON = 1000, 25
_LESSON_ROWS, _REHEARSED_ROWS, _BLENDED_ROWS = 64, 320, 128  # of a batch
_LESSON_WEIGHT = 0.3
# Benign lessons need less, until many lessons share a batch. Any more makes false alerts of unrelated traffic.
_LEAST_BENIGN_SHARE, _LESSONS_FOR_FULL_WEIGHT = 0.1, 60
_VARIATIONS, _VARIED_SHARE = 2048, 0.75
_ROUNDS, _SLIP_BOOST = 4, 30
_UNKNOWN_LOGIT = -10.0


def learn(
    first: Detector, lessons: Sequence[Lesson], rehearsed: Rows, classes: list[str], columns: list[str], seed: int
) -> Detector:
    rng = seeded(seed)
    teacher, detector = _with_outputs(first, len(classes)), _with_outputs(first, len(classes))
    benign = rehearsed.values[rehearsed.targets == 0]
    kinds = [classes.index(lesson.family) for lesson in lessons]
    given = [unpack(lesson.packed, len(columns)) for lesson in lessons]
    shown = [_examples(teacher, rows, kind, columns, benign, rng) for rows, kind in zip(given, kinds, strict=True)]
    targets = torch.tensor(kinds).repeat_interleave(_VARIATIONS)
    known = apply(first.encoder, torch.from_numpy(rehearsed.values))
    _descend(detector.classifier, teacher.classifier, torch.cat(shown), targets, known, rng)
    if isinstance(detector.novelty, Autoencoder):
        detector.novelty.accept(torch.cat(shown)[targets == 0])
    return detector


def _with_outputs(detector: Detector, classes: int) -> Detector:
    """Copy a detector. Classes that it lacks start as most unlikely."""
    detector = copy.deepcopy(detector)
    last = [layer for layer in detector.classifier.modules() if isinstance(layer, nn.Linear)][-1]
    added, last.out_features = classes - last.out_features, classes
    last.weight = nn.Parameter(nn.functional.pad(last.weight, (0, 0, 0, added)))
    last.bias = nn.Parameter(nn.functional.pad(last.bias, (0, added), value=_UNKNOWN_LOGIT))
    return detector


def _examples(
    teacher: Detector, rows: Array, kind: int, columns: list[str], benign: Array, rng: np.random.Generator
) -> Tensor:
    """Encode as many rows for each lesson. Only those that were misjudged are varied: the rest need no more room."""
    rows = np.resize(rng.permutation(rows), (_VARIATIONS, len(columns)))
    is_varied = apply(teacher, torch.from_numpy(rows)).argmax(1).numpy() != kind
    is_varied[: round(_VARIATIONS * (1 - _VARIED_SHARE))] = False
    rows[is_varied] = varied(rows[is_varied], columns, benign, rng)
    return apply(teacher.encoder, torch.from_numpy(rows))


def _descend(
    network: nn.Module, teacher: nn.Module, taught: Tensor, targets: Tensor, known: Tensor, rng: np.random.Generator
) -> None:
    taught, targets, known, teacher = (
        taught.to(device()),
        targets.to(device()),
        known.to(device()),
        teacher.to(device()),
    )
    count = len(taught) // _VARIATIONS
    steps = (_STEPS + _STEPS_PER_LESSON * count) // _ROUNDS
    shares = torch.where(targets == 0, min(max(_LEAST_BENIGN_SHARE, count / _LESSONS_FOR_FULL_WEIGHT), 1.0), 1.0)
    noisy, answers = noise_adder(_DESCENT, known.shape[1], rng), apply(teacher, known).softmax(1)

    def losses() -> Iterator[Tensor]:
        weights = np.ones(len(known))
        for _ in range(_ROUNDS):
            lessons = draw(np.ones(len(taught)), steps, _LESSON_ROWS, rng)
            for new, old in zip(lessons, draw(weights, steps, _REHEARSED_ROWS, rng), strict=True):
                # The model knows more than the kit holds. Blends of rows reach some of what lies between them.
                ends = known[old[: 2 * _BLENDED_ROWS]].chunk(2)
                blends = torch.lerp(ends[0], ends[1], torch.rand(_BLENDED_ROWS, 1).to(device()))
                rows = noisy(torch.cat([taught[new], known[old], blends]))
                logits, expected = network(rows), apply(teacher, rows[_LESSON_ROWS:]).softmax(1)
                errors = nn.functional.cross_entropy(logits[:_LESSON_ROWS], targets[new], reduction="none")
                lesson_loss = (shares[new] * errors).mean()
                yield _LESSON_WEIGHT * lesson_loss + nn.functional.cross_entropy(logits[_LESSON_ROWS:], expected)
            # Rows that have begun to slip lie next to a lesson, and must hold the border.
            weights += _SLIP_BOOST * (apply(network, known).softmax(1) - answers).abs().amax(1).cpu().numpy()

    minimise(losses(), network, _DESCENT, steps * _ROUNDS)
