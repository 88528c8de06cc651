"""Read a YAML file, check what it holds against its type, and name the line of any fault."""

import difflib
import re
from pathlib import Path
from typing import Any

import msgspec
from msgspec import inspect

from flowguard.errors import FlowguardError


def convert[Settings](kind: type[Settings], settings: object, lines: dict[str, int], path: Path | None) -> Settings:
    try:
        return msgspec.convert(settings, kind)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `")
        setting = place.rpartition("$")[2].strip(".`").replace("[", ".").replace("]", "")
        expected = _types_at(inspect.type_info(kind), setting.split(".") if setting else [])
        if unknown := re.search(r"unknown field `(.*)`", problem):
            known = [field.name for item in expected if isinstance(item, inspect.StructType) for field in item.fields]
            close = difflib.get_close_matches(unknown[1].lower(), known, n=1)
            problem = f"unknown setting; did you mean {close[0]}?" if close else "unknown setting"
            setting = f"{setting}.{unknown[1]}".lstrip(".")
        elif allowed := [value for item in expected if isinstance(item, inspect.LiteralType) for value in item.values]:
            problem += f"; it can be {', '.join(map(str, allowed))}"
        where = f"{path}:{lines.get(setting, 1)}: " if path else ""
        problem = problem[0].lower() + problem[1:].replace("`", "")
        raise FlowguardError(f"{where}{setting or 'the settings'}: {problem}") from None


def _types_at(kind: inspect.Type, names: list[str]) -> list[inspect.Type]:
    if isinstance(kind, inspect.UnionType):
        return [found for choice in kind.types for found in _types_at(choice, names)]
    if not names:
        return [kind]
    if isinstance(kind, inspect.StructType):
        return [found for field in kind.fields if field.name == names[0] for found in _types_at(field.type, names[1:])]
    return _types_at(kind.item_type, names[1:]) if isinstance(kind, inspect.CollectionType) else []


def read_yaml(path: Path) -> tuple[Any, dict[str, int]]:
    """Return a file's settings, and the line of each by its dotted name."""
    from flowguard.yaml_text import parse  # a run with no config does not wait for PyYAML

    with path.open("rb") as file:
        return parse(file, str(path))
