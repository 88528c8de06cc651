"""An admin's commands, as root and with no -c, beside the service that the installer has set up in the lab."""

import re
import shlex
import sys
import sysconfig
from pathlib import Path

import pytest

from flowguard.compiled import cache_root
from lab.live import Lab
from lab.live.testing import require_lab
from tests.support.daemon import PATIENCE_SECONDS, PROJECT

pytestmark = pytest.mark.lab

AS_SERVICE = (
    "setpriv --reuid flowguard --regid flowguard --init-groups --inh-caps -all,+net_raw --ambient-caps -all,+net_raw"
)
AS_NOBODY = "env HOME=/run/home setpriv --reuid 65534 --regid 65534 --clear-groups"
CONFIG, ALERTS = "/etc/flowguard/flowguard.yaml", "/var/log/flowguard/eve.json"
INSTALLER = f"env PYTHONPATH={PROJECT} {sys.executable} {PROJECT}/systemd/install.py -i eth0 --program /run/flowguard"


@pytest.fixture
def lab():
    require_lab("setpriv", "nmap", "systemd-sysusers")
    with Lab() as lab:
        lab.run(
            "mkdir /run/etc /run/work\n"
            "mount -t overlay -o lowerdir=/etc,upperdir=/run/etc,workdir=/run/work lab /etc\n"
            "for folder in /var/lib /usr/local/bin; do mount -t tmpfs -o mode=755 lab $folder; done\n"
            "rm -rf /etc/flowguard; install -d -o 65534 /run/home\n"
            "ln -s /bin/true /usr/local/bin/systemctl"
        )
        # An ordinary user may not be able to reach these where they are.
        folders = {"python": sys.base_prefix, "packages": sysconfig.get_path("purelib"), "code": PROJECT}
        for name, folder in folders.items():
            lab.run(f"mkdir /run/{name}; mount --bind -o ro {folder} /run/{name}")
        python = Path("/run/python") / Path(sys.executable).resolve().relative_to(Path(sys.base_prefix).resolve())
        program = lab.write(
            "#!/bin/sh\n"
            "export PYTHONHOME=/run/python LD_LIBRARY_PATH=/run/python/lib PYTHONPATH=/run/code:/run/packages\n"
            f'NUMBA_CACHE_DIR=/run/cache exec {python} -m flowguard "$@"\n'
        )
        cache_root().mkdir(parents=True, exist_ok=True)
        lab.run(f"install -m 755 {program} /run/flowguard; cp -r {cache_root()} /run/cache; chmod -R a+rwX /run/cache")
        lab.run(f"umask 077; PATH=/usr/local/bin:$PATH {INSTALLER}")
        yield lab


def admin(host, arguments, status=0, user=""):
    process = host.start(f"{user} /usr/local/bin/flowguard {arguments}")
    assert process.wait(PATIENCE_SECONDS) == status, process.output
    return process.output


def test_check_tries_files_with_the_rights_of_the_service(lab):
    host = lab.add_host()
    assert "can capture on eth0" in admin(host, "check --send-test-alert")
    assert lab.run(f"stat -c '%U %G %a' {ALERTS} {CONFIG}") == "flowguard flowguard 640\nroot flowguard 640\n"
    lab.run(f"install -m 600 {PROJECT}/flowguard/model/shipped.model /etc/flowguard/closed.model")
    lab.run("install -m 644 /etc/flowguard/closed.model near.model")
    for model, cause in (
        ("/etc/flowguard/closed.model", "the user flowguard may not read it"),
        ("near.model", "the service runs in /, so give the whole path"),
    ):
        assert f"FAILED  rights     {model}: {cause}\n" in admin(host, f"check --model {model}", status=1)


def test_the_installer_refuses_a_program_that_the_service_cannot_run(lab):
    lab.run("chmod 750 /run/flowguard")
    installer = lab.add_host().start(f"env PATH=/usr/local/bin:/usr/bin {INSTALLER}")
    assert installer.wait(60) == 1
    assert "/run/flowguard: the user flowguard may not run it" in installer.output


def test_root_reaches_the_state_of_the_service_and_leaves_it_the_owner(lab):
    host, attacker = lab.add_host(), lab.add_host()
    lab.run("install -d -m 700 -o flowguard -g flowguard /var/lib/flowguard")  # as StateDirectory does
    start = re.search(r"^ExecStart=(.*)", lab.run("cat /etc/systemd/system/flowguard.service"), re.MULTILINE)[1]
    lab.run(f"echo '  listen: 127.0.0.1:9800' >> {CONFIG}")
    service = host.start(f"env --chdir=/ {AS_SERVICE} {start}")
    service.wait_until(lambda: "listening on" in service.output, PATIENCE_SECONDS)
    attacker.run(f"nmap -n -Pn -sS -p 1-500 {host.address()}")
    service.wait_until(lambda: lab.run("find /var/lib/flowguard -name '*.json'"), 60)
    incident = lab.run("ls /var/lib/flowguard/evidence")[:8]

    assert re.search(r"^incidents +1$", admin(host, "status"), re.MULTILINE)
    assert f"if it is false: flowguard mark {incident} benign\n" in admin(host, f"explain {incident}")
    assert "if it is false: sudo flowguard mark" in admin(host, f"explain {incident}", user="env SUDO_USER=admin")
    assert "to reach the installed service's, use sudo" in admin(host, "mute --port 1", user=AS_NOBODY)
    admin(host, f"mute {incident}")
    service.wait_until(lambda: "mutes in force: 1" in service.output)
    hint = admin(host, f"mark {incident} attack -c {CONFIG}").partition("to learn it: ")[2]
    assert shlex.split(hint)[-2:] == ["-c", CONFIG]
    assert set(lab.run("find /var/lib/flowguard -printf '%u\\n'").split()) == {"flowguard"}

    sampling = host.start("/usr/local/bin/flowguard baseline --out /etc/flowguard/site.model")
    sampling.wait_until(lambda: "listening on" in sampling.output, PATIENCE_SECONDS)
    attacker.run(f"nmap -n -Pn -sS -p 1-500 {host.address()}")
    assert sampling.stop(60) == 0
    assert "Before:  0 incidents" in sampling.output  # the scan is muted
    assert service.stop(30) == 0
