"""Imports run one way, also those inside functions."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter
from itertools import combinations
from pathlib import Path

PROJECT = Path(__file__).parents[1]


def imports():
    """Yield the dotted name of each of the sensor's modules, with that of each thing that it imports."""
    for path in PROJECT.glob("flowguard/**/*.py"):
        module = ".".join(path.relative_to(PROJECT).with_suffix("").parts)
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                origin = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((module, origin + alias.name) for alias in node.names)


def test_folders_form_no_cycle_and_no_stage_imports_a_later_one():
    needs = defaultdict(set)
    for module, name in imports():
        if name.startswith("flowguard.") and (user := module.split(".")[1]) != (used := name.split(".")[1]):
            needs[user].add(used)
    TopologicalSorter(needs).prepare()  # raises an error that names any cycle
    stages = ["packets", "meter", "features", "model", "incidents", "sinks", "service", "cli"]
    assert not [(user, used) for user, used in combinations(stages, 2) if used in needs[user]]


def test_only_the_trainers_commands_import_what_lies_outside_the_sensor():
    users = {module for module, name in imports() if name.split(".")[0] in ("trainer", "lab", "benchmarks", "tests")}
    assert users <= {f"flowguard.cli.{name}" for name in ("train", "evaluate", "experiment")}
