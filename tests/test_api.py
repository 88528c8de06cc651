import json
import random
import re
from pathlib import Path

import pytest

from flowguard import api
from tests.sources.samples import conn, eve, json_lines, probe, written
from tests.support.craft import write_pcap
from tests.support.running import flowguard

PROJECT = Path(__file__).parents[1]
DEMO = PROJECT / "demo/demo.pcap.gz"
PROBES = [probe(port, port / 100) for port in range(1, 400)]


def test_detect_and_flows_give_what_the_commands_write():
    assert list(api.detect(DEMO)) == [json.loads(line) for line in flowguard("run", DEMO).stdout.splitlines()]
    written_ids = [line.partition(",")[0] for line in flowguard("flows", DEMO, "-o", "-").stdout.splitlines()[1:]]
    assert api.flows(DEMO)["flow_id"].cast(str).to_list() == written_ids


def test_a_stream_in_pieces_scores_as_the_whole_log_does(tmp_path):
    log, stream = written(tmp_path / "conn.log", json_lines(*PROBES)), api.Stream()
    outcomes = [stream.feed(PROBES[first : first + 50]) for first in range(0, 400, 50)]
    assert [score for outcome in outcomes for score in outcome.flows["score"]] == api.score(log)["score"].to_list()
    alerts = [alert for outcome in outcomes for alert in outcome.alerts] + stream.finish()
    assert [alert["alert"] for alert in alerts] == [alert["alert"] for alert in api.detect(log)]
    assert alerts[-1]["alert"]["metadata"]["family"] == ["scan"]


def test_rows_follow_their_records_in_any_order():
    records = random.Random(0).sample(PROBES, len(PROBES))
    assert api.Stream().feed(records).flows["dest_port"].to_list() == [record["id.resp_p"] for record in records]


def test_each_record_is_scored_passed_over_or_rejected():
    records = [conn(), b"\xff", {"conn": conn()}, {"a": 1}, eve(event_type="dns"), json.dumps(eve())]
    flows, _, rejected = api.Stream().feed(records)
    assert (flows["record"].to_list(), list(rejected), flows["flow_id"][-1]) == ([0, 2, 5], [1, 3], 77)


def test_whatever_json_can_hold_costs_no_other_record():
    flows, _, rejected = api.Stream().feed([3, [conn()], conn() | {"id.orig_h": "\ud800"}, conn()])
    assert (flows["record"].to_list(), list(rejected)) == ([3], [0, 1, 2])


def test_nothing_gives_empty_tables_with_their_columns(tmp_path):
    write_pcap(empty := tmp_path / "empty.pcap", [])
    stream = api.Stream()
    assert stream.feed([]).flows.drop("record").equals(api.score(empty))
    assert (api.score(empty).columns[-2:], stream.finish()) == (["family", "score"], [])


def test_a_foreign_file_is_an_error(tmp_path):
    with pytest.raises(api.FlowguardError, match=r"notes\.txt"):
        api.score(written(tmp_path / "notes.txt", "hello\n"))


def test_an_unknown_feature_set_is_an_error():
    with pytest.raises(api.FlowguardError, match="'kdd', and must be one of native, nsl-kdd, unsw-nb15"):
        api.flows(DEMO, features="kdd")


def test_the_manuals_examples_run(monkeypatch, capsys):
    monkeypatch.chdir(PROJECT)
    for example in re.findall(r"```python\n(.*?)```", (PROJECT / "docs/python.md").read_text(), re.DOTALL):
        exec(example, {})
    printed = capsys.readouterr().out
    assert "end scan 10.77.28.1 10.77.12.1" in printed
    assert "ports on 10.0.0.2" in printed
