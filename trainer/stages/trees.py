"""Boosted trees. XGBoost grows them, and ONNX Runtime runs them, in training as in the sensor."""

import json
from collections import defaultdict
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
import xgboost
from onnx import NodeProto, TensorProto, helper
from torch import Tensor, nn

from flowguard.compiled import Array
from flowguard.model.scorer import open_session
from trainer.dataset import Dataset
from trainer.recipes.settings import Boosting

if TYPE_CHECKING:  # flowguard must be imported first, to turn its telemetry off
    import onnxruntime

DOMAIN, OPERATOR, OPSET = "ai.onnx.ml", "TreeEnsembleRegressor", 3


def boost(data: Dataset, settings: Boosting, rng: np.random.Generator) -> xgboost.Booster:
    """With two classes there is one output, the second's log-odds."""
    many = {"objective": "multi:softprob", "num_class": len(data.classes)}
    parameters = {
        **(many if len(data.classes) > 2 else {"objective": "binary:logistic"}),
        "base_score": 0.5,  # so that the leaves alone make the scores
        "max_depth": settings.depth,
        "eta": settings.learning_rate,
        "colsample_bynode": settings.column_share,
        "max_bin": settings.bins,
        "seed": int(rng.integers(2**31)),
        "nthread": 1,  # and no GPU, with which one seed gave different models
    }
    return xgboost.train(parameters, matrix(data), settings.rounds)


def matrix(data: Dataset) -> xgboost.DMatrix:
    weights = data.weights / data.weights.mean()
    return xgboost.DMatrix(np.nan_to_num(data.values), data.targets, weight=weights, nthread=1)


def gain_shares(booster: xgboost.Booster) -> Array:
    found = booster.get_score(importance_type="total_gain")
    gains = np.array([found.get(f"f{column}", 0.0) for column in range(booster.num_features())])
    return np.asarray(gains / (gains.sum() or 1))


class Trees(nn.Module):
    """Gives each class's logit."""

    def __init__(self, data: Dataset, settings: Boosting, rng: np.random.Generator) -> None:
        super().__init__()
        self._classes = len(data.classes)
        self.node = _as_node(boost(data, settings, rng), data)
        self.mark = -1  # the exporter numbers its stand-in with this, and then puts the node there
        self._session: onnxruntime.InferenceSession | None = None

    def forward(self, rows: Tensor) -> Tensor:
        if torch.onnx.is_in_onnx_export():
            name, shape = f"{DOMAIN}::{OPERATOR}", (rows.shape[0], self._classes)
            marks: dict[str, Any] = {"n_targets": self.mark}
            return torch.onnx.ops.symbolic(name, [rows], marks, dtype=rows.dtype, shape=shape, version=OPSET)
        self._session = self._session or open_session(_as_model(self.node))
        return torch.from_numpy(self._session.run(None, {"rows": rows.contiguous().numpy()})[0])


def _as_node(booster: xgboost.Booster, data: Dataset) -> NodeProto:
    model = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
    seen = [np.unique(column) for column in data.values.T]
    lists: dict[str, Any] = defaultdict(list)
    for number, (tree, kind) in enumerate(zip(model["trees"], model["tree_info"], strict=True)):
        lefts, rights, columns = (np.array(tree[key]) for key in ("left_children", "right_children", "split_indices"))
        values, is_leaf = np.array(tree["split_conditions"], np.float32), lefts < 0
        leaves = np.flatnonzero(is_leaf)
        lists["target_treeids"] += [number] * len(leaves)
        lists["target_nodeids"] += leaves.tolist()
        lists["target_ids"] += [kind + (len(data.classes) == 2)] * len(leaves)
        lists["target_weights"] += values[leaves].tolist()
        lists["nodes_treeids"] += [number] * len(values)
        lists["nodes_nodeids"] += range(len(values))
        lists["nodes_modes"] += np.where(is_leaf, "LEAF", "BRANCH_LT").tolist()
        lists["nodes_featureids"] += columns.tolist()
        lists["nodes_truenodeids"] += lefts.clip(0).tolist()
        lists["nodes_falsenodeids"] += rights.clip(0).tolist()
        lists["nodes_values"] += [
            0.0 if leaf else _midway(cut, seen[column])
            for leaf, cut, column in zip(is_leaf, values, columns, strict=True)
        ]
    return helper.make_node(OPERATOR, ["rows"], ["logits"], None, None, DOMAIN, n_targets=len(data.classes), **lists)


def _midway(cut: np.float32, seen: Array) -> float:
    """XGBoost cuts exactly at a value that it saw, where another logarithm's last bit would tip the branch."""
    below = seen[max(0, int(seen.searchsorted(cut)) - 1)]
    middle = np.float32((float(below) + float(cut)) / 2)
    return float(middle if below < middle else cut)


def _as_model(node: NodeProto) -> bytes:
    rows, logits = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, None]) for name in ("rows", "logits"))
    graph = helper.make_graph([node], "trees", [rows], [logits])
    opsets = [helper.make_opsetid(DOMAIN, OPSET), helper.make_opsetid("", 18)]
    return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString())
