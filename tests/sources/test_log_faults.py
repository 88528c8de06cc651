"""Bad records are counted and skipped, and bad inputs are named."""

import gzip
import ipaddress
import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowguard.config import Config, InputConfig
from flowguard.counters import Counters
from flowguard.errors import FlowguardError
from flowguard.packets.addresses import parse_address
from flowguard.sources.inputs import Inputs
from flowguard.sources.logs.parser import Applications, Parser
from flowguard.sources.logs.text import MAX_LINE_BYTES, LineBuffer
from tests.fuzz import logs as fuzzer
from tests.sources import samples
from tests.sources.samples import SESSION, SESSION_READ, conn, described, eve, json_lines, written, zeek_tsv
from tests.support.craft import Connection, write_pcap
from tests.support.running import error_of, flowguard, slices_of

GOOD = json_lines(SESSION).encode()


def parse(*messages):
    """Return the entries, and the cause for each bad message by its number."""
    faults = {}
    parser = Parser("topic", InputConfig(), Counters(), Applications(), faults.__setitem__)
    return parser.parse_messages(messages)[0], faults


def one(**changes):
    """Return a record's entry, or None if it is bad."""
    entries, _ = parse(json.dumps(conn(**changes)).encode())
    return entries[0] if len(entries) else None


def test_bad_messages_are_reported_by_their_place():
    indented = json.dumps(eve(), indent=2).encode()
    entries, faults = parse(GOOD, GOOD[:90], GOOD.replace(b"C1", b"\xff"), b"null", b"[]", None, indented)
    assert len(entries) == 2
    assert faults == dict.fromkeys([2, 4, 5, 6], "not a whole JSON object") | {3: "not UTF-8 text"}


@pytest.mark.parametrize(
    ("changes", "counter", "cause"),
    [
        ({"id_orig_h": "10.0.0.256"}, "bad_value", "id.orig_h is '10.0.0.256', not an IP address"),
        ({"id_resp_p": 65536}, "bad_value", "id.resp_p is '65536', not a port"),
        ({"orig_pkts": -1}, "bad_value", "orig_pkts is '-1', not a count"),
        ({"orig_pkts": "1.000"}, "bad_value", "orig_pkts is '1.000', not a count"),
        ({"orig_pkts": "1.5E+00"}, "bad_value", "not a count"),
        ({"orig_ip_bytes": "1.23457E+11"}, "bad_value", "not a count"),
        ({"duration": "NaN"}, "bad_value", "duration is 'NaN', not a duration"),
        ({"duration": "1,5"}, "bad_value", "duration is '1,5', not a duration"),
        ({"duration": 1e30}, "bad_value", "not a duration"),
        ({"ts": "01/02/2024 10:00:00"}, "bad_value", "ts is '01/02/2024 10:00:00', not a time in seconds since"),
        ({"ts": "2023-02-29T10:00:00Z"}, "bad_value", "not a time"),
        ({"ts": "1.70E+09"}, "bad_value", "not a time"),
        ({"conn_state": "XX"}, "bad_value", "not one of Zeek's states"),
        ({"resp_pkts": None}, "incomplete", "resp_pkts is missing"),
    ],
)
@pytest.mark.parametrize(("write", "line"), [(zeek_tsv, 6), (json_lines, 2)])
def test_a_bad_value_spoils_only_its_record(tmp_path, caplog, changes, counter, cause, write, line):
    flows, totals = slices_of(written(tmp_path / "conn.log", write(SESSION, conn(**changes), SESSION)))
    assert list(map(described, flows)) == [SESSION_READ] * 2
    assert +totals == {"records": 3, "flows": 2, f"discarded_{counter}": 1}
    (message,) = (message for message in caplog.messages if "compiling" not in message)
    assert f"conn.log:{line}: skipped a record: " in message and cause in message


def test_rows_that_are_cut_short_or_too_long_are_bad(tmp_path):
    row = samples.zeek_rows(SESSION)
    _, totals = slices_of(written(tmp_path / "log", zeek_tsv(SESSION) + row[:-5] + "\n" + row[:-1] + row))
    assert (totals["flows"], totals["discarded_malformed"]) == (1, 2)


def test_a_faulty_header_further_down_spoils_only_its_own_rows(tmp_path, caplog):
    text = zeek_tsv(SESSION) + zeek_tsv(SESSION).replace("proto", "x") + zeek_tsv(SESSION)
    _, totals = slices_of(written(tmp_path / "log", text))
    assert +totals == {"records": 4, "flows": 2, "discarded_malformed": 2}
    assert "log:10: skipped a record: this Zeek conn.log lacks the column proto" in caplog.text


def test_only_the_first_few_bad_records_are_shown(tmp_path):
    done = flowguard("flows", written(tmp_path / "log", (GOOD + b"{\n") * 20), "-o", "-")
    assert done.stderr.count("skipped a record") == 5
    assert "records 40, flows 20, discarded malformed 20" in done.stderr


def test_nearly_all_bad_is_an_error(tmp_path):
    with pytest.raises(FlowguardError, match="50 of 51 records are bad; the first is on line 2: not a whole JSON"):
        slices_of(written(tmp_path / "log", GOOD + b"null\n" * 50))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "the input is empty"),
        ("Dear diary,\n" * 500, "not a pcap or pcapng capture, or a flow log"),
        (samples.zeek_rows(SESSION), "a flow log with a header"),
        (bytes(range(256)), "not the UTF-8 text"),
        (zeek_tsv(SESSION).encode("utf-16"), "not the UTF-8 text"),
        (json.dumps([SESSION], indent=1), "one record on each line"),
        (samples.zeek_header(["ts", "query"], "dns"), "a Zeek log, but not conn.log"),
        (zeek_tsv(SESSION).replace("uid", "ts"), "log:4: this Zeek conn.log repeats the column ts"),
        (zeek_tsv(SESSION).replace("_pkts", "_n"), "lacks the columns orig_pkts, resp_pkts"),
        (samples.ARGUS_HEADER.replace("Dur", "x"), "lacks the column Dur or LastTime"),
        ("flow_id,start,end,src_ip,duration\n", "a data set's features cannot be read back"),
        (b"PAR1 and no more", "the Parquet file cannot be read"),
        (gzip.compress(b"x" * 4 * MAX_LINE_BYTES), "a line is longer than the limit"),
    ],
    ids=range(13),
)
def test_a_foreign_input_is_refused_before_anything_is_read(tmp_path, text, cause):
    with pytest.raises(FlowguardError, match=cause):
        Inputs([str(written(tmp_path / "log", text))], Config(), Counters())


def test_an_endless_line_on_a_pipe_is_refused():
    with open("/dev/zero", "rb") as zeros:  # noqa: PTH123
        assert "standard input: a line is longer" in error_of("flows", "-", "-o", "-", stdin=zeros)


def test_a_cut_off_archive_gives_what_came_before(tmp_path, caplog):
    flows, _ = slices_of(written(tmp_path / "log", gzip.compress(GOOD * 3, 0)[:-60]))
    assert len(flows) == 2
    assert caplog.text.count("the compressed data is cut off") == 1


def test_a_damaged_archive_gives_what_came_before_and_an_error(tmp_path):
    log = written(tmp_path / "log", gzip.compress(GOOD * 1000) + b"\x1f\x8b" + bytes(range(50)))
    inputs = Inputs([str(log)], Config(), Counters())
    assert sum(len(batch.flows) for batch in inputs.flows()) == 1000
    with pytest.raises(FlowguardError, match="the compressed data is damaged"):
        inputs.check()


def test_captures_and_logs_are_not_mixed(tmp_path):
    capture = write_pcap(tmp_path / "a.pcap", Connection().open().packets)
    with pytest.raises(FlowguardError, match="give captures or logs, not both"):
        slices_of(capture, written(tmp_path / "log", GOOD))


def test_a_capture_needs_neither_polars_nor_the_log_readers(tmp_path):
    capture = write_pcap(tmp_path / "a.pcap", Connection().open().packets)
    script = "import sys; from tests.support.running import *; flows_of(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, capture], text=True).split()
    assert not {"polars", "flowguard.sources.logs"} & set(modules)


@given(st.ip_addresses(), st.booleans())
def test_addresses_read_as_the_standard_library_has_them(address, exploded):
    text = address.exploded if exploded else str(address)
    assert tuple(one(id_orig_h=text)["src"]) == parse_address(text)


@given(st.lists(st.sampled_from(["", "", "1", "fF", "0", "abcd", "12345", "1.2.3.4", "1.2.3", "g"]), max_size=9))
def test_only_valid_addresses_are_read(groups):
    try:
        expected = parse_address(str(ipaddress.ip_address(":".join(groups))))
    except ValueError:
        expected = None
    entry = one(id_orig_h=":".join(groups))
    assert (None if entry is None else tuple(entry["src"])) == expected


@given(st.integers(86_400 * 10**6, 7 * 10**15), st.integers(-12 * 60, 14 * 60), st.sampled_from("T "))
def test_times_keep_their_microseconds(time, zone, separator):
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=time)
    assert one(ts=moment.astimezone(timezone(timedelta(minutes=zone))).isoformat(separator))["start"] == time
    assert one(ts=f"{time // 10**6}.{time % 10**6:06}")["start"] == time


@given(st.floats(0, 1e7))
def test_durations_are_rounded_to_microseconds(seconds):
    entry = one(duration=abs(seconds))
    assert abs(entry["end"] - entry["start"] - seconds * 1e6) <= 0.51


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda values: st.lists(values, max_size=3) | st.dictionaries(st.sampled_from(["ts", '"', "\\"]), values),
)


@given(JSON, st.booleans(), st.data())
def test_json_is_read_whatever_else_it_holds_and_never_when_cut_off(extra, escaped, data):
    message = json.dumps({"extra": extra} | SESSION, ensure_ascii=escaped).encode()
    entries, faults = parse(message, message[: data.draw(st.integers(1, len(message) - 1))])
    assert (entries["start"].tolist(), list(faults)) == ([1_700_000_000_250_000], [2])


@given(st.lists(st.sampled_from([b"a", b"\n", b"\r", b"\r\n", b"\xc3", b"\xa9", b"\xff"])))
def test_lines_do_not_depend_on_how_bytes_arrive(pieces):
    whole, piecemeal = LineBuffer("log"), LineBuffer("log")
    pieces = [b"abc", *pieces]
    assert b"".join(map(piecemeal.feed, pieces)) + piecemeal.finish() == whole.feed(b"".join(pieces)) + whole.finish()


@pytest.mark.parametrize("reader", fuzzer.READERS)
def test_a_little_fuzzing(tmp_path, reader):
    assert sum(fuzzer.try_one(reader, seed, tmp_path) for seed in range(15))
