"""Writes one capture per scenario run, and a manifest of them."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from lab.manifest import manifest_row, write_rows
from lab.synthetic import attacks, benign
from lab.synthetic.capture import write_frames, write_header
from lab.synthetic.dice import Dice
from lab.synthetic.scene import MAX_PACKETS, Scenario, Scene

CAPTURES_PER_FAMILY = 80
BENIGN_CAPTURES = 700

_LONGEST_S = 8 * 3600


def _plan(scale: float) -> Iterator[tuple[str, Scenario, int]]:
    """Family, scenario and run number. Every scenario runs at least once."""
    for family, weights in (attacks.FAMILIES | {"benign": benign.SCENARIOS}).items():
        total = scale * (BENIGN_CAPTURES if family == "benign" else CAPTURES_PER_FAMILY)
        for scenario, weight in weights.items():
            runs = max(1, round(total * weight / sum(weights.values())))
            yield from zip(itertools.repeat(family), itertools.repeat(scenario), range(runs))


def write_capture(path: Path, scenario: Scenario, seed: str) -> Scene:
    dice = Dice(seed)
    scene = Scene(dice, ipv6=dice.chance(0.15), budget=dice.count(200, 6000))
    scenario(scene)
    scene.run(until=_LONGEST_S)
    frames = scene.capture.take()[:MAX_PACKETS]
    mid_stream = dice.chance(0.15)
    frames = frames[int(len(frames) * dice.uniform(0.02, 0.15)) :] if mid_stream else frames
    scene.note(ip=6 if scene.network.ipv6 else 4, mid_stream=mid_stream, packets=len(frames))
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        write_header(file)
        write_frames(file, frames, epoch_s=dice.randint(1_600_000_000, 1_750_000_000))
    return scene


def write_corpus(folder: Path, seed: int = 0, scale: float = 1) -> int:
    """Returns the number of captures. Each has its own seed, so a larger scale only adds to a smaller."""
    rows = []
    for family, scenario, run in _plan(scale):
        name, group = scenario.__name__, "benign" if family == "benign" else f"attack/{family}"
        path = f"{group}/{name}-{run:03}.pcap"
        scene = write_capture(folder / path, scenario, f"{seed}/{name}/{run}")
        notes = " ".join([name, *(f"{key}={value}" for key, value in scene.notes.items())])
        rows.append(manifest_row(path, family, "lab-synthetic", scene.attacker, scene.victim, notes))
    write_rows(folder, rows)
    return len(rows)
