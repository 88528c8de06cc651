from dataclasses import replace

import numpy as np
import pytest
import torch
import xgboost

from flowguard.errors import FlowguardError
from flowguard.model.scorer import RowScorer
from tests.support.datasets import kdd_rows, write_rows
from trainer import training
from trainer.dataset import Dataset
from trainer.experiments import trials
from trainer.fitting import fit
from trainer.recipes.loading import SHIPPED, changed, load_recipe
from trainer.recipes.settings import Encoding, Recipe, Selection, Xgboost
from trainer.stages.encoding import Encoder
from trainer.stages.mixtures import most_representative
from trainer.stages.selection import select
from trainer.stages.trees import Trees, boost
from trainer.tuning import tune

QUICK = Recipe(classifier=Xgboost(rounds=10))
BRIEF = {"epochs": 1, "fewest_steps": 120, "batch_rows": 32, "learning_rate": 0.02}


@pytest.fixture(scope="module")
def material(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stages")
    names = (write_rows(folder / str(seed), kdd_rows(seed)) for seed in (0, 1))
    return training.from_tables(*names, label=None, all_columns=True)


def rng():
    return np.random.default_rng(0)


def numbers(values, targets):
    values, targets = np.array(values, np.float32), np.array(targets, np.int64)
    columns, classes = [f"c{n}" for n in range(values.shape[1])], ["normal", "a", "b"][: targets.max() + 1]
    return Dataset(None, columns, {}, classes, values, targets, np.ones(len(targets)), targets)


def balanced(data, **changes):
    seen = []
    fit(data, changed(QUICK, changes), 0, on_balancing=seen.append)
    return seen[-1]


@pytest.mark.parametrize(
    "changes",
    [
        {"classifier": {"kind": "cnn-lstm", "units": 8, "filters": 4, **BRIEF}, "extraction": BRIEF},
        {"classifier": {"kind": "bilstm", "units": 8, "optimiser": "nadam", **BRIEF}, "selection": {}},
        {"classifier": {"kind": "lstm", "units": 8, "features_per_step": 12, **BRIEF}, "encoding.numbers": "min-max"},
        {
            "classifier": {"kind": "mlp", **BRIEF},
            "novelty": {"kind": "autoencoder", "gives": "anomaly", "fewest_rows": 9},
        },
        {
            "novelty": {"kind": "contrast", "rounds": 20, "fewest_rows": 9},
            "naming": [{"classifier": {"kind": "mlp", **BRIEF}}],
        },
    ],
    ids=["cnn-lstm", "bilstm", "lstm", "mlp", "trees"],
)
def test_a_bundle_gives_the_scores_that_it_had_in_training(material, changes):
    recipe = changed(QUICK, changes | {"validation_share": 0})
    bundle, findings = training.train(material, recipe, seed=0)
    assert findings.model.accuracy > 0.85
    test = material.test.with_columns(bundle.description.columns)
    test = replace(test, values=test.values.copy())
    test.values[:3] = np.array([np.nan, np.inf, -np.inf])[:, None]
    served = (scorer := RowScorer(bundle)).probabilities(test.values)
    assert served == pytest.approx(fit(material.data, recipe, seed=0).probabilities(test), abs=1e-4)
    assert np.array_equal(served[:40], np.concatenate([scorer.probabilities(row[None]) for row in test.values[:40]]))
    assert served.sum(axis=1) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("classes", [2, 3])
def test_exported_trees_agree_with_xgboost(classes):
    values = rng().normal(size=(300, 4))
    data = numbers(values, np.digitize(values[:, 0] * values[:, 1], [0, 0.5][: classes - 1]))
    ours = Trees(data, Xgboost(rounds=9), rng())(torch.from_numpy(data.values)).softmax(dim=1).numpy()
    theirs = boost(data, Xgboost(rounds=9), rng()).predict(xgboost.DMatrix(data.values))
    assert (ours if classes > 2 else ours[:, 1]) == pytest.approx(theirs, abs=1e-5)


@pytest.mark.parametrize("encoding", [{"numbers": "min-max", "names": "label"}, {}])
@pytest.mark.parametrize("method", ["random-over", "smote", "adasyn", "gan", "wgan", "gmm-wgan", "cwgan"])
def test_made_up_rows_fill_small_classes_and_are_valid(material, method, encoding):
    data, steps = material.data, {"steps": 5} if "gan" in method else {}
    rows = balanced(data, encoding=encoding, balancing=[{"method": method, "share": 0.2, **steps}])
    assert rows.counts == pytest.approx([300, 150, 103, 103], abs=10 * (method == "adasyn"))
    encoder, made = Encoder(data, Encoding(**encoding)), torch.from_numpy(rows.values[len(data) :])
    raw = encoder.nearest_raw(made)
    assert encoder(raw).numpy() == pytest.approx(made.numpy(), abs=1e-4)
    for name in ("service", "flag", "logged_in"):
        assert set(raw[:, (column := data.columns.index(name))].tolist()) <= set(data.values[:, column].tolist())


@pytest.mark.parametrize("method", ["gan", "wgan", "gmm-wgan", "cwgan"])
def test_a_generator_learns_where_its_class_lies(method):
    values = rng().uniform(0.7, 0.9, (600, 2))
    values[:5] = 0  # stretches the range, so that an untrained generator would be far off
    data = numbers(values, np.arange(600) < 100)
    balancer = {"method": method, "share": 0.8, "steps": 150, "width": 16, "learning_rate": 0.003}
    made = balanced(data, encoding={"numbers": "min-max"}, balancing=[balancer]).values[600:]
    assert np.median(made) > 0.7


@pytest.mark.parametrize("method", ["random-under", "gmm-under"])
def test_under_sampling_cuts_only_large_classes(material, method):
    assert balanced(material.data, balancing=[{"method": method, "share": 0.2}]).counts.tolist() == [103, 103, 60, 3]


def test_each_component_keeps_its_share_of_central_rows():
    rows = np.concatenate([np.linspace(-1, 1, 30), np.linspace(99, 101, 10)])[:, None]
    kept = rows[most_representative(rows, 20, 2, rng()), 0]
    assert np.count_nonzero(abs(kept) < 0.55) == 15
    assert np.count_nonzero(abs(kept - 100) < 0.6) == 5


def test_weighting_gives_benign_rows_their_share_and_the_attacks_equal_ones(material):
    rows = balanced(material.data, balancing=[{"method": "weighting", "power": 1, "benign_share": 0.7}])
    assert np.bincount(rows.targets, rows.weights) / rows.weights.sum() == pytest.approx([0.7, 0.1, 0.1, 0.1])


def test_selection_drops_idle_columns_and_echoes():
    first, second = rng().normal(size=(2, 500))
    values = np.column_stack([first, np.zeros(500), first + 0.1 * rng().permutation(second), second])
    data = numbers(values, first + second > 0)
    assert select(data, Selection(most_correlation=1), rng()) == ["c0", "c2", "c3"]
    assert select(data, Selection(), rng()) in (["c0", "c3"], ["c2", "c3"])


@pytest.mark.parametrize("novelty", [{"kind": "contrast", "swap_share": 0.3}, {"kind": "autoencoder", "hidden": [2]}])
def test_novelty_flags_an_attack_that_the_classifier_takes_for_benign(novelty):
    size = rng().uniform(0, 1, 1500)
    is_attack = np.arange(1500) < 100
    data = numbers(np.column_stack([size, size, is_attack]), is_attack)
    test = numbers([[0.9, 0.1, 0], [0.5, 0.5, 0]], [1, 0])
    assert fit(data, QUICK, 0).measure(test).confusion == [[1, 0], [1, 0]]
    assert fit(data, changed(QUICK, {"novelty": novelty}), 0).measure(test).confusion == [[1, 0], [0, 1]]


def test_equal_rows_stay_together_and_a_tiny_class_stays_in_training():
    data = numbers(np.arange(303)[:, None] // 3, [0] * 150 + [1] * 150 + [2] * 3)
    folds = list(data.folds(5, rng()))
    assert sorted(np.concatenate([held.values[:, 0] for _, held in folds])) == sorted(data.values[:, 0])
    for known, held in [*folds, data.split(0.5, rng())]:
        assert not set(known.values[:, 0]) & set(held.values[:, 0])
    assert data.split(0.6, rng())[1].counts.tolist() == [90, 90, 0]


def test_a_recording_is_held_out_whole():
    recordings = np.arange(400) // 10
    is_attack = (recordings >= 20) & (np.arange(400) % 10 > 3)  # an attack's recording has benign rows too
    data = replace(numbers(np.arange(400)[:, None], is_attack), recordings=recordings)
    known, held = data.split(0.25, rng())
    assert not set(known.values[:, 0] // 10) & set(held.values[:, 0] // 10)
    assert held.counts.tolist() == [5 * 10 + 5 * 4, 5 * 6]


def test_unseen_keeps_equal_benign_rows_together(tmp_path, monkeypatch):
    values = np.append(np.arange(40) // 4, np.arange(100, 108))[:, None]
    data = replace(numbers(values, np.arange(48) >= 40), groups=np.append([0] * 40, 1 + np.arange(8) // 2))
    monkeypatch.setattr(trials, "_trial", lambda _, setup: setup)
    setups = list(trials.EXPERIMENTS["unseen"].run(trials.Setup(QUICK, data, data, 0, 3, tmp_path)))
    assert sum(len(setup.test) for setup in setups) == 48
    assert not any(set(setup.data.values[:, 0]) & set(setup.test.values[:, 0]) for setup in setups)


def test_tuning_needs_attacks_to_judge_by():
    recipe = changed(QUICK, {"search": {"classifier.depth": [1, 5]}})
    with pytest.raises(FlowguardError, match="ten different rows or recordings"):
        tune(numbers(np.arange(100)[:, None], np.arange(100) < 5), recipe, trials=1, seed=0)


def test_tuning_mends_a_poor_setting():
    values = rng().normal(size=(400, 2))
    recipe = changed(QUICK, {"classifier.depth": 1, "search": {"classifier.depth": [1, 5]}})
    assert tune(numbers(values, values.prod(axis=1) > 0), recipe, trials=5, seed=0).classifier.depth > 1


@pytest.mark.parametrize("name", SHIPPED)
@pytest.mark.parametrize("feature_set", [None, "native", "nsl-kdd", "unsw-nb15"])
def test_the_shipped_recipes_can_take_every_value_that_they_search(name, feature_set):
    recipe = load_recipe(name, feature_set)
    for setting, (low, high) in recipe.search.items():
        assert changed(recipe, {setting: low}) != changed(recipe, {setting: high})


@pytest.mark.parametrize(
    ("text", "assignment", "message"),
    [
        ("classifier: {kind: mlp, epoch: 3}", "threshold=0.5", "unknown field epoch - at classifier"),
        ("classifier: {kind: cnn}", "threshold=0.5", "Invalid value 'cnn'"),
        ("classifier: {kind: mlp}\nfor: {kdd: {}}", "threshold=0.5", "kdd is not one of"),
        ("[1]", "threshold=0.5", "must be mappings"),
        ("classifier: {kind: mlp}", "novelty.quantile=0.5", "no setting novelty.quantile"),
        ("classifier: {kind: mlp}", "threshold", "expected NAME=VALUE"),
    ],
)
def test_a_faulty_recipe_is_refused(tmp_path, text, assignment, message):
    (path := tmp_path / "r.yaml").write_text(text)
    with pytest.raises(FlowguardError, match=message):
        load_recipe(str(path), None, [assignment])
