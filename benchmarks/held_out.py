"""Judge the shipped model's recipe on origins that it was not trained on.

The origins of a corpus are dealt into folds. For each fold a model is trained on everything else, and judges that
fold's recordings, from packets and as flow logs.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from flowguard.config import Config
from flowguard.model.scorer import Scorer
from trainer.corpus import Recording, named_recordings, read_manifest, split_by_origin
from trainer.evaluation import Result, judge, report
from trainer.examples import make_examples
from trainer.recipes.loading import load_recipe
from trainer.training import Material, as_dataset, train


def deal(recordings: Sequence[Recording], count: int) -> list[list[str]]:
    """Give each origin, largest first, to the fold that has least of its families."""
    families: dict[str, Counter[str]] = defaultdict(Counter)
    for recording in recordings:
        families[recording.origin][recording.family] += 1
    folds: list[list[str]] = [[] for _ in range(count)]
    for origin in sorted(families, key=lambda name: (-families[name].total(), name)):
        loads = [sum(families[other][family] for other in fold for family in families[origin]) for fold in folds]
        folds[min(range(count), key=lambda index: (loads[index], len(folds[index])))].append(origin)
    return folds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("judged", type=Path, help="the corpus whose origins are held out in turn")
    parser.add_argument("--corpus", type=Path, action="append", default=[], help="more to train on")
    parser.add_argument("--benign", action="append", default=[], help="more to train on")
    parser.add_argument("--hold-out", default="", help="origins to judge but never to train on")
    parser.add_argument("--recipe", default="default")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="change the recipe")
    parser.add_argument("--folds", type=int, default=4)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    judged, config = read_manifest(args.judged), Config()
    recordings = split_by_origin(judged, args.hold_out)[1]
    recordings += [recording for path in args.corpus for recording in read_manifest(path)]
    examples = make_examples(recordings + named_recordings(args.benign, []), config, args.seed)
    recipe = load_recipe(args.recipe, "native", args.set)
    results: dict[bool, list[Result]] = {False: [], True: []}
    for fold in deal(judged, args.folds):
        print("holding out", *fold)
        scorer = Scorer(train(Material(as_dataset(examples.without(fold)), {}), recipe, args.seed)[0])
        for as_logs, found in results.items():
            found += [judge(recording, scorer, config, as_logs) for recording in judged if recording.origin in fold]
    for as_logs, found in results.items():
        print("\nAs flow logs" if as_logs else "\nFrom packets", *report(found), sep="\n")


if __name__ == "__main__":
    main()
