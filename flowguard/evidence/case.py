"""A case: an incident's latest alert, a sample of its flows with their features, and any verdict. No payloads."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from flowguard.errors import FlowguardError
from flowguard.features.catalogue import FeatureSetName
from flowguard.versions import Versioned

FORMAT_VERSION = 1


class SampledFlow(Struct, frozen=True, kw_only=True):
    start: str
    seconds: float
    src_ip: str  # the sender
    src_port: int
    dest_ip: str
    dest_port: int
    proto: str
    state: str
    packets: tuple[int, int]  # sent, and back
    bytes: tuple[int, int]
    family: str
    score: float
    features: list[float | None]  # by the case's `columns`; none where the input cannot give one

    @property
    def has_ports(self) -> bool:
        return self.proto in ("TCP", "UDP", "SCTP")


class Case(Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    alert: dict[str, Any]
    feature_set: FeatureSetName
    feature_version: int
    columns: list[str]  # all of the feature set
    flows: list[SampledFlow]
    verdict: str | None = None  # "benign", or the family that it really is

    @property
    def notes(self) -> dict[str, list[str]]:
        notes: dict[str, list[str]] = self.alert["alert"]["metadata"]
        return notes

    @property
    def incident_id(self) -> str:
        return self.notes["incident_id"][0]

    @property
    def rows(self) -> NDArray[np.float32]:
        return np.array([flow.features for flow in self.flows], np.float32).reshape(-1, len(self.columns))


def read_case(path: Path) -> Case:
    text = path.read_bytes()
    try:
        if (version := msgspec.json.decode(text, type=Versioned).format_version) != FORMAT_VERSION:
            raise FlowguardError(f"{path}: evidence format {version} needs a newer flowguard")
        return msgspec.json.decode(text, type=Case)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise FlowguardError(f"{path}: the evidence is damaged: {error}") from None
