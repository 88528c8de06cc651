"""Parse YAML within limits, and without the surprises of YAML 1.1's numbers."""

import re
from collections.abc import Iterator
from datetime import datetime, time
from itertools import pairwise
from typing import Any, BinaryIO

import yaml

from flowguard.errors import FlowguardError

MAX_BYTES = 1 << 20
MAX_VALUES = 100_000
MAX_DEPTH = 32


class _Loader(yaml.SafeLoader):
    def __init__(self, text: bytes, name: str) -> None:
        super().__init__(text)
        self._name, self._values, self._depth = name, 0, 0

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        self._values, self._depth = self._values + 1, self._depth + 1
        _check_size(self._name, self._values, 0)
        if self._depth > MAX_DEPTH:
            raise FlowguardError(f"{self._name}:{self.line + 1}: values may be nested at most {MAX_DEPTH} deep")
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node

    def construct_integer(self, node: yaml.ScalarNode) -> int | str:
        """YAML 1.1 reads the ports 20:21 as 1221, and 0443 as 291."""
        if ":" in node.value:
            return str(node.value)
        return int(node.value) if re.fullmatch(r"[-+]?\d+", node.value) else self.construct_yaml_int(node)

    def construct_time(self, node: yaml.ScalarNode) -> datetime:
        """A date alone means its start."""
        found = self.construct_yaml_timestamp(node)
        return found if isinstance(found, datetime) else datetime.combine(found, time())


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_integer)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.construct_time)


def parse(file: BinaryIO, name: str) -> tuple[Any, dict[str, int]]:
    """Return what a file holds, and the line of each key and item by its dotted name."""
    text = file.read(MAX_BYTES + 1)
    _check_size(name, 0, len(text))
    try:
        loader = _Loader(text, name)
        if not (root := loader.get_single_node()):
            return {}, {}
        lines = _key_lines(root, name)
        return loader.construct_document(root) or {}, lines
    except FlowguardError:
        raise
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise FlowguardError(f"{name}:{line}: not valid YAML: {error.problem}") from None
    except Exception as error:  # a wrong tag makes PyYAML raise all kinds
        raise FlowguardError(f"{name}: not valid YAML: {str(error).partition(chr(10))[0]}") from None


def comments(text: bytes) -> Iterator[tuple[int, str]]:
    """Yield each comment of a sound file, with its line. They are all that lies between tokens."""
    tokens: Iterator[Any] = yaml.scan(text)
    for before, after in pairwise(tokens):
        gap = after.start_mark.buffer[before.end_mark.index : after.start_mark.index]
        for line, rest in enumerate(gap.splitlines(), before.end_mark.line + 1):
            if "#" in rest:
                yield line, rest[rest.index("#") :].rstrip()


def _key_lines(root: yaml.Node, name: str) -> dict[str, int]:
    """Follows every alias, and so finds a small file that is endless once they are spelled out."""
    lines: dict[str, int] = {}
    nodes, size = [("", root)], 0
    for prefix, node in nodes:
        if isinstance(node, yaml.ScalarNode):
            size += len(node.value)
        elif isinstance(node, yaml.SequenceNode):
            for index, item in enumerate(node.value):
                lines[setting := f"{prefix[:200]}{index}"] = item.start_mark.line + 1
                nodes.append((f"{setting}.", item))
        else:
            for key, value in node.value:
                line = key.start_mark.line + 1
                if not isinstance(key, yaml.ScalarNode):
                    raise FlowguardError(f"{name}:{line}: a key must be a name, not a list or a mapping")
                if (setting := prefix[:200] + key.value) in lines:
                    raise FlowguardError(f"{name}:{line}: {setting}: already set on line {lines[setting]}")
                lines[setting], size = line, size + len(key.value)
                nodes.append((f"{setting}.", value))
                _check_size(name, len(nodes), size)
        _check_size(name, len(nodes), size)
    return lines


def _check_size(name: str, values: int, size: int) -> None:
    if values > MAX_VALUES:
        raise FlowguardError(f"{name}: the file may have at most {MAX_VALUES:,} values, with its aliases spelled out")
    if size > MAX_BYTES:
        raise FlowguardError(f"{name}: the file may have at most {MAX_BYTES:,} bytes, with its aliases spelled out")
