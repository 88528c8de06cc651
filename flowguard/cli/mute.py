"""flowguard mute"""

from typing import TYPE_CHECKING, Annotated

import typer

from flowguard.cli.service_state import DaemonConfig, daemon_config_file, warn_if_service_is_missed
from flowguard.errors import FlowguardError

if TYPE_CHECKING:
    from flowguard.evidence.case import Case
    from flowguard.mutes.rule import Mute


def mute(
    incident: Annotated[str | None, typer.Argument(metavar="[INCIDENT]", help="Mute traffic like this one's.")] = None,
    source: Annotated[str | None, typer.Option("--source", "--src", metavar="RANGE", help="The attacker.")] = None,
    dest: Annotated[str | None, typer.Option("--dest", "--dst", metavar="RANGE", help="The victim.")] = None,
    port: Annotated[str | None, typer.Option(metavar="N[-M]", help="The victim's port.")] = None,
    families: Annotated[list[str] | None, typer.Option("--family", metavar="NAME", help="It can be repeated.")] = None,
    duration: Annotated[str, typer.Option("--for", metavar="TIME", help="Such as 12h or 7d, or ever.")] = "30d",
    note: Annotated[str, typer.Option(metavar="TEXT", help="Why, for whoever reads the list.")] = "",
    remove: Annotated[str | None, typer.Option(metavar="ID", help="End this mute.")] = None,
    listing: Annotated[bool, typer.Option("--list", help="Show the mutes in force.")] = False,
    config_file: DaemonConfig = None,
) -> None:
    """Stop alerts for some traffic. A running daemon takes it up within a second."""
    import math
    import time
    from datetime import UTC, datetime

    import msgspec

    from flowguard.config import load_config
    from flowguard.durations import parse_duration
    from flowguard.evidence.store import find_case
    from flowguard.incidents.families import known_family
    from flowguard.mutes.file import MuteFile
    from flowguard.mutes.rule import Mute
    from flowguard.terminal import show

    warn_if_service_is_missed(config_file)
    config = load_config(daemon_config_file(config_file))
    file = MuteFile(config.state_folder)
    names = [known_family(name, config.model) for name in families or ()]
    given = {"source": source, "dest": dest, "port": port, "families": names or None}
    fields: dict[str, object] = {name: value for name, value in given.items() if value is not None}
    if bool(incident or fields) + bool(remove) + listing > 1:
        raise FlowguardError("add a mute, --remove one or --list them, but one at a time")
    if remove:
        if remove.lower() not in (known.id for known in file.in_force()):
            raise FlowguardError(f"{file.path} has no mute {remove}")
        file.edit(lambda mutes: [kept for kept in mutes if kept.id != remove.lower()])
    elif incident or fields:
        if incident:
            fields = msgspec.to_builtins(_mute_for(find_case(config.state_folder, incident))) | fields
        if duration.lower() not in ("ever", "forever"):
            fields["until"] = datetime.fromtimestamp(math.ceil(time.time() + parse_duration(duration)), UTC)
        try:
            new = msgspec.convert(fields | {"note": note}, Mute)
        except msgspec.ValidationError as error:
            raise FlowguardError(str(error)) from None
        file.edit(lambda mutes: [*(kept for kept in mutes if kept.id != new.id), new])
    show([*_table(file.in_force()), f"in {file.path}"])


def _mute_for(case: Case) -> Mute:
    from flowguard.mutes.rule import covering

    ends = [(flow.src_ip, flow.dest_ip, flow.dest_port if flow.has_ports else None) for flow in case.flows]
    return covering(ends, (flow.family for flow in case.flows))


def _table(mutes: list[Mute]) -> list[str]:
    from flowguard.terminal import aligned

    rows = [(m.id, str(m), f"{m.until:%Y-%m-%d %H:%M %Z}" if m.until else "for ever", m.note) for m in mutes]
    return aligned([("ID", "MUTED", "UNTIL", "NOTE"), *rows]) if rows else ["no mutes"]
