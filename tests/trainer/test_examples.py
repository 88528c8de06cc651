import inspect

import numpy as np
import pytest

from flowguard.errors import FlowguardError
from flowguard.meter.record import FlowBatch
from flowguard.packets.addresses import parse_address
from tests.support.records import batch_of, slice_at
from trainer.corpus import Recording, read_manifest
from trainer.examples import Examples
from trainer.labels import IS_ATTACK, IS_BENIGN, UNLABELLED, label
from trainer.mixing import Scene, bury
from trainer.variations import as_log

ATTACKER, VICTIM = parse_address("10.0.0.1"), parse_address("10.0.0.2")
HEADER = "path\tset\tfamily\tscored\torigin\tattacker\tvictim\n"


def manifest(folder, text):
    (folder / "a.pcap").touch()
    (folder / "m.tsv").write_text(text)
    return read_manifest(folder / "m.tsv")


@pytest.mark.parametrize(
    "respell",
    [
        str,
        lambda text: "\ufeffOur captures\n\n" + text.replace("\t", ";"),
        lambda text: text.replace("attack", "Attack"),
        lambda text: text.replace("yes", "Y").replace("no", "N"),
    ],
)
def test_a_manifest_gives_its_scored_rows(tmp_path, respell):
    rows = "a.pcap\tattack\tscan\tyes\tlab\t10.0.0.1\t*\n\nb.pcap\tattack\tscan\tno\tlab\t\t\nc\tformats\t\t\t\t\t\n"
    assert manifest(tmp_path, respell(HEADER + rows)) == [
        Recording(str(tmp_path / "a.pcap"), "scan", "lab", (ATTACKER,))
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hello\n", "not a manifest"),
        ("path\tset\n", "missing or repeated: family, origin, attacker, victim"),
        (HEADER + "a.pcap\tbenign\t\tnot yet\n", "m.tsv:2: scored must be yes or no, not 'not yet'"),
        (HEADER + "a.pcap\t\tscan\tyes\tlab\n", "m.tsv:2: the set must be attack or benign, not ''"),
        (HEADER + 'a.pcap\tbenign\t\t\t"lab\na.pcap\tbenign\n', "m.tsv:2: a quote is not closed"),
        ((HEADER + "a.pcap,attack,scan,y,lab,10.0.0.1,10.0.0.3,*").replace("\t", ","), "m.tsv:2: .* 8 fields, not 7"),
        (HEADER + "gone\tbenign\n", "m.tsv:2: there is no file"),
        (HEADER + "a.pcap\tattack\tscan\tyes\tlab\t10.0.0\t*\n", "m.tsv:2: '10.0.0' does not appear"),
        (HEADER + "a.pcap\tattack\tscan\tyes\tlab\t*\t*\n", "needs an attacker or a victim"),
        (HEADER + "a.pcap\tatack\tscan\tyes\tlab\t*\t*\na.pcap\tbenign\n", "m.tsv:2: .*'atack'"),
    ],
)
def test_a_bad_manifest_is_named_with_its_line(tmp_path, text, message):
    with pytest.raises(FlowguardError, match=message):
        manifest(tmp_path, text)


def test_only_the_attackers_flows_are_the_attack():
    reply, reflection = slice_at(0, "10.0.0.2", "10.0.0.1"), slice_at(0, "10.0.0.2", "10.0.0.1", unsolicited=True)
    flows = batch_of([slice_at(0), reply, reflection, slice_at(0, "10.0.0.3")])
    labels = label(flows, Recording("", "scan", "", (ATTACKER,), (VICTIM,)))
    assert labels.tolist() == [IS_ATTACK, IS_BENIGN, IS_ATTACK, UNLABELLED]


@pytest.mark.parametrize("seed", range(6))
def test_burying_keeps_each_flows_label_and_the_order_of_time(seed):
    attack = batch_of([slice_at(at, port=1) for at in range(50)])
    background = batch_of([slice_at(9000 + at, port=2) for at in range(30)])
    flows, labels = bury(Scene(attack, np.full(50, IS_ATTACK)), [background] * 2, np.random.default_rng(seed))
    assert (len(flows), labels.tolist()) == (110, (flows["dst_port"] == 1).tolist())
    assert (np.diff(flows["reported"]) >= 0).all()
    assert np.ptp(flows["reported"]) < 120e6
    between = (flows["src"] == ATTACKER).all(1) & (flows["dst"] == VICTIM).all(1)
    assert between.tolist() == labels.tolist()


def test_holding_out_an_origin_also_drops_it_as_a_background():
    examples = Examples([], ["a", "b"], *[np.arange(4)] * 3, np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.arange(4))
    assert examples.without(["b"]).values.tolist() == [0]


def test_flows_become_a_log_as_they_come_and_its_time_never_goes_back():
    starts = [1, 0, 3, 4, 5, 6, 7, 8, 9, 2]  # in the order in which the flows end
    batches = (FlowBatch("", batch_of([slice_at(at, port=at, final=True)]), 0) for at in starts)
    log = as_log(batches, held=2)
    first = next(log)
    assert inspect.getgeneratorstate(batches) == inspect.GEN_SUSPENDED
    flows = np.concatenate([batch.flows for batch in (first, *log)])
    assert flows["dst_port"].tolist() == [0, 1, 3, 4, 5, 6, 2, 7, 8, 9]
    assert (np.diff(flows["reported"]) >= 0).all()
