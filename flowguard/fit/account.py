"""Tell the admin what a baseline found, what it silenced and what that costs."""

from collections.abc import Iterator, Sequence

from flowguard.config import IncidentsConfig
from flowguard.fit.budget import DAY_SECONDS, seconds_needed
from flowguard.fit.misfit import is_misfit, symptoms
from flowguard.fit.replay import Finding
from flowguard.fit.search import Search
from flowguard.fit.spool import MOST_IN_A_MINUTE
from flowguard.fit.survey import MOST_FLAGGED, Survey
from flowguard.incidents.eve import timestamp
from flowguard.incidents.families import family
from flowguard.terminal import aligned

_MOST_LISTED = 20
_NEARLY = 0.95  # a day's recording is seldom a day to the second


def account(survey: Survey, search: Search, budget: float, config: IncidentsConfig) -> Iterator[str]:
    yield f"Sample:  {_length(survey.seconds)}, {survey.rows:,} slices of flows"
    yield f"Budget:  {budget:g} incidents a day"
    yield f"Before:  {_rate(search.before, survey)}"
    yield f"After:   {_rate(search.left, survey)}"
    if survey.worst and is_misfit(worst := survey.worst._replace(far=survey.far), survey.scorer):
        yield f"The model is a poor fit here: at worst {symptoms(worst, survey.scorer)}."
    if search.reasons:
        yield from ("", "Muted from now on, even if it is an attack:")
        rows = [(str(mute), f"{_count(group)} in the sample") for mute, group in search.reasons.items()]
        yield from _indented(rows)
    if search.site.evidence:
        yield from ("", "Less sensitive from now on, to every host; a smaller or slower attack is missed:")
        needs = {name: family(name).evidence * config.min_flows for name in search.site.evidence}
        yield from _indented(
            [
                (name, f"needs the evidence of {needs[name] * factor:,.0f} flows, and not {needs[name]:,.0f}")
                for name, factor in search.site.evidence.items()
            ]
        )
    if not search.reasons and not search.site.evidence:
        yield "Nothing was silenced, and the model is as sensitive as it was."
    yield from _listing("Learned as normal; check that none is an attack:", _silenced(search))
    yield from _listing("Not learned, so the like will still alert; check whether they are attacks:", search.left)
    if search.before and any(spool.skipped for spool in survey.spools):
        yield f"Of one host's flagged slices, only {MOST_IN_A_MINUTE:,} a minute were counted."


def warnings(survey: Survey, search: Search, budget: float, is_trusted: bool) -> Iterator[str]:
    if survey.is_cut_short:
        yield f"only the sample's start was used, up to {MOST_FLAGGED:,} flagged slices"
    if survey.seconds < (needed := seconds_needed(budget)):
        yield (
            f"the sample is too short for a budget of {budget:g} a day: "
            f"it covers {_length(survey.seconds)}, and it takes {_length(needed)} to show so low a rate"
        )
    elif survey.seconds < _NEARLY * DAY_SECONDS:
        yield "the sample covers less than a day, so what happens only at other hours may exceed the budget"
    if not survey.usual():
        yield "there are too few ordinary flows to learn what is usual here, so alerts will quote the training data"
    if silenced := _silenced(search):
        yield f"learned {_count(silenced)} as normal; if any is an attack, the model will miss it: use a clean sample"
    if len(search.left) * DAY_SECONDS > budget * survey.seconds:
        advice = "raise the budget, or train on this network" if is_trusted else "if all are harmless, add --trust"
        yield f"the sample is still over budget, with {_count(search.left)} that may be real attacks; {advice}"


def _silenced(search: Search) -> list[Finding]:
    """More evidence makes an incident start later, so one that overlaps with it is the same."""
    left: dict[str, list[Finding]] = {}
    for found in search.left:
        left.setdefault(found.anchor, []).append(found)
    return [
        old
        for old in search.before
        if not any(
            new.family in old.mute.families and new.first <= old.last and old.first <= new.last
            for new in left.get(old.anchor, ())
        )
    ]


def _listing(title: str, findings: Sequence[Finding]) -> Iterator[str]:
    """A host has one line for a family, so that a noisy one cannot push an attack off the list."""
    groups: dict[tuple[str, str], list[Finding]] = {}
    for found in sorted(findings, key=lambda found: -found.slices):
        groups.setdefault((found.family, found.anchor), []).append(found)
    if not groups:
        return
    yield from ("", title)
    rows = [("family", "incidents", "the largest, at (UTC)", "from", "to", "port", "slices")]
    for group in list(groups.values())[:_MOST_LISTED]:
        top = group[0]
        ends = ["several" if end is None else str(end) for end in (top.mute.source, top.mute.dest, top.mute.port)]
        when = timestamp(top.first)[:19].replace("T", " ")
        rows.append((top.family, f"{len(group):,}", when, ends[0], ends[1], ends[2], f"{top.slices:,}"))
    yield from _indented(rows)
    if rest := [found for group in list(groups.values())[_MOST_LISTED:] for found in group]:
        yield f"  and {_count(rest)} of at most {rest[0].slices:,} slices; `flowguard run` on the sample shows each"


def _indented(rows: Sequence[Sequence[str]]) -> list[str]:
    return [f"  {line}" for line in aligned(rows)]


def _count(findings: Sequence[Finding]) -> str:
    return f"{len(findings):,} incident{'s' * (len(findings) != 1)}"


def _rate(findings: Sequence[Finding], survey: Survey) -> str:
    return f"{_count(findings)}, or {len(findings) * DAY_SECONDS / max(survey.seconds, 1):,.1f} a day"


def _length(seconds: float) -> str:
    for unit, size in (("days", DAY_SECONDS), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.1f} {unit}"
    return f"{seconds:.0f} s"
