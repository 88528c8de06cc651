"""What a feature and a feature set are, and where each set is found."""

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

if TYPE_CHECKING:
    from flowguard.compiled import Array
    from flowguard.config import Config
    from flowguard.counters import Counters

FeatureSetName = Literal["native", "nsl-kdd", "unsw-nb15"]
Fidelity = Literal["exact", "approximate", "unavailable"]


@dataclass(frozen=True)
class Feature:
    name: str
    unit: str
    meaning: str  # in an admin's words
    from_packets: Fidelity = "exact"
    from_logs: Fidelity = "exact"
    categories: tuple[str, ...] = ()  # if any, a value is an index into these
    decimals: int | None = None  # how many a table shows, where the set fixes that; 0 for an integer
    exceptions: tuple[tuple[str, Fidelity], ...] = ()  # the kinds of log that differ from `from_logs`
    phrase: str = ""  # how an alert quotes a {value}, with the flow's {sender}, {receiver} and {port}
    topic: str = ""  # features that say much the same share one, and an alert quotes only one of them

    def fidelity(self, source: str) -> Fidelity:
        """How well one of the flow record's SOURCES gives this feature."""
        return self.from_packets if source == "packets" else dict(self.exceptions).get(source, self.from_logs)


class Rows(NamedTuple):
    """The features of some slices of a batch. A value that the input cannot give is NaN."""

    picked: Array  # indexes into the batch
    values: Array  # a row for each, and a column for each feature of the set


class Extractor(Protocol):
    """Holds one sensor's windows. It must be given every batch of that sensor, in order."""

    def __call__(self, flows: Array) -> Rows: ...


@dataclass(frozen=True)
class FeatureSet:
    name: FeatureSetName
    version: int  # goes up when a column changes its meaning, so that older models are refused
    features: tuple[Feature, ...]
    make_extractor: Callable[[Config, Counters], Extractor]
    rows_are_slices: bool  # otherwise a row is a whole record
    longest_record_seconds: int = 3600
    columns: Mapping[str, int] = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "columns", {item.name: index for index, item in enumerate(self.features)})


def feature_set(name: FeatureSetName) -> FeatureSet:
    """Import a set only when it is wanted, since that loads its kernels."""
    found: FeatureSet = importlib.import_module(f"flowguard.features.{name.replace('-', '_')}").FEATURE_SET
    return found
