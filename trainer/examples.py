"""Turn recordings into labelled rows, through the sensor's own meter and features."""

import itertools
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from flowguard.compiled import Array
from flowguard.config import Config, WindowsConfig
from flowguard.counters import Counters
from flowguard.errors import FlowguardError
from flowguard.features.catalogue import Extractor
from flowguard.features.native import FEATURE_SET
from flowguard.model.bundle import BENIGN, MAX_CLASSES
from flowguard.packets.addresses import format_address
from trainer import labels as labelling
from trainer.corpus import Recording
from trainer.labels import IS_ATTACK, IS_BENIGN
from trainer.mixing import Scene, as_background, bury
from trainer.variations import as_log_records, log_order, plain_flows, prolonged, varied_flows

log = logging.getLogger("flowguard.trainer")

_CHUNK_SLICES = 100_000
_ATTACK_ROWS, _BENIGN_ROWS = 80, 130  # sampled from each chunk, so that no large recording drowns the rest
_LARGE_CHUNK_SHARE = 0.03
_OPENING_EVIDENCE = 3  # an attack's first flows look like anyone's, so they teach nothing
_MOST_VIEWS, _FEWEST_VIEWS, _VIEWS_OF_A_SOURCE = 12, 2, 1000
_LOG_SHARE = 0.5
_HIDDEN_SHARE = 0.3
_MOST_BACKGROUNDS = 6


@dataclass(frozen=True)
class Examples:
    classes: list[str]
    origins: list[str]
    values: Array
    targets: Array  # indexes into `classes`
    weights: Array
    sources: Array  # for each row, the origin of its recording and that of its background
    recordings: Array  # for each row, the number of its recording

    def without(self, origins: Collection[str]) -> Examples:
        """Drop every row that these origins had a part in."""
        kept = ~np.isin(self.sources, [self.origins.index(name) for name in origins if name in self.origins]).any(1)
        arrays = (self.values, self.targets, self.weights, self.sources, self.recordings)
        return Examples(self.classes, self.origins, *(array[kept] for array in arrays))


def make_examples(
    recordings: Sequence[Recording], config: Config, seed: int, advance: Callable[[], None] = lambda: None
) -> Examples:
    if len(kinds := {recording.is_attack for recording in recordings}) < 2:
        lacking = "benign traffic" if True in kinds else "attack"
        raise FlowguardError(f"training needs both benign and attack traffic, and has no {lacking}")
    if not (pool := backgrounds_in(recordings, config)):
        raise FlowguardError("the benign traffic holds no flows")
    return examples_over(pool, recordings, config, np.random.default_rng(seed), advance)


def with_families(classes: Sequence[str], families: Iterable[str]) -> list[str]:
    classes = [*classes, *sorted(set(families) - set(classes))]
    if len(classes) >= MAX_CLASSES:
        raise FlowguardError(f"a model can have at most {MAX_CLASSES - 2} attack families")
    return classes


def examples_over(
    pool: Mapping[str, list[Array]],
    recordings: Sequence[Recording],
    config: Config,
    rng: np.random.Generator,
    advance: Callable[[], None],
) -> Examples:
    """Show each recording as it is and, if the pool has any backgrounds, varied and buried in them."""
    classes = with_families([BENIGN], (recording.family for recording in recordings))
    origins = sorted({*pool, *(recording.origin for recording in recordings)})
    peers = Counter((recording.origin, recording.family) for recording in recordings)
    parts = []
    for number, recording in enumerate(recordings):
        recording = _with_hosts(recording, config)
        # An origin with few recordings is shown more often, as it is all that we know of its network.
        views = np.clip(_VIEWS_OF_A_SOURCE // peers[recording.origin, recording.family], _FEWEST_VIEWS, _MOST_VIEWS)
        for view in range(views if pool else 1):
            background = str(rng.choice(list(pool))) if view else recording.origin
            chosen = rng.choice(len(pool[background]), rng.integers(1, _MOST_BACKGROUNDS + 1)) if view else np.arange(0)
            layers = [pool[background][index] for index in chosen]
            for rows, labels, weights in _rows_of_view(recording, layers, config, rng):
                targets = labels * classes.index(recording.family)
                sources = np.tile([origins.index(recording.origin), origins.index(background)], (len(rows), 1))
                parts.append((rows, targets, weights, sources, np.full(len(rows), number)))
        advance()
    shown = {BENIGN, *(classes[part[1].max(initial=0)] for part in parts)}
    if empty := [name for name in classes if name not in shown]:
        raise FlowguardError(f"too few flows to learn {', '.join(empty)} from")
    examples = Examples(classes, origins, *map(np.concatenate, zip(*parts, strict=True)))
    return _with_flooded_victims(examples, rng)


def _with_flooded_victims(examples: Examples, rng: np.random.Generator) -> Examples:
    """Show some attacks as they look while somebody else floods their victim, which fills only its windows."""
    is_plain = examples.sources[:, 0] == examples.sources[:, 1]  # leaves room to note the flood's origin
    names = np.array(examples.classes)[examples.targets]
    floods = np.flatnonzero(is_plain & np.isin(names, ("flood", "amplification")))
    hidden = np.flatnonzero(
        is_plain & np.isin(names, ("scan", "bruteforce")) & (rng.random(len(names)) < _HIDDEN_SHARE)
    )
    if len(floods):
        donors = rng.choice(floods, len(hidden))
        columns = np.flatnonzero([name.startswith("target_") for name in FEATURE_SET.columns])
        examples.values[np.ix_(hidden, columns)] = examples.values[np.ix_(donors, columns)]
        examples.sources[hidden, 1] = examples.sources[donors, 0]
    return examples


def backgrounds_in(recordings: Iterable[Recording], config: Config) -> dict[str, list[Array]]:
    pool = defaultdict(list)
    for recording in recordings:
        if not recording.is_attack:
            for flows in itertools.islice(_chunks(plain_flows(recording.path, config), 4096), 1):
                pool[recording.origin].append(as_background(flows))
    return pool


def _with_hosts(recording: Recording, config: Config) -> Recording:
    if not recording.is_attack or recording.attackers or recording.victims:
        return recording
    recording = labelling.with_guessed_hosts(recording, plain_flows(recording.path, config))
    hosts = ", ".join(map(format_address, recording.attackers or recording.victims))
    log.info("%s: taking flows %s %s as the attack", recording.path, "to" if recording.victims else "from", hosts)
    return recording


def _chunks(batches: Iterable[Array], size: int = _CHUNK_SLICES) -> Iterator[Array]:
    waiting: list[Array] = []
    for flows in batches:
        waiting.append(flows)
        if sum(map(len, waiting)) >= size:
            yield np.concatenate(waiting)
            waiting = []
    if sum(map(len, waiting)):
        yield np.concatenate(waiting)


def _rows_of_view(
    recording: Recording, backgrounds: list[Array], config: Config, rng: np.random.Generator
) -> Iterator[tuple[Array, Array, Array]]:
    """Yield samples of rows, labels and weights: of the recording as it is, or varied and buried."""
    batches = varied_flows(recording, config, rng) if backgrounds else plain_flows(recording.path, config)
    also_as_log = rng.random() < _LOG_SHARE
    extractors: list[Extractor] = []
    for flows in _chunks(batches):
        scene = Scene(flows, labelling.label(flows, recording))
        if not extractors:
            scene = bury(scene, backgrounds, rng) if backgrounds else scene
            if len(flows) < _CHUNK_SLICES:  # small tables are quicker to make, and never fill
                config = msgspec.structs.replace(config, windows=WindowsConfig(len(scene.flows) + 16))
            extractors = [FEATURE_SET.make_extractor(config, Counters()) for _ in range(1 + also_as_log)]
        forms = [scene, Scene(prolonged(as_log_records(scene.flows), rng), scene.labels[log_order(scene.flows)])]
        for extractor, (records, labels) in zip(extractors, forms, strict=False):
            picked, values = extractor(records)
            labels = labels[picked]
            chosen = _sample(labels, labelling.evidence(records, recording.family)[picked], rng)
            yield (
                values[chosen],
                labels[chosen].astype(np.int64),
                _weights(records.take(picked[chosen]), labels[chosen]),
            )


def _weights(flows: Array, labels: Array) -> Array:
    """An attack in a few flows matters as much as one in thousands, and a busy flow can make an incident alone."""
    few = (_ATTACK_ROWS / max(1, int(np.count_nonzero(labels)))) ** 0.7
    busy: Array = np.sqrt(labelling.evidence(flows, "flood").clip(1, 25))
    return np.where(labels == IS_ATTACK, few, busy)


def _sample(labels: Array, evidence: Array, rng: np.random.Generator) -> Array:
    """Favour an attack's early rows, since those decide how soon it is found."""
    attack, benign = np.flatnonzero(labels == IS_ATTACK), np.flatnonzero(labels == IS_BENIGN)
    attack = attack[np.cumsum(evidence[attack]) > _OPENING_EVIDENCE]
    priority = rng.exponential(size=len(attack)) * (np.arange(len(attack)) + 30) ** 0.7
    benign_rows = max(_BENIGN_ROWS, int(len(benign) * _LARGE_CHUNK_SHARE))
    return np.concatenate([attack[priority.argsort()[:_ATTACK_ROWS]], rng.permutation(benign)[:benign_rows]])
