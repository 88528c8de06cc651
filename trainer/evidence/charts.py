"""The pictures of reports and experiments."""

import io
from collections.abc import Mapping, Sequence

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve, roc_curve

from flowguard.compiled import Array
from trainer.metrics import Metrics
from trainer.stages.classifiers import Epoch

mpl.rcParams.update(
    {
        "text.parse_math": False,  # names come from the user's table
        "font.size": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
    }
)

_WIDTH_INCHES = 10
_MOST_COLUMNS = 42


def as_png(figure: Figure) -> bytes:
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=150)
    return buffer.getvalue()


def _figure(height_inches: float) -> Figure:
    return Figure((_WIDTH_INCHES, height_inches), layout="constrained")


def detection_curves(is_attack: Array, scores: Mapping[str, Array], metrics: Metrics) -> Figure:
    figure = _figure(3.6)
    roc, precision = figure.subplots(1, 2)
    for name, score in scores.items():
        roc.plot(*(100 * rate for rate in roc_curve(is_attack, score)[:2]), label=name)
        precision.plot(*(100 * rate for rate in precision_recall_curve(is_attack, score)[1::-1]))
    roc.plot(100 * metrics.false_positive_rate, 100 * metrics.detection_rate, "ko", label="at its threshold")
    roc.set_xscale("symlog", linthresh=0.1)
    roc.set_xticks(ticks := [0, 0.1, 1, 10, 100], map(str, ticks))
    roc.set(xlabel="benign rows flagged, %", ylabel="attack rows flagged, %", xlim=(-0.01, 100))
    precision.set(xlabel="recall, %", ylabel="precision, %")
    roc.legend(loc="lower right")
    return figure


def learning_curves(history: Sequence[Epoch]) -> Figure:
    figure, numbers = _figure(3.2), range(1, len(history) + 1)
    loss, accuracy, recall = figure.subplots(1, 3)
    loss.plot(numbers, [epoch.training_loss for epoch in history], ".-", label="batches, as balanced")
    loss.plot(numbers, [epoch.loss for epoch in history], ".-", label="watched rows")
    accuracy.plot(numbers, [100 * epoch.accuracy for epoch in history], ".-")
    for name in history[0].recalls:
        recall.plot(numbers, [100 * epoch.recalls[name] for epoch in history], ".-", label=name)
    for axes, title in ((loss, "loss"), (accuracy, "accuracy, %"), (recall, "recall, %")):
        axes.set(xlabel="epoch", ylabel=title)
        axes.locator_params("x", integer=True)
    loss.legend()
    recall.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


def column_charts(importance: Mapping[str, float], correlation: Array, kept: Sequence[str]) -> Figure:
    gains = np.array(list(importance.values()))
    order = np.argsort(-gains, kind="stable")[:_MOST_COLUMNS]
    names = np.array(list(importance))[order]
    figure = _figure(2 + 0.15 * len(names))
    bars, grid = figure.subplots(1, 2, sharey=True, width_ratios=(1, 2.2))
    bars.barh(range(len(names)), 100 * gains[order], color=np.where(np.isin(names, kept), "C0", "silver"))
    bars.set_yticks(range(len(names)), names, fontsize=7)
    bars.set_xlabel("share of gain, %")
    image = grid.imshow(correlation[np.ix_(order, order)], cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto")
    grid.set_xticks(range(len(names)), names, rotation=90, fontsize=7)
    figure.colorbar(image, label="Spearman correlation", shrink=0.6)
    return figure


def scatters(panels: Mapping[str, tuple[Array, Array]], classes: Sequence[str]) -> Figure:
    """Each panel has points in a plane, and their classes."""
    figure = _figure(3.4)
    for axes, (title, (points, targets)) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True
    ):
        for kind, name in enumerate(classes):
            axes.scatter(*points[targets == kind].T, s=3, linewidths=0, label=name)
        axes.set_title(title)
        axes.set_axis_off()
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), markerscale=4)
    return figure
