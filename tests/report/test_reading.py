import gzip
import json
import lzma
import subprocess
import sys

import pytest

from flowguard.cli.report import report
from flowguard.errors import FlowguardError
from flowguard.incidents.eve import eve_heartbeat, eve_test_alert
from flowguard.report import notes
from flowguard.report.ledger import Ledger
from flowguard.report.reading import MAX_LINE_BYTES, AlertFiles
from flowguard.sinks.syslog import syslog_message
from tests.support.alerts import alert, lines

SURICATA = [
    {"timestamp": "2027-01-02T00:00:00.000000+0100", "event_type": "dns", "dns": {"rrname": "example.org"}},
    {"event_type": "alert", "alert": {"signature": "ET SCAN", "severity": 1, "metadata": {"created_at": ["2010"]}}},
]


def read(*paths):
    files = AlertFiles(list(map(str, paths)))
    ledger = Ledger(files.events(), 100)
    numbers = sorted(int(incident.alert.metadata.incident_id[0], 16) for incident in ledger.incidents)
    return numbers, notes.gaps(files, ledger) + notes.asides(files, ledger)


@pytest.fixture
def log(tmp_path):
    return tmp_path / "eve.json"


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + lines(alert(1), alert(2)).replace(b"\n", b"\r\n\r\n"),
        lines(alert(1), alert(2)).rstrip(),
        b"\0" * 5000 + lines(alert(1), alert(2)),
        b"".join(syslog_message(line) + b"\n" for line in lines(alert(1), alert(2)).splitlines()),
        gzip.compress(lines(alert(1)), mtime=0) + gzip.compress(lines(alert(2)), mtime=0),
        lzma.compress(lines(alert(1), alert(2))),
        lines(alert(1, extra="x" * 200_000), alert(2)),
    ],
    ids=["windows", "no line end", "truncated in place", "syslog", "gzip", "xz", "a line over several reads"],
)
def test_files_are_read_as_people_have_them(log, content):
    log.write_bytes(content)
    assert read(log) == ([1, 2], [])


def test_what_is_no_incident_is_passed_over_and_said(log):
    beat = eve_heartbeat(0, "tap1", {"status": "ok"})
    log.write_bytes(lines(*SURICATA, beat, eve_test_alert(0, "tap1"), alert(1), alert(2, family="test")))
    assert read(log) == ([1, 2], ["passed over 1 test alert", "passed over 2 events from other programs"])


@pytest.mark.parametrize(
    "bad",
    [
        b"junk\n",
        b"[1]\n",
        b'{"event_type": "alert", "host": "\xff"}\n'.replace(b"alert", b"\xff"),
        b'{"event_type": "alert", "x": ' + b"[" * 100_000 + b"\n",
        lines(alert(9, top={"timestamp": "yesterday"})),
        lines(alert(9, incident_id=[])),
        lines(alert(9, severity=0)),
        lines(alert(9))[:90] + b"\n",
    ],
    ids=range(8),
)
def test_a_bad_line_is_counted_and_costs_no_other(log, bad):
    log.write_bytes(bad + lines(alert(1)) + bad + lines(alert(2)))
    assert read(log) == ([1, 2], ["skipped 2 unreadable lines"])


def test_a_line_that_is_too_long_is_counted(log):
    log.write_bytes(lines(alert(1), alert(2, reasons="x" * 5 * MAX_LINE_BYTES), alert(3)))
    assert read(log) == ([1, 3], ["skipped 1 line of more than 1 MiB"])


@pytest.mark.parametrize(
    ("content", "found"),
    [
        (lines(alert(1), alert(2))[:-20], [1]),
        (lines(alert(1))[:-20], []),
        (gzip.compress(lines(alert(1)))[:-4], [1]),
    ],
    ids=["last line", "only line", "gzip"],
)
def test_a_cut_off_file_is_said(log, content, found):
    log.write_bytes(content)
    assert read(log) == (found, ["1 file cut off at the end, where a line may be missing"])


@pytest.mark.parametrize(
    "content",
    [b"a,b\n1,2\n", b"hello", b'{"timestamp": 1}', bytes(range(256)) * 999, json.dumps(alert(), indent=1).encode()],
    ids=range(5),
)
def test_a_file_that_is_not_eve_is_refused_and_the_old_page_kept(log, tmp_path, content):
    log.write_bytes(content)
    (page := tmp_path / "page.html").write_text("old")
    with pytest.raises(FlowguardError, match=r"eve\.json: is not EVE JSON"):
        report([str(log)], str(page))
    assert page.read_text() == "old"


def test_a_folder_may_hold_other_logs_and_the_page(log, tmp_path):
    log.write_bytes(lines(alert(1), *SURICATA[:1]))
    (tmp_path / "tap2").mkdir()
    (tmp_path / "tap2/eve.json.1.gz").write_bytes(gzip.compress(lines(alert(2))))
    (tmp_path / "fast.log").write_text("01/02/2027 [**] something\n")
    for _ in range(2):
        report([str(tmp_path)], str(tmp_path / "page.html"))
    said = ["passed over 1 event from other programs", "passed over 1 file with no EVE: fast.log"]
    assert read(tmp_path, log) == ([1, 2], said)


def test_a_folder_with_no_eve_is_refused(log, tmp_path):
    with pytest.raises(FlowguardError, match="has no files of alerts"):
        read(tmp_path)
    log.write_text("junk\n")
    with pytest.raises(FlowguardError, match="no file in this folder is EVE"):
        read(tmp_path)


@pytest.mark.parametrize("given", ["eve.json", "."])
def test_the_page_never_replaces_an_input(log, tmp_path, given):
    log.write_bytes(lines(alert()))
    (tmp_path / "page.html").symlink_to(log)
    with pytest.raises(FlowguardError, match="refusing to write over the input"):
        report([str(tmp_path / given)], str(tmp_path / "page.html"))
    assert log.read_bytes() == lines(alert())


def test_it_works_in_a_pipe_without_the_detectors_libraries():
    program = (
        "import sys; from flowguard.cli.report import report;"
        "assert not {'jinja2', 'msgspec'} & sys.modules.keys(); report(['-'], '-');"
        "assert not {'numba', 'numpy', 'polars'} & sys.modules.keys()"
    )
    done = subprocess.run([sys.executable, "-c", program], input=gzip.compress(lines(alert())), capture_output=True)
    assert done.returncode == 0, done.stderr
    assert b"1 incident from 1 alert line in 1 file" in done.stdout
