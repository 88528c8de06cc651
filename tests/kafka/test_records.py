"""kafka-python writes the batches, and its own reader says what is in them."""

import random
import struct

import pytest
from kafka import TopicPartition
from kafka.record import MemoryRecords, MemoryRecordsBuilder
from kafka.record.util import calc_crc32c

from flowguard.kafka.consumer import POLL_BYTES, _Fetched
from flowguard.kafka.records import MAX_BATCH_BYTES, BatchReader

CODECS = range(5)
CRC_AT, ATTRIBUTES_AT, LAST_DELTA_AT, RECORDS_AT = 17, 21, 23, 61


def batch(values, first=0, codec=0, magic=2, dice=None):
    builder = MemoryRecordsBuilder(magic, codec, 1 << 30)
    for value in values:
        if dice:
            key, headers = dice.choice([None, b"", b"gate"]), dice.choice([[], [("a", b"1"), ("b", None)]])
            builder.append(dice.randrange(1 << dice.choice([3, 41, 62])), key, value, headers)
        else:
            builder.append(5, None, value)
    builder.close()
    return bytearray(struct.pack(">q", first) + builder.buffer()[8:])


def resealed(data):
    struct.pack_into(">I", data, CRC_AT, calc_crc32c(bytes(data[ATTRIBUTES_AT:])))
    return data


def read(*batches, start=0):
    """Return the messages, and the offset to fetch next."""
    fetched = _Fetched(BatchReader(), start, TopicPartition("flows", 0), MemoryRecords(b"".join(batches)))
    return fetched.take(), fetched.next_fetch_offset


def faults(messages):
    return {message.offset: message.fault for message in messages if message.fault}


@pytest.mark.parametrize("codec", CODECS)
def test_reads_what_kafka_python_reads(codec):
    dice = random.Random(codec)
    values = [dice.choice([None, b"", b"x" * dice.randrange(300), dice.randbytes(9)]) for _ in range(5000)]
    data = batch(values, 1 << 40, codec, dice=dice)
    expected = [(each.offset, each.timestamp, each.key, each.value) for each in MemoryRecords(data).next_batch()]
    messages, end = read(data, start=(1 << 40) + 7)
    assert [(each.offset, each.timestamp, each.key, each.value) for each in messages] == expected[7:]
    assert (end, faults(messages)) == ((1 << 40) + 5000, {})


def test_the_brokers_own_time_stands_for_every_message():
    data = batch([b"a", b"b"], dice=random.Random(1))
    data[ATTRIBUTES_AT + 1] |= 0x08
    latest = MemoryRecords(data).next_batch().max_timestamp
    assert [message.timestamp for message in read(resealed(data))[0]] == [latest, latest]


@pytest.mark.parametrize("magic", [0, 1])
def test_reads_the_formats_of_old_brokers(magic):
    messages, end = read(batch([b"a", b"b"], magic=magic))
    assert ([message.value for message in messages], end) == ([b"a", b"b"], 2)


def test_a_damaged_count_takes_no_message_of_the_next_batch_with_it():
    damaged, following = batch([b"a"] * 3), batch([b"b"] * 2, 3)
    struct.pack_into(">i", damaged, LAST_DELTA_AT, 1 << 30)
    messages, end = read(damaged, following)
    assert (list(faults(messages)), len(messages), end) == ([0, 1, 2], 5, 5)
    assert [message.value for message in read(damaged, following, start=4)[0]] == [b"b"]
    assert [read(damaged, start=start)[1] for start in range(3)] == [1, 2, 3]


@pytest.mark.parametrize("codec", CODECS)
def test_whatever_lies_under_a_right_checksum_is_passed(codec):
    dice, causes = random.Random(codec), set()
    for _ in range(500):
        data = batch([b"flow" * 20] * 6, 10, codec)
        data[dice.randrange(RECORDS_AT, len(data))] = dice.randrange(256)
        messages, end = read(resealed(data), batch([b"next"], 16), start=10)
        offsets = [message.offset for message in messages]
        assert (end, messages[-1].value, offsets) == (17, b"next", sorted(set(offsets)))
        causes.update(faults(messages).values())
    assert ("its batch cannot be unpacked" if codec else "its batch is malformed") in causes


def test_the_messages_before_a_malformed_one_are_kept():
    data = batch([b"a", b"b", b"c"])
    data[RECORDS_AT + 8] = 0x7E  # the second one's length
    messages, _ = read(resealed(data))
    assert (messages[0].value, faults(messages)) == (b"a", dict.fromkeys([1, 2], "its batch is malformed"))


def test_an_unknown_codec_is_named():
    data = batch([b"a"])
    data[ATTRIBUTES_AT + 1] |= 7
    assert faults(read(resealed(data))[0]) == {0: "its batch has the unknown codec 7"}


def test_a_poll_stops_unpacking_at_its_limit():
    messages, end = read(*(batch([bytes(1 << 20)], first, codec=4) for first in range(100)))
    assert len(messages) == end == POLL_BYTES >> 20


@pytest.mark.parametrize("codec", CODECS[1:])
def test_a_bomb_is_refused(codec):
    messages, _ = read(batch([bytes(MAX_BATCH_BYTES)], codec=codec))
    assert faults(messages) == {0: "its batch unpacks to more than 64 MiB"}
