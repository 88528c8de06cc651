"""Install flowguard's unit, user, config and log rotation. Run it with the Python that flowguard is installed in."""

import argparse
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

from flowguard.errors import FlowguardError
from flowguard.service.account import CONFIG_FOLDER, USER, ServiceAccount, refuse_hidden

HERE = Path(__file__).parent
USUAL_PROGRAM = "/opt/flowguard/bin/flowguard"
TOPIC_URL = r"kafka(\+tls)?://[\w.:,\[\]-]+/[\w.-]+"


def first_config(unit: str, interfaces: list[str] | None, inputs: list[str] | None) -> str:
    lines = [
        "# config.example.yaml, beside this, explains every setting.",
        "version: 1",
        f"alerts: [/var/log/{unit}/eve.json]",
    ]
    service = ["service:", f"  state_folder: /var/lib/{unit}"]  # so that commands outside the unit find it
    if interfaces:
        lines += ["capture:", f"  interfaces: {json.dumps(interfaces)}", *service]
    else:
        lines += [f"inputs: {json.dumps(inputs)}", "input:", "  follow: true", *service, "  listen: 127.0.0.1:9751"]
    return "\n".join(lines) + "\n"


def make_folder(path: Path) -> None:
    for folder in (*reversed(path.parents), path):
        if not folder.exists():
            folder.mkdir()
            folder.chmod(0o755)


def put(path: Path, text: str) -> None:
    make_folder(path.parent)
    path.write_text(text)
    path.chmod(0o644)
    print(f"wrote {path}")


def link(path: Path, program: Path) -> None:
    """Put the command where sudo finds it."""
    if path.is_symlink() or path.exists():
        print(f"kept {path}")
        return
    make_folder(path.parent)
    path.symlink_to(program)
    print(f"linked {path}")


def give_to_service(config: Path | None, logs: Path) -> None:
    if config:  # a webhook's URL in it is a secret
        shutil.chown(config, group=USER)
        config.chmod(0o640)
    if not logs.exists():  # systemd makes it at the first start, but `flowguard check` comes before that
        logs.mkdir(0o750)
        shutil.chown(logs, USER, USER)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    role = parser.add_mutually_exclusive_group(required=True)
    role.add_argument("-i", "--interface", action="append", help="install a sensor that captures here")
    role.add_argument(
        "--worker", action="append", metavar="INPUT", help="install a worker that follows a log or a topic"
    )
    parser.add_argument("--publish", metavar="URL", help="with -i: only meter, and publish flows to this Kafka topic")
    parser.add_argument("--program", type=Path, default=Path(sys.executable).with_name("flowguard"))
    parser.add_argument("--root", type=Path, default=Path("/"), help="install under this folder, as for a package")
    arguments = parser.parse_args()
    root, program = arguments.root.resolve(), arguments.program.absolute()
    unit, is_this_machine = "flowguard" if arguments.interface else "flowguard-worker", root == Path("/")
    if not re.fullmatch(r"[\w./+-]+", str(program)):
        sys.exit(f"{program}: a unit cannot name a path with spaces or unusual characters")
    if arguments.publish and not (arguments.interface and re.fullmatch(TOPIC_URL, arguments.publish)):
        sys.exit("--publish takes kafka://HOST:PORT/TOPIC or kafka+tls://HOST:PORT/TOPIC, and needs -i")
    if is_this_machine:
        if not program.is_file():
            sys.exit(f"{program}: not found; name it with --program")
        for path in (program.resolve(), program.with_name("python").resolve()):
            refuse_hidden(path)

    service = (HERE / f"{unit}.service").read_text().replace(USUAL_PROGRAM, str(program))
    if arguments.publish:  # such a sensor has nothing to reload, and SIGHUP would stop it
        service = re.sub(r"ExecReload=.*\n", "", service.replace(" run --", f" flows --out {arguments.publish} --"))
    put(root / f"etc/systemd/system/{unit}.service", service)
    put(users := root / "etc/sysusers.d/flowguard.conf", (HERE / "sysusers.conf").read_text())
    config = root / CONFIG_FOLDER.relative_to("/") / f"{unit}.yaml"
    put(config.with_name("config.example.yaml"), (HERE.parent / "config.example.yaml").read_text())
    link(root / "usr/local/bin/flowguard", program)
    is_first = not config.exists()
    for path, text in (
        (config, first_config(unit, arguments.interface, arguments.worker)),
        (root / "etc/logrotate.d/flowguard", (HERE / "logrotate.conf").read_text()),
    ):
        if path.exists():
            print(f"kept {path}")
        else:
            put(path, text)
    if is_this_machine:
        subprocess.run(["systemd-sysusers", users], check=True)
        give_to_service(config if is_first else None, Path("/var/log") / unit)
        subprocess.run(["systemctl", "daemon-reload"], check=True)
        ServiceAccount().require(program, "-x", "run")  # a strict umask closes the environment to it
    print(f"start it with: systemctl enable --now {unit}")


if __name__ == "__main__":
    try:
        main()
    except (FlowguardError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
