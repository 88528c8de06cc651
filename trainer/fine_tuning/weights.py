"""Take a network's weights out as plain arrays, and make the network again from them. The graph plays no part."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from flowguard.errors import FlowguardError
from flowguard.model.bundle import ANOMALY, Description
from trainer.dataset import Dataset
from trainer.fine_tuning.kit import Weights
from trainer.network import Detector
from trainer.recipes.loading import as_recipe
from trainer.recipes.settings import AutoencoderNovelty, ContrastNovelty, Mlp, Recipe, Xgboost
from trainer.stages.encoding import Encoder
from trainer.stages.networks import make_network
from trainer.stages.novelty import MOST_FAMILIAR, Autoencoder


def obstacle(recipe: Recipe) -> str | None:
    """Why a model of this recipe cannot be fine-tuned, if it cannot."""
    if isinstance(recipe.classifier, Xgboost) or isinstance(recipe.novelty, ContrastNovelty):
        return "it is made of trees"
    if not isinstance(recipe.classifier, Mlp) or recipe.extraction or recipe.naming:
        return "it is not a plain mlp"
    return None


def tunable_recipe(description: Description, name: str) -> Recipe:
    recipe = as_recipe({key: value for key, value in description.recipe.items() if key != "seed"}, name)
    if reason := obstacle(recipe) or (description.feature_set != "native" and "it was trained on a table"):
        raise FlowguardError(f"{name}: cannot be fine-tuned, as {reason}; train a new model without --from")
    return recipe


def weights_of(network: nn.Module) -> Weights:
    tensors = network.state_dict().items()
    return {key: tensor.numpy().astype("<f4").tobytes() for key, tensor in tensors if tensor.is_floating_point()}


def restore(weights: Weights, classes: Sequence[str], description: Description, name: str) -> Detector:
    """`classes` are the classifier's own, so without the novelty stage's."""
    recipe, columns = tunable_recipe(description, name), len(description.columns)
    blank = Dataset(None, description.columns, {}, [], np.zeros((1, columns), np.float32), *np.zeros((3, 1)))
    encoder, novelty, gives = Encoder(blank, recipe.encoding), None, None
    try:
        with torch.device("meta"):  # takes no memory, whatever sizes the recipe claims
            assert isinstance(recipe.classifier, Mlp)
            classifier = make_network(recipe.classifier, columns, len(classes))
            if isinstance(recipe.novelty, AutoencoderNovelty) and "novelty.limit" in weights:
                novelty, gives = Autoencoder(columns, recipe.novelty), recipe.novelty.gives
                novelty.familiar = torch.empty(
                    min(MOST_FAMILIAR, len(weights["novelty.familiar"]) // 4 // columns), columns
                )
        detector = Detector(encoder, nn.Identity(), classifier, [], novelty, gives)
        state = detector.state_dict()
        for key, tensor in state.items():
            if tensor.is_floating_point():
                state[key] = torch.tensor(np.frombuffer(weights[key], "<f4").reshape(tensor.shape))
        if not all(tensor.isfinite().all() for tensor in state.values()):
            raise ValueError
    except KeyError, ValueError:
        raise FlowguardError(f"{name}: its fine-tuning kit is damaged: the weights do not fit the recipe") from None
    detector.load_state_dict(state, assign=True)
    return detector.eval()


def output_classes(detector: Detector, classes: Sequence[str]) -> list[str]:
    return [*classes, ANOMALY] if detector.gives == "anomaly" else [*classes]


def own_classes(detector: Detector, description: Description) -> list[str]:
    return description.classes[:-1] if detector.gives == "anomaly" else description.classes
