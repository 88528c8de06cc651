"""Fit a classifier of any kind. Each is a module from encoded rows to logits."""

import time
from collections.abc import Iterator

import numpy as np
import torch
from msgspec import Struct
from sklearn.ensemble import RandomForestClassifier
from sklearn.svm import SVC
from torch import Tensor, nn

from trainer.dataset import Dataset
from trainer.metrics import measure
from trainer.progress import progress_bar
from trainer.recipes.settings import Classifier, Network, RandomForest, Svm, Xgboost
from trainer.stages.descent import apply, device, draw, minimise, noise_adder
from trainer.stages.networks import make_network
from trainer.stages.trees import Trees


class Epoch(Struct):
    """All but the first two are of the watched rows."""

    seconds: float
    training_loss: float
    loss: float
    accuracy: float
    recalls: dict[str, float]


def fit_classifier(
    data: Dataset, watched: Dataset, settings: Classifier, rng: np.random.Generator
) -> tuple[nn.Module, list[Epoch]]:
    if isinstance(settings, Network):
        return _fit_network(data, watched, settings, rng)
    return (Trees(data, settings, rng) if isinstance(settings, Xgboost) else _Rival(data, settings, rng)), []


def _fit_network(
    data: Dataset, watched: Dataset, settings: Network, rng: np.random.Generator
) -> tuple[nn.Module, list[Epoch]]:
    network = make_network(settings, data.values.shape[1], len(data.classes))
    rows, targets = (torch.from_numpy(array).to(device()) for array in (data.values, data.targets))
    steps, noisy, history = settings.steps(len(data)), noise_adder(settings, rows.shape[1], rng), list[Epoch]()

    def logits(values: Tensor) -> Tensor:
        found = apply(network.eval(), values.to(device())).cpu()
        network.train()
        return found

    def batches() -> Iterator[Tensor]:
        weights = data.weights
        yield from draw(weights, steps // 2, settings.batch_rows, rng)
        if settings.lookalike_boost:
            suspicion = 1 - logits(rows).softmax(dim=1)[:, 0].numpy()
            weights = weights * (1 + settings.lookalike_boost * suspicion * (data.targets == 0))
        yield from draw(weights, steps - steps // 2, settings.batch_rows, rng)

    def losses() -> Iterator[Tensor]:
        recent, start = [], time.process_time()
        for step, chosen in enumerate(batches(), 1):
            loss = nn.functional.cross_entropy(network(noisy(rows.index_select(0, chosen))), targets[chosen])
            yield loss
            advance()
            recent.append(loss.item())
            if step * settings.epochs // steps > len(history):
                seconds = time.process_time() - start
                history.append(_epoch(seconds, recent, logits(torch.from_numpy(watched.values)), watched))
                recent, start = [], time.process_time()

    with progress_bar("Training", steps) as advance:
        minimise(losses(), network, settings, steps)
    return network, history


def _epoch(seconds: float, losses: list[float], logits: Tensor, watched: Dataset) -> Epoch:
    metrics = measure(watched, logits.argmax(dim=1).numpy(), watched.classes)
    loss = nn.functional.cross_entropy(logits, torch.from_numpy(watched.targets)).item()
    recalls = {name: each.recall for name, each in metrics.classes.items() if each.rows}
    return Epoch(seconds, float(np.mean(losses)), loss, metrics.accuracy, recalls)


class _Rival(nn.Module):
    """A classifier that the papers compare themselves with. It cannot be exported."""

    def __init__(self, data: Dataset, settings: RandomForest | Svm, rng: np.random.Generator) -> None:
        super().__init__()
        if isinstance(settings, Svm):
            data, self._model = data.sample(settings.most_rows, rng), SVC()
        else:
            self._model = RandomForestClassifier(settings.trees, random_state=int(rng.integers(2**31)))
        self._model.fit(data.values, data.targets, sample_weight=data.weights / data.weights.mean())
        self._classes = len(data.classes)

    def forward(self, rows: Tensor) -> Tensor:
        return nn.functional.one_hot(torch.from_numpy(self._model.predict(rows.numpy())), self._classes) * 20.0
