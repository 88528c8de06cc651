"""Bombs, endless lines and stray paths, tried on each reader. docs/limits.md states the limits."""

import gzip
import tracemalloc
import zipfile
from contextlib import contextmanager, nullcontext

import numpy as np
import onnx
import polars as pl
import pytest

from flowguard.config import load_config
from flowguard.errors import FlowguardError
from flowguard.model.bundle import SHIPPED_MODEL, Bundle, load_bundle
from flowguard.model.scorer import RowScorer
from flowguard.mutes.file import MuteFile
from flowguard.report.reading import AlertFiles
from flowguard.sources.feature_table import reader
from flowguard.sources.feature_table.reader import read_table
from tests.sources.samples import SESSION, json_lines, written
from tests.support.row_model import write_row_model
from tests.support.running import slices_of
from trainer.corpus import read_manifest
from trainer.recipes.loading import load_recipe
from trainer.tables.labels import read_labels

MIB = 1 << 20
PCAP_HEADER = bytes.fromhex("d4c3b2a1 0200 0400 00000000 00000000 ffff0000 01000000")
YAML_READERS = {
    "config": load_config,
    "recipe": lambda path: load_recipe(str(path), None),
    "mutes": lambda path: MuteFile(path.parent).in_force(),
}
READERS = {
    **YAML_READERS,
    "traffic": lambda path: slices_of(path, meter__max_flows=16),
    "table": lambda path: read_table(str(path)),
    "manifest": read_manifest,
    "bundle": load_bundle,
    "alerts": lambda path: list(AlertFiles([str(path)]).events()),
}


@pytest.fixture
def path(tmp_path):
    """The one name that suits every reader."""
    return tmp_path / "mutes.yaml"


def bomb(piece, mebibytes, head=b""):
    return gzip.compress(head) + gzip.compress(piece * (MIB // len(piece))) * mebibytes


@contextmanager
def within(mebibytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < mebibytes * MIB
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        *((kind, "at most 1,048,576 bytes") for kind in YAML_READERS),
        ("traffic", "a line is longer than the limit of 4,194,304 bytes"),
        ("table", "a line is longer than the limit of 4,194,304 bytes"),
        ("manifest", "at most 16,777,216 bytes"),
        ("bundle", "not a flowguard model"),
        ("alerts", "a line is longer than the limit of 4,194,304 bytes"),
    ],
)
def test_an_endless_line_is_refused(path, kind, cause):
    path.symlink_to("/dev/zero")
    with pytest.raises(FlowguardError, match=cause):
        READERS[kind](path)


@pytest.mark.parametrize(
    ("kind", "content", "cause"),
    [
        *((kind, bomb(b"#", 256), "not valid YAML") for kind in YAML_READERS),
        ("traffic", bomb(b"x", 256), "a line is longer"),
        ("traffic", bomb(b"\n", 256), "not a pcap or pcapng capture"),
        ("traffic", bomb(b"\xff", 256, PCAP_HEADER), "a record has an impossible length"),
        ("table", bomb(b"x", 256), "a line is longer"),
        ("table", bomb(b"\n", 256), "at most 10,000,000 lines"),
        ("manifest", bomb(b"\n", 256), "not UTF-8 text"),
        ("bundle", bomb(b"x", 256), "not a flowguard model"),
        ("alerts", bomb(b"x", 64), "is not EVE JSON"),
        ("alerts", bomb(b"x\n", 256), "is not EVE JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_decompression_bomb_is_refused_in_little_memory(path, kind, content, cause):
    written(path, content)
    for measured in (nullcontext(), within(48)):  # the first reading also imports and compiles
        with measured, pytest.raises(FlowguardError, match=cause):
            READERS[kind](path)


def aliases(first, form):
    """Each of 12 levels names the last one nine times."""
    levels = (f"a{level + 1}: &a{level + 1} {form.format(', '.join([f'*a{level}'] * 9))}\n" for level in range(12))
    return f"a0: &a0 {first}\n" + "".join(levels)


@pytest.mark.parametrize("kind", YAML_READERS)
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        pytest.param(aliases("x", "[{}]"), "at most 100,000 values", id="lists"),
        pytest.param(aliases("{x: 1}", "{{<<: [{}]}}"), "at most 100,000 values", id="merges"),
        pytest.param(aliases("x", "[{}]") + "? *a12\n: 1\n", "a key must be a name", id="key"),
        pytest.param(f"inputs: [&a {'x' * 2000}{', *a' * 600}]", "at most 1,048,576 bytes", id="long text"),
        pytest.param("a: " + "[" * 40, "nested at most 32 deep", id="deep"),
    ],
)
def test_a_yaml_bomb_is_refused(path, kind, text, cause):
    with pytest.raises(FlowguardError, match=cause):
        READERS[kind](written(path, text))


def test_deep_json_spoils_only_its_own_line(path):
    deep = '{"a":' * 100_000 + "1" + "}" * 100_000 + "\n"
    flows, totals = slices_of(written(path, deep + json_lines(SESSION) + deep))
    assert (len(flows), totals["discarded_malformed"]) == (1, 2)
    files = AlertFiles([str(written(path, '{"timestamp": "2024", "event_type": "dns"}\n' + deep))])
    assert not list(files.events())
    assert (files.counts["foreign"], files.counts["damaged"]) == (1, 1)


def test_a_table_is_refused_as_soon_as_it_passes_its_size(path, monkeypatch):
    monkeypatch.setattr(reader, "MAX_TABLE_BYTES", 8 * MIB)
    written(path, bomb(b"1," * 511 + b"1\n", 256))
    with within(32), pytest.raises(FlowguardError, match="8,388,608 bytes of text"):
        read_table(str(path))


def test_a_table_has_a_greatest_width(path):
    names = [f"c{number}" for number in range(4097)]
    assert read_table(str(written(path, ",".join(names[1:]) + "\n" + "1," * 4095 + "1"))).cells.width == 4096
    with pytest.raises(FlowguardError, match=":1: a table may have at most 4,096 columns"):
        read_table(str(written(path, ",".join(names) + "\n" + "1," * 4097)))


def test_labels_have_a_greatest_number_but_any_length(path):
    table = read_table(
        str(written(path, "id,label\n" + "".join(f"{row},a\n" for row in range(1000)) + "x," + "b" * 100_000))
    )
    with within(16):
        assert read_labels(table, "label").classes == ["a", "b" * 64]
    with pytest.raises(FlowguardError, match="id has 1,001 values, and labels at most 1,000"):
        read_labels(table, "id")


@pytest.mark.parametrize("kind", ["traffic", "table"])
def test_parquet_cannot_repeat_a_long_value_without_end(path, kind):
    pl.DataFrame({"state": pl.Series(["x" * 100_000], dtype=pl.Categorical).gather([0] * 3000)}).write_parquet(path)
    with pytest.raises(FlowguardError, match="rows hold over 256 MiB of text"):
        READERS[kind](path)


def rezipped(path, members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(SHIPPED_MODEL) as shipped, zipfile.ZipFile(path, "w", method, compresslevel=1) as archive:
        for name, content in ({name: shipped.read(name) for name in shipped.namelist()} | members).items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize(("name", "limit"), [("description.json", 16), ("model.onnx", 256)])
def test_a_large_part_of_a_bundle_is_not_unpacked(path, name, limit):
    rezipped(path, {name: bytes(limit * MIB + 1)})
    with within(8), pytest.raises(FlowguardError, match=f"^{path}: the model's {name} is over {limit} MiB"):
        load_bundle(path)


@pytest.mark.parametrize(
    ("method", "cause"), [(zipfile.ZIP_DEFLATED, "damaged"), (zipfile.ZIP_BZIP2, "not with deflate")], ids=str
)
def test_a_part_of_a_bundle_cannot_understate_its_size(path, method, cause):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name in ("description.json", "model.onnx"):
            archive.writestr(name, bytes(16 * MIB))
            archive.getinfo(name).file_size = 100
    with within(8), pytest.raises(FlowguardError, match=cause):
        load_bundle(path)


def test_paths_in_a_bundle_are_never_written(tmp_path, monkeypatch):
    (inner := tmp_path / "inner").mkdir()
    monkeypatch.chdir(inner)
    model = rezipped(inner / "m", {"../model.onnx": b"x", str(tmp_path / "description.json"): b"x"})
    assert load_bundle(model) == load_bundle(SHIPPED_MODEL)
    assert set(tmp_path.rglob("*")) == {inner, model}


@pytest.mark.parametrize("length", [b"\x08", b"\x88\x00", b"\x88\x80\x00"])
@pytest.mark.parametrize("location", ["secret", "../{folder.name}/secret", "{folder}/secret"])
def test_a_graph_cannot_take_its_weights_from_a_file(tmp_path, monkeypatch, location, length):
    monkeypatch.chdir(tmp_path)
    written(tmp_path / "secret", np.array([-1, 1], np.float32).tobytes())
    bundle = load_bundle(write_row_model(tmp_path / "m", "dos"))
    model = onnx.load_from_string(bundle.graph)
    weights = model.graph.initializer[0]
    weights.ClearField("raw_data")
    weights.data_location = onnx.TensorProto.EXTERNAL
    stand_in = "x" * (len(length) + 7)
    weights.external_data.add(key=stand_in, value=location.format(folder=tmp_path))
    graph = model.SerializeToString().replace(bytes([len(stand_in)]) + stand_in.encode(), length + b"location")
    assert onnx.load_from_string(graph).graph.initializer[0].external_data[0].key == "location"
    with pytest.raises(FlowguardError, match="from a file outside the bundle"):
        RowScorer(Bundle(bundle.description, graph))
