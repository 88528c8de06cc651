import bz2
import fcntl
import gzip
import io
import itertools
import lzma
import os
import random
import resource
import threading
import tracemalloc
import zlib
from compression import zstd

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowguard.config import Config
from flowguard.counters import Counters
from flowguard.errors import FlowguardError
from flowguard.sources.inputs import Inputs
from flowguard.sources.streams import Stream, open_stream
from flowguard.sources.unpacking import unpacked
from tests.support.captures import pcap
from tests.support.craft import Connection
from tests.support.running import flowguard, flows_of

PACKERS = {
    "gzip": lambda data: gzip.compress(data, 1),
    "xz": lambda data: lzma.compress(data, preset=0),
    "zstd": lambda data: zstd.compress(data, options={zstd.CompressionParameter.checksum_flag: 1}),
    "bzip2": lambda data: bz2.compress(data, 1),
}
EVERY_PACKER = pytest.mark.parametrize("pack", PACKERS.values(), ids=PACKERS)
CONTENT = random.Random(1).randbytes(150_000).hex().encode()
FRAMES = [bytes(frame) for _, frame in Connection().open().exchange().close().packets]
CAPTURE = pcap([(10**15 + 1000 * index, frame) for index, frame in enumerate(FRAMES)])


@pytest.fixture
def saved(tmp_path):
    def save(data):
        (tmp_path / "input").write_bytes(data)
        return str(tmp_path / "input")

    return save


def read_all(name):
    with open_stream(name) as stream:
        return b"".join(iter(lambda: stream.read(70_000), b"")), stream.is_cut_off


def test_peeking_uses_nothing_up(saved):
    with open_stream(saved(b"0123456789")) as stream:
        assert (stream.peek(2), stream.read(3), stream.peek(99)) == (b"01", b"012", b"3456789")
        assert (stream.read(99), stream.read(99), stream.peek(1)) == (b"3456789", b"", b"")


@EVERY_PACKER
def test_a_packed_capture_gives_the_same_flows_whatever_its_name(saved, pack):
    expected, _ = flows_of(saved(CAPTURE))
    assert len(expected) == 1 and np.array_equal(flows_of(saved(pack(CAPTURE)))[0], expected)


@EVERY_PACKER
def test_members_follow_each_other_with_or_without_padding(saved, pack):
    data = pack(CONTENT[:3]) + pack(b"") + bytes(100_000) + pack(CONTENT[3:]) + bytes(4)
    assert read_all(saved(data)) == (CONTENT, False)


def test_zstd_may_start_with_a_skippable_frame(saved):
    skippable = bytes.fromhex("502a4d18 04000000 01020304")
    assert read_all(saved((skippable + zstd.compress(b"abc")) * 2)) == (b"abcabc", False)


@EVERY_PACKER
@given(parts=st.lists(st.binary(max_size=40), min_size=1), step=st.integers(1, 50), room=st.integers(1, 50))
def test_the_size_of_reads_changes_nothing(pack, parts, step, room):
    file = io.BytesIO(data := b"".join(pack(part * 3) for part in parts))
    content = unpacked(data, lambda _: file.read(step))
    buffer = bytearray(room)
    pieces = iter(lambda: bytes(buffer[: content.readinto(buffer)]), b"")
    assert b"".join(pieces) == b"".join(part * 3 for part in parts)


@EVERY_PACKER
@pytest.mark.parametrize("missing", [1, 20_000])
def test_a_cut_gives_what_came_before(saved, pack, missing):
    content, is_cut_off = read_all(saved(pack(CONTENT)[:-missing]))
    assert is_cut_off and CONTENT.startswith(content)
    assert len(content) >= 1 << 17  # zstd and bzip2 give only whole blocks


def test_a_cut_between_two_packets_is_still_a_warning(saved, caplog):
    _, totals = flows_of(name := saved(gzip.compress(CAPTURE)[:-8]))
    assert totals["packets"] == 9
    assert f"{name}: the capture is cut off; read the 9 whole packets in it" in caplog.messages


@EVERY_PACKER
@pytest.mark.parametrize("place", ["middle", "start of the second member", "inside the second member"])
def test_damage_is_an_error_in_one_line(saved, pack, place):
    first, second = pack(CONTENT), pack(CONTENT[:1000])
    data = bytearray(first + second)
    data[{"m": len(first) // 2, "s": len(first), "i": len(first) + len(second) * 3 // 4}[place[0]]] ^= 0x55
    with pytest.raises(FlowguardError, match=r"\A\S+input: the compressed data is damaged: .+\Z"):
        read_all(saved(data))


def test_an_xz_file_cannot_ask_for_gigabytes(saved):
    data = bytearray(lzma.compress(b"abc"))
    data[16] = 40  # the block's dictionary: 4 GiB
    data[20:24] = zlib.crc32(data[12:20]).to_bytes(4, "little")
    with pytest.raises(FlowguardError, match=r"(?i)memory usage limit"):
        read_all(saved(data))


@EVERY_PACKER
def test_a_bomb_is_unpacked_a_piece_at_a_time(saved, pack):
    name = saved(pack(bytes(32 << 20)))
    tracemalloc.start()
    try:
        with open_stream(name) as stream:
            size = sum(map(len, iter(lambda: stream.read(1 << 18), b"")))
        assert size == 32 << 20 and tracemalloc.get_traced_memory()[1] < 4 << 20
    finally:
        tracemalloc.stop()


def test_standard_input_is_read_like_a_file(saved):
    with open(saved(gzip.compress(CAPTURE)), "rb") as file:  # noqa: PTH123
        piped = flowguard("flows", "-", "-o", "-", stdin=file).stdout
    assert "10.0.0.2" in piped and piped == flowguard("flows", saved(CAPTURE), "-o", "-").stdout


@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzip"])
def test_a_fifo_gives_its_packets_without_waiting_for_a_full_batch(tmp_path, pack):
    os.mkfifo(path := tmp_path / "fifo")
    seen, was_waiting = threading.Event(), []

    def write():
        with path.open("wb", buffering=0) as fifo:
            fifo.write(pack(CAPTURE[:-10]))
            was_waiting.append(seen.wait(120))
            fifo.write(pack(CAPTURE[-10:]))

    threading.Thread(target=write, daemon=True).start()
    packets = itertools.chain.from_iterable(Inputs([str(path)], Config(), Counters()).packets())
    assert len(list(itertools.islice(packets, 8))) == 8
    seen.set()
    assert len(list(packets)) == 1 and was_waiting == [True]


def test_a_non_blocking_pipe_that_is_dry_has_not_ended():
    reading, writing = os.pipe()
    os.set_blocking(reading, False)
    threading.Timer(0.05, os.write, (writing, b"late")).start()
    with Stream("pipe", io.FileIO(reading)) as stream, io.FileIO(writing, "w"):
        assert stream.read(10) == b"late"


def test_a_descriptor_may_be_beyond_what_select_takes(saved):
    """Captures that overlap in time are all open at once."""
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(limits[0], 2048), limits[1]))
    try:
        with io.FileIO(saved(b"abc")) as low, Stream("high", io.FileIO(fcntl.fcntl(low, fcntl.F_DUPFD, 1024))) as high:
            assert not high.would_wait()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
