"""A growing log is read once and whole, however it is rotated."""

import contextlib
import functools
import gzip
import json
import os
import signal
import subprocess
import sys
import threading

import polars as pl
import pytest

from flowguard.config import Config, ServiceConfig
from flowguard.counters import Counters
from flowguard.errors import FlowguardError
from flowguard.sources.bookmark import POLLS_PER_SAVE
from flowguard.sources.inputs import Inputs
from tests.sources.samples import json_lines, probe, written, zeek_header, zeek_rows, zeek_tsv
from tests.support.daemon import notes, until
from tests.support.running import error_of


class Following:
    def __init__(self, path, *others):
        self.path, self.counters, self.stop = path, Counters(), threading.Event()
        config = Config(service=ServiceConfig(state_folder=str(path.parent / "state")))
        self.inputs = Inputs([str(path), *map(str, others)], config, self.counters, self.stop)

    @functools.cached_property
    def batches(self):
        return self.inputs.flows()

    def ports(self):
        """Read until the log is silent."""
        ports = []
        for batch in self.batches:
            if not len(batch.flows):
                break
            ports += batch.flows["dst_port"].tolist()
        return ports


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def rows(*ports):
    return zeek_rows(*(probe(port, port) for port in ports))


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.setattr("flowguard.sources.logs.reader.POLL_SECONDS", 0)
    following = Following(written(tmp_path / "conn.log", ""))
    assert following.ports() == []
    append(following.path, zeek_header() + rows(1))
    assert following.ports() == [1]
    return following


def test_a_half_written_line_waits_for_its_end(log):
    append(log.path, rows(2) + rows(3)[:30])
    assert log.ports() == [2]
    append(log.path, rows(3)[30:] + rows(4) + rows(5)[:30])
    log.stop.set()
    assert log.ports() == [3, 4]
    assert (list(log.batches), +log.counters.totals()) == ([], {"records": 4, "flows": 4})


def test_a_renamed_log_is_read_until_its_writer_moves_on(log):
    old = log.path.rename(log.path.with_suffix(".1"))
    append(old, rows(2))
    assert log.ports() == [2]
    log.path.touch()
    append(old, rows(3))
    assert log.ports() == [3]
    append(old, rows(4))
    append(log.path, zeek_tsv(dict(reversed(probe(5, 5).items()))))
    assert log.ports() == [4, 5]


@pytest.mark.parametrize("hole", ["", "\0" * 2000], ids=["appending", "at its old offset"])
@pytest.mark.parametrize("ports", [[2], [2, 3, 4, 5, 6, 7]])
def test_a_truncated_log_is_read_from_its_start_even_if_it_has_grown_again(log, ports, hole):
    written(log.path, hole + rows(*ports))
    assert log.ports() == ports
    assert log.counters.totals()["records"] == 1 + len(ports)


def test_line_numbers_start_again_in_a_new_file(log, caplog):
    written(log.path, rows(2) + "junk\n")
    assert log.ports() == [2]
    assert "conn.log:2: skipped a record" in caplog.text


def test_what_cannot_grow_is_not_followed(tmp_path):
    with pytest.raises(FlowguardError, match="is a folder; name the log in it"):
        Following(tmp_path)
    with pytest.raises(FlowguardError, match="only a flow log in plain text"):
        Following(written(tmp_path / "a.pcap", b"\xd4\xc3\xb2\xa1" + bytes(20)))


def test_a_new_file_that_cannot_be_read_ends_the_input_in_good_order(log):
    append(log.path, rows(2))
    log.path.unlink()
    (log.path / "folder").mkdir(parents=True)
    assert (log.ports(), list(log.batches)) == ([2], [])
    with pytest.raises(FlowguardError, match=r"conn\.log: Is a directory"):
        log.inputs.check()


def test_following_a_foreign_file_leaves_an_earlier_output_alone(tmp_path):
    out = written(tmp_path / "out.csv", "earlier")
    assert "not a pcap" in error_of("flows", "--follow", written(tmp_path / "log", "junk\n" * 200), "-o", out)
    assert out.read_text() == "earlier"


def test_a_log_that_fails_among_others_is_a_problem_at_once(tmp_path):
    following = Following(written(tmp_path / "a.log", zeek_tsv(probe(1, 1))), written(tmp_path / "b.log", "x\n" * 200))
    assert following.ports() == [1]
    assert "b.log: not a pcap" in following.counters.problems()["input"]


def one_run(path, destination="alerts.json"):
    following = Following(path)
    with following.inputs.resumed([destination]):
        ports = following.ports()
        following.stop.set()
        assert following.ports() == [] and list(following.batches) == []
    following.inputs.check()
    assert following.counters.totals()["records"] == len(ports)
    return ports


@pytest.fixture
def left(tmp_path):
    """A log that a run has read as far as a half-written line."""
    path = written(tmp_path / "conn.log", zeek_header() + rows(*range(1, 31)) + rows(31)[:30])
    assert one_run(path) == list(range(1, 31))
    append(path, rows(31)[30:] + rows(32))
    return path


def test_a_restart_goes_on_from_the_last_whole_line(left):
    assert (one_run(left), one_run(left)) == ([31, 32], [])


@pytest.mark.parametrize("destination", ["-", "other.json"])
def test_another_reader_starts_afresh_and_leaves_the_place_alone(left, destination):
    assert (len(one_run(left, destination)), one_run(left)) == (32, [31, 32])


@pytest.mark.parametrize(
    ("names", "pack"),
    [
        (["conn.log.3", "conn.log.2", "conn.log.1"], bytes),
        (["conn.log-20240129.gz", "conn.log-20240130.gz", "conn.log-20240131.gz"], gzip.compress),
        (["conn.2024-01-29.log", "conn.2024-01-30.log", "conn.2024-01-31.log"], bytes),
    ],
)
def test_a_restart_reads_what_was_rotated_away_meanwhile(left, names, pack):
    texts, now = [zeek_tsv(probe(99, 0)), left.read_text(), zeek_tsv(probe(33, 33))], left.stat().st_mtime_ns
    for name, text, seconds in zip(names, texts, (-60, 0, 60), strict=True):
        os.utime(written(left.with_name(name), pack(text.encode())), ns=(now, now + seconds * 10**9))
    written(left, zeek_tsv(probe(34, 34)))
    assert (one_run(left), one_run(left)) == ([31, 32, 33, 34], [])


@pytest.mark.parametrize("rotated", [zeek_tsv(probe(99, 0)), b"\x1f\x8b" + bytes(50)], ids=["another", "damaged"])
def test_a_restart_warns_if_the_old_file_is_gone(left, rotated, caplog):
    written(left.with_name("conn.log.1"), rotated)
    written(left, zeek_header() + rows(*range(100, 200)))
    assert one_run(left) == list(range(100, 200))
    assert "the file that the last run read is gone" in caplog.text


@pytest.mark.parametrize("text", ["{", '{"offset": -1}', '{"version": 2}'])
def test_a_damaged_bookmark_loses_nothing(left, text, caplog):
    (bookmark,) = left.parent.glob("state/bookmarks/*")
    bookmark.write_text(text)
    assert len(one_run(left)) == 32 and "reading from the start" in caplog.text


def test_a_bookmark_that_cannot_be_saved_is_a_warning(tmp_path, caplog):
    written(tmp_path / "state", "not a folder")
    assert one_run(written(tmp_path / "conn.log", zeek_tsv(probe(1, 1)))) == [1]
    assert "cannot be saved in" in caplog.text


def test_after_a_crash_only_the_latest_records_are_read_again(left, monkeypatch):
    monkeypatch.setattr("flowguard.sources.logs.reader.POLL_SECONDS", 0)
    following = Following(left)
    with pytest.raises(RuntimeError), following.inputs.resumed(["alerts.json"]):
        for port in (33, 34):
            append(left, rows(port))
            for _ in range(POLLS_PER_SAVE + 1):
                following.ports()
        raise RuntimeError
    assert one_run(left) == [34]


@contextlib.contextmanager
def started(*arguments):
    command = [sys.executable, "-m", "flowguard", *map(str, arguments), "--follow"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        watchdog = threading.Timer(600, process.kill)
        watchdog.start()
        try:
            yield process
        finally:
            watchdog.cancel()
            process.kill()


def next_stage(process):
    return json.loads(process.stdout.readline())["alert"]["metadata"]["stage"][0]


SCAN = json_lines(*(probe(port, port / 1000) for port in range(1, 301)))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_open_incidents(tmp_path, stop):
    with started("run", written(tmp_path / "conn.log", SCAN)) as process:
        assert next_stage(process) == "start"
        process.send_signal(stop)
        assert (next_stage(process), process.wait()) == ("end", 0)
        assert b"records 300" in process.stderr.read()


def test_a_restarted_daemon_does_not_alert_again(tmp_path):
    log, alerts = written(tmp_path / "conn.log", ""), tmp_path / "eve.json"
    for run in (1, 2):
        append(log, SCAN.replace("10.0.0.9", f"10.0.{run}.9"))
        with started("run", log, "--alerts", alerts) as process:
            until(lambda run=run: len(notes(alerts)) >= 2 * run - 1, 300)
            process.terminate()
            assert process.wait() == 0 and b"records 300," in process.stderr.read()
    assert [note["stage"] for note in notes(alerts)] == ["start", "end"] * 2


def test_an_incident_ends_while_a_pipe_is_silent(tmp_path):
    with started("run", "-", "-c", written(tmp_path / "c.yaml", "incidents: {quiet_seconds: 1}")) as process:
        process.stdin.write(SCAN.encode())
        process.stdin.flush()
        assert (next_stage(process), next_stage(process), process.poll()) == ("start", "end", None)


@pytest.mark.parametrize(("name", "read"), [("out.csv", pl.read_csv), ("out.parquet", pl.read_parquet)])
def test_a_table_is_kept_after_a_signal(tmp_path, name, read):
    with started("flows", written(tmp_path / "conn.log", SCAN + "junk\n"), "-o", tmp_path / name) as process:
        next(line for line in process.stderr if b"skipped a record" in line)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0
    assert read(tmp_path / name)["dest_port"].to_list() == list(range(1, 301))
