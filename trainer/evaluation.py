"""Judge a model on a corpus by its incidents, as an admin would meet them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from flowguard.config import Config
from flowguard.counters import Counters
from flowguard.features.extraction import with_features
from flowguard.incidents.eve import Alert
from flowguard.model.scorer import Scorer
from flowguard.packets.addresses import parse_address
from flowguard.pipeline import raise_alerts
from flowguard.sources.inputs import Inputs
from trainer.corpus import Recording
from trainer.variations import as_log


@dataclass(frozen=True)
class Result:
    recording: Recording
    on_target: list[str]  # the family of each incident about the recording's attack
    others: list[str]


def judge(recording: Recording, scorer: Scorer, config: Config, as_logs: bool = False) -> Result:
    counters, features = Counters(), scorer.feature_set
    inputs = Inputs([recording.path], config, counters)
    batches = as_log(inputs.flows(features.longest_record_seconds)) if as_logs else inputs.flows_for(features)
    featured = with_features(batches, features, config, counters)
    result = tally(recording, raise_alerts(featured, scorer, config, counters))
    inputs.check()
    return result


def tally(recording: Recording, alerts: Iterable[Alert]) -> Result:
    families, on_target = {}, set()
    for alert in alerts:
        (incident,), (family,) = (alert["alert"]["metadata"][key] for key in ("incident_id", "family"))
        families[incident] = family
        if _is_about(alert, recording):
            on_target.add(incident)
    return Result(
        recording,
        [family for incident, family in families.items() if incident in on_target],
        [family for incident, family in families.items() if incident not in on_target],
    )


def _is_about(alert: Alert, recording: Recording) -> bool:
    """A flood's sources may be forged, so it is known by its victim."""
    if not recording.attackers or (recording.victims and recording.family in ("flood", "amplification")):
        return parse_address(alert["dest_ip"]) in recording.victims
    return parse_address(alert["src_ip"]) in recording.attackers


def report(results: Sequence[Result]) -> Iterator[str]:
    attacks = [result for result in results if result.recording.is_attack]
    benign = [result for result in results if not result.recording.is_attack]
    for result in attacks:
        if result.recording.family not in result.on_target:
            fault = "misnamed" if result.on_target else "missed"
            yield f"{fault:9}{result.recording.path} {' '.join(result.on_target)}"
    for result in benign:
        if result.others:
            yield f"{'false':9}{result.recording.path} {' '.join(result.others)}"
    yield f"{'family':15}attacks  found  right family  incidents  off target"
    for family in sorted({result.recording.family for result in attacks}):
        yield _row(family, [result for result in attacks if result.recording.family == family])
    yield _row("all", attacks)
    yield f"{sum(len(result.others) for result in benign)} false incidents in {len(benign)} benign recordings"


def _row(name: str, results: Sequence[Result]) -> str:
    found = sum(bool(result.on_target) for result in results)
    named = sum(result.recording.family in result.on_target for result in results)
    incidents, others = (sum(len(getattr(result, part)) for result in results) for part in ("on_target", "others"))
    return f"{name:15}{len(results):7}{found:7}{named:14}{incidents:11}{others:12}"
