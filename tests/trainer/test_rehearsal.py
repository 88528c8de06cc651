import numpy as np

from flowguard.config import Config
from flowguard.features.native import FEATURE_SET
from tests.support.craft import write_pcap
from tests.support.traffic import SCANNER, browsing, port_scan, syn
from trainer.corpus import read_manifest
from trainer.dataset import Dataset
from trainer.fine_tuning.rehearsal import choose_rehearsal
from trainer.training import from_recordings


def test_a_corpus_that_may_not_be_carried_leaves_no_trace_even_as_a_background(tmp_path):
    # Only the public recording has flows to port 53, and far more flows than any row of ours has counted.
    write_pcap(tmp_path / "public", [syn(at / 100, "10.1.0.1", "10.1.0.2", 2000 + at, 53) for at in range(1500)])
    write_pcap(tmp_path / "office", browsing(20))
    write_pcap(tmp_path / "scan", [pair for pair in port_scan(60) if pair[1]["TCP"].dport != 53])
    rows = ["path,set,family,origin,attacker,victim,carry", "public,benign,,public,,,", "office,benign,,ours,,,yes"]
    (tmp_path / "m.csv").write_text("\n".join([*rows, f"scan,attack,scan,ours,{SCANNER},*,yes"]))
    material = from_recordings(read_manifest(tmp_path / "m.csv"), Config(), 0)
    to_dns, flows = FEATURE_SET.columns["to_dns"], FEATURE_SET.columns["target_flows_60s"]
    assert material.data.values[material.data.targets == 1, flows].max() > 500
    for part in material.rehearsal:
        assert part.counts.all()
        assert not part.values[:, to_dns].any()
        assert part.values[:, flows].max() < 200


def dataset(targets, recordings):
    values = np.arange(len(targets), dtype=np.float32)[:, None]
    return Dataset(None, ["a"], {}, ["benign", "scan"], values, targets, np.ones(len(targets)), targets * 0, recordings)


def test_the_checks_come_from_other_recordings():
    rehearsed, checks = choose_rehearsal(dataset(np.arange(120) // 60, np.arange(120) // 10), 0)
    assert (rehearsed.counts.tolist(), checks.counts.tolist()) == ([40, 40], [20, 20])
    assert not set(rehearsed.values[:, 0] // 10) & set(checks.values[:, 0] // 10)


def test_nothing_is_carried_unless_every_family_can_be():
    assert choose_rehearsal(dataset(np.zeros(30, int), np.arange(30)), 0) is None
