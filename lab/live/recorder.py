"""Record scenarios, each run in a lab of its own, and list the captures in a manifest."""

import subprocess
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from random import Random

from lab.live.capture import capture
from lab.live.network import IpVersion, Lab
from lab.live.process import LabError
from lab.live.scenario import Plan, Scenario, Stage
from lab.live.scenarios import SCENARIOS
from lab.manifest import Row, manifest_row, read_rows, write_rows

IPV6_SHARE = 0.3
MIN_PACKETS = 20
SETUP_S = 120


@dataclass(frozen=True)
class Run:
    scenario: Scenario
    number: int
    seed: int

    @property
    def name(self) -> str:
        return f"{self.scenario.family}/{self.scenario.prepare.__name__}-{self.number:02}"

    def record(self, folder: Path) -> Row:
        scenario, rng = self.scenario, Random(f"{self.seed} {self.name}")
        version: IpVersion = 6 if rng.random() < IPV6_SHARE else 4
        relative_path = f"{self.name}-seed{self.seed}.pcap"
        path = folder / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with Lab(lifetime_s=scenario.seconds + SETUP_S) as lab:
                stage = Stage(lab, rng, version, scenario.seconds)
                plan = scenario.prepare(stage, scenario.variants[self.number])
                with capture(plan.seen_from or lab, path) as tcpdump:
                    plan.perform(scenario.seconds, tcpdump)
            _check_traffic(path, plan)
        except BaseException:
            path.unlink(missing_ok=True)
            raise
        notes = f"IPv{stage.version}: {plan.notes}"
        return manifest_row(relative_path, scenario.family, "lab-live", ",".join(plan.attackers), plan.victim, notes)


def select_runs(seed: int, only: Sequence[str] = ()) -> list[Run]:
    """Every run, or those whose names contain one of the words."""
    runs = (Run(scenario, number, seed) for scenario in SCENARIOS for number in range(len(scenario.variants)))
    return [run for run in runs if not only or any(word in run.name for word in only)]


def record_all(runs: Iterable[Run], folder: Path, jobs: int) -> bool:
    """Record the runs and add them to the folder's manifest. Return whether all of them worked."""

    def attempt(run: Run) -> Row | None:
        try:
            row = run.record(folder)
        except LabError as error:
            print(f"{run.name} FAILED: {error}", file=sys.stderr)
            return None
        print(f"{run.name}: {row['notes']}", file=sys.stderr)
        return row

    # The long runs start first, so that none is left running alone at the end.
    with ThreadPoolExecutor(jobs) as pool:
        rows = list(pool.map(attempt, sorted(runs, key=lambda run: -run.scenario.seconds)))
    by_path = {row["path"]: row for row in (*read_rows(folder), *rows) if row}
    write_rows(folder, [by_path[path] for path in sorted(by_path) if (folder / path).exists()])
    return all(rows)


def _check_traffic(path: Path, plan: Plan) -> None:
    """Some tools report success having sent nothing, which would leave a wrong label."""
    attackers = plan.attackers if len(plan.attackers) == 1 else ("*",)
    ends = (("src", attackers[0]), ("dst", plan.victim))
    match = " and ".join(f"{end} host {address}" for end, address in ends if address != "*")
    command = ["tcpdump", "-nq", "-c", str(MIN_PACKETS), "-r", str(path), match]
    packets = len(subprocess.run(command, capture_output=True, check=False).stdout.splitlines())
    if packets < MIN_PACKETS:
        raise LabError(f"only {packets} packets fit the label")
