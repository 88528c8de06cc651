import gzip
import lzma

import numpy as np
import polars as pl
import pytest

from flowguard.counters import Counters
from flowguard.errors import FlowguardError
from flowguard.sources.feature_table.reader import read_table
from tests.support.datasets import KDD_COLUMNS, kdd_rows, write_rows
from trainer.metrics import measure
from trainer.tables.labels import require_label
from trainer.tables.loading import rows_like, training_rows

ROWS = kdd_rows(normal=5, neptune=3, satan=2, rootkit=1)
HEADER = [*KDD_COLUMNS, "label", "difficulty"]


def load(path, label=None, all_columns=True):
    table = read_table(str(path))
    return training_rows(table, require_label(table, label), all_columns)


def text(rows, separator=","):
    return "".join(separator.join(row) + "\n" for row in rows)


def parquet(path):
    pl.read_csv(text([HEADER, *ROWS]).encode()).write_parquet(path)
    return path.read_bytes()


ARFF = "% a note\n@relation 'x'\n" + "".join(f"@attribute '{name}' real\n" for name in HEADER) + "@DATA\n"
FORMS = {
    "header": lambda _: text([HEADER, *ROWS]).encode(),
    "no difficulty": lambda _: text(row[:-1] for row in ROWS).encode(),
    "reversed and in capitals": lambda _: text(row[::-1] for row in [[*map(str.upper, HEADER)], *ROWS]).encode(),
    "arff": lambda _: (ARFF + text(ROWS).replace("tcp", "'tcp'")).encode(),
    "gzip": lambda _: gzip.compress(text(ROWS).encode()),
    "xz": lambda _: lzma.compress(text(ROWS).encode()),
    "parquet": parquet,
    "spreadsheet": lambda _: (
        ("Results;;\n\n" + text([HEADER, *ROWS], ";").replace(".", ",")).replace("\n", "\r\n").encode("utf-8-sig")
    ),
    "joined": lambda _: text([HEADER, *ROWS[:4], HEADER, *ROWS[4:]]).encode(),
    "second label": lambda _: text([["id", "is_attack", *HEADER], *(["7", "1", *row] for row in ROWS)]).encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_nsl_kdd_gives_the_same_rows(tmp_path, form):
    (path := tmp_path / "table").write_bytes(FORMS[form](path))
    data = load(path)
    assert (data.columns, data.classes) == (KDD_COLUMNS, ["normal", "DoS", "Probe", "U2R"])
    families = {"normal": 0, "neptune": 1, "satan": 2, "rootkit": 3}
    assert data.targets.tolist() == [families[row[41]] for row in ROWS]
    assert [data.vocabularies["flag"][int(index)] for index in data.values[:, 3]] == [row[3] for row in ROWS]
    assert np.array_equal(data.values[:, 4:], np.array([row[4:41] for row in ROWS], np.float32))


def test_by_default_no_column_names_a_service_or_needs_a_session(tmp_path):
    columns = load(write_rows(tmp_path / "t", ROWS), all_columns=False).columns
    assert "src_bytes" in columns
    assert not {"service", "hot", "root_shell"} & set(columns)


def test_raw_unsw_rows_get_the_partitions_names_and_tidy_labels(tmp_path):
    start = "10.0.0.1,0x000b,10.0.0.2,53,udp,CON,0.5,132,164,31,29,0,0,dns,5,6,2,3,0,0,0,0,66,82,0,0,0,0,1,1,7,8"
    lines = [
        f"{start},0,0,0,0,0,, , ,3,7,1,3,1,1,1,{end}\n" for end in (",0", " Fuzzers ,1", "Fuzzers,1", "Backdoors,1")
    ]
    (tmp_path / "t").write_text("".join(lines))
    data = load(tmp_path / "t")
    assert (data.classes, data.targets.tolist()) == (["Normal", "Backdoor", "Fuzzers"], [0, 2, 2, 1])
    row = dict(zip(data.columns, data.values[0].tolist(), strict=True))
    assert [row[name] for name in ("rate", "smean", "sinpkt", "ct_ftp_cmd", "ct_srv_dst")] == [8, 66, 7, 0, 7]
    assert len(row) == 42
    (tmp_path / "u").write_text("".join(lines).replace("Backdoors", ""))
    with pytest.raises(FlowguardError, match="u:4: the row has no label"):
        load(tmp_path / "u")
    assert not {"sttl", "ct_state_ttl", "stcpb", "service"} & set(load(tmp_path / "t", all_columns=False).columns)


def test_any_table_loses_its_identifiers_and_other_labels(tmp_path):
    rows = [["id", "size", "kind", "outcome", "remark", "Attack Type"]]
    rows += [[n, n % 5, "ab"[n % 2], *(["C&C", "bad", 3] if n % 3 else ["BENIGN", "fine", 0])] for n in range(12)]
    data = load(write_rows(tmp_path / "t", rows), "OUTCOME")
    assert (data.columns, data.vocabularies, data.classes) == (
        ["size", "kind"],
        {"kind": ["a", "b"]},
        ["BENIGN", "C&C"],
    )


@pytest.mark.parametrize(
    "cell",
    [
        "1533042911{n:03}",
        "153304{n:04}.25",
        "2018-07-31 13:15:0{k}",
        "31/7/2018 1:0{k}",
        "10.0.0.{k}",
        "fe80::{k}",
        "02:00:00:00:0a:0{k}",
    ],
)
def test_times_and_addresses_are_left_out_under_any_name(tmp_path, cell):
    rows = [[n * 10**8, cell.format(n=n, k=n % 3) if n else 0, ["normal", "bad"][n % 2]] for n in range(20)]
    assert load(write_rows(tmp_path / "t", [["bytes", "first_seen", "label"], *rows])).columns == ["bytes"]


def test_every_word_for_benign_gives_the_one_benign_class(tmp_path):
    rows = [["x", "label"], *enumerate(["Background", "Normal", "Botnet", "benign"])]
    data = load(write_rows(tmp_path / "t", rows))
    assert (data.classes, data.targets.tolist()) == (["Normal", "Botnet"], [0, 0, 1, 0])


@pytest.mark.parametrize("unnamed", ["-", ""])
def test_labels_that_name_only_the_attacks_take_the_benign_rows_from_a_verdict(tmp_path, unnamed):
    rows = [[1, "Benign", unnamed], [2, "Malicious", "C&C"], [3, "Malicious", "C&C"], [4, "Malicious", "DDoS"]]
    data = load(write_rows(tmp_path / "t", [["x", "label", "detailed-label"], *rows]))
    assert (data.classes, data.targets.tolist()) == (["benign", "C&C", "DDoS"], [0, 1, 1, 2])


def test_odd_values_are_kept_and_counted(tmp_path):
    rows = [["size", "kind"], ["inf", "a"], ["", "quic"], ["NaN", "A"], ["1e99", "a"], [2, "a"]]
    values = read_table(write_rows(tmp_path / "t", rows)).values(["size", "kind"], {"kind": ["a"]}, found := Counters())
    np.testing.assert_array_equal(values, [[np.inf, 0], [np.nan, np.nan], [np.nan, 0], [np.inf, 0], [2, 0]])
    assert found.totals() == {"rows_with_unknown_names": 1, "rows_with_missing_numbers": 4}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "the table is empty"),
        ([HEADER], "has no rows"),
        ([*ROWS, ROWS[0][:20]], r"t:12: the row has 20 fields, not 43"),
        ([*ROWS, [*ROWS[0], "5"]], r"t:12: the row has 44 fields, not 43"),
        ([*ROWS, ["1 s", *ROWS[0][1:]]], r"t:12: duration is '1 s', not a number"),
        ([*ROWS, [*ROWS[0][:41], "", "3"]], "t:12: the row has no label"),
        ([["Count", *HEADER[1:]], *ROWS], "the header repeats count"),
        ([row[:41] for row in ROWS], "no labels; name their column with --label"),
        (kdd_rows(normal=4), "every class is normal"),
        ([[1, 2, 3]] * 3, "no line names the columns"),
        ([["x", "label"], *([1, n] for n in range(40))], "label has 40 values"),
        ([["id", "label"], [1, "normal"], [2, "bad"]], "no column is left"),
    ],
)
def test_a_faulty_table_is_refused_with_its_cause(tmp_path, rows, message):
    with pytest.raises(FlowguardError, match=message):
        load(write_rows(tmp_path / "t", rows))


def test_a_missing_column_is_named(tmp_path):
    model = load(write_rows(tmp_path / "t", ROWS))
    with pytest.raises(FlowguardError, match=r"lacks: duration$"):
        rows_like(read_table(write_rows(tmp_path / "u", [row[1:] for row in [HEADER, *ROWS]])), "label", model)


def test_metrics_match_a_count_by_hand(tmp_path):
    data = load(write_rows(tmp_path / "t", [["x", "label"], *([1, name] for name in ["normal"] * 4 + ["a", "a", "b"])]))
    metrics = measure(data, np.array([0, 0, 0, 1, 1, 0, 1]), data.classes)
    assert metrics.confusion == [[3, 1, 0], [1, 1, 0], [0, 1, 0]]
    assert (metrics.accuracy, metrics.false_positive_rate, metrics.detection_rate) == (4 / 7, 1 / 4, 2 / 3)
    assert (metrics.classes["a"].precision, metrics.classes["a"].recall) == (1 / 3, 1 / 2)
    assert metrics.macro_f1 == pytest.approx((0.75 + 0.4 + 0) / 3)


def test_binary_labels_count_any_attack_class_as_right(tmp_path):
    model = load(write_rows(tmp_path / "t", ROWS))
    rows = [[*ROWS[0][:41], label] for label in ("anomaly", "anomaly", "normal")]
    data = rows_like(read_table(write_rows(tmp_path / "u", rows)), "class", model)
    assert measure(data, np.array([3, 0, 0]), model.classes).confusion == [[1, 0], [1, 1]]


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("nsl-kdd/KDDTest+.txt.xz", {"normal": 9711, "DoS": 7458, "Probe": 2421, "R2L": 2754, "U2R": 200}),
        ("nsl-kdd/formats/KDDTest+.arff.xz", {"normal": 9711, "anomaly": 12833}),
        ("nsl-kdd/formats/Train_data.csv.xz", {"normal": 13449, "anomaly": 11743}),
        ("unsw-nb15/UNSW_NB15_testing-set.csv.xz", {"Normal": 37000, "Generic": 18871, "Worms": 44}),
        ("unsw-nb15/raw/UNSW-NB15_1.first3000.csv.xz", {"Normal": 2902, "Exploits": 57}),
        ("unsw-nb15/raw/UNSW-NB15_1.first20000.csv.xz", {"Normal": 18428, "Fuzzers": 724, "Backdoor": 2}),
    ],
)
def test_the_public_files_have_their_published_counts(shared, name, counts):
    data = load(shared / "data/datasets" / name)
    assert counts.items() <= dict(zip(data.classes, data.counts.tolist(), strict=True)).items()
    assert np.isfinite(data.values).all()


@pytest.mark.parametrize(
    ("separator", "cell"), [(",", '"12,983"'), (",", '"1,5"'), (";", "12.983,5"), (";", "12\xa0983"), (";", "12,983")]
)
def test_numbers_in_an_unclear_notation_are_not_taken_for_names(tmp_path, separator, cell):
    rows = [["size", "rate", "label"], *([cell, n, "ab"[n % 2]] for n in range(8))]
    with pytest.raises(FlowguardError, match=r"t:2: size is .*no thousands separator"):
        load(write_rows(tmp_path / "t", rows, separator))


def test_a_row_that_looks_like_a_comment_is_not_lost_in_silence(tmp_path, caplog):
    rows = [["size", "kind"], ["# a note"], [1, "a"], ["#N/A", "b"], [3, "a"]]
    assert len(read_table(write_rows(tmp_path / "t", rows))) == 2
    assert "are left out: 1, the first on line 4" in caplog.text
