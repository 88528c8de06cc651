"""Read a recipe from YAML, and make variations of one."""

import contextlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, get_args

import msgspec
import yaml

from flowguard.errors import FlowguardError
from flowguard.features.catalogue import FeatureSetName
from flowguard.settings_file import read_yaml
from trainer.recipes.settings import Recipe

SHIPPED = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}


def recipe_path(name: str) -> Path:
    if name not in SHIPPED and not Path(name).exists():
        raise FlowguardError(f"there is no recipe {name}: name a YAML file, or one of {', '.join(SHIPPED)}")
    return SHIPPED.get(name, Path(name))


def load_recipe(name: str, feature_set: FeatureSetName | None, assignments: Iterable[str] = ()) -> Recipe:
    """A section under `for` replaces whole stages, for rows of that feature set. Assignments are NAME=VALUE."""
    settings = read_yaml(recipe_path(name))[0]
    special = settings.pop("for", {}) if isinstance(settings, dict) else None
    if not isinstance(special, dict) or not all(isinstance(section, dict) for section in special.values()):
        raise FlowguardError(f"{name}: a recipe, its `for` and each section of that must be mappings")
    if unknown := special.keys() - get_args(FeatureSetName):
        raise FlowguardError(f"{name}: for: {unknown.pop()} is not one of {', '.join(get_args(FeatureSetName))}")
    recipes = {key: as_recipe(settings | section, name) for key, section in special.items()}
    return changed(recipes.get(feature_set) or as_recipe(settings, name), dict(map(_parse, assignments)))


def _parse(assignment: str) -> tuple[str, object]:
    name, equals, value = assignment.partition("=")
    with contextlib.suppress(yaml.YAMLError):
        if equals:
            return name, yaml.safe_load(value)
    raise FlowguardError(f"--set {assignment}: expected NAME=VALUE, such as threshold=0.3")


def changed(recipe: Recipe, changes: Mapping[str, object]) -> Recipe:
    """Changes are given by dotted name, such as classifier.units or balancing.0.share."""
    settings = as_plain(recipe)
    for name, value in changes.items():
        try:
            *path, last = (int(part) if part.isdecimal() else part for part in name.split("."))
            section: Any = settings
            for part in path:
                section = section[part]
            section[last] = value
        except LookupError, TypeError:
            raise FlowguardError(f"the recipe has no setting {name}") from None
    return as_recipe(settings, "the recipe")


def as_plain(recipe: Recipe) -> dict[str, Any]:
    return msgspec.json.decode(msgspec.json.encode(recipe), type=dict[str, Any])


def as_recipe(settings: object, name: str) -> Recipe:
    try:
        return msgspec.convert(settings, Recipe, strict=False)  # YAML reads 1e-3 as text
    except msgspec.ValidationError as error:
        raise FlowguardError(f"{name}: {str(error).replace('$.', '').replace('`', '')}") from None
