from datetime import UTC, datetime

import pytest

from flowguard.errors import FlowguardError
from flowguard.mutes.file import MuteFile
from flowguard.mutes.rule import Mute


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "mutes.yaml").write_text(text)
        return MuteFile(tmp_path).in_force()

    return read


def test_the_last_mute_can_be_commented_out(read):
    assert read("mutes:\n  # - port: 22\n") == []


@pytest.mark.parametrize(("text", "ports"), [("20:21", range(20, 22)), ("0443", range(443, 444))])
def test_ports_are_decimal(read, text, ports):
    assert read(f"mutes:\n  - port: {text}\n")[0].ports == ports


def test_a_date_alone_ends_a_mute_as_that_day_starts(read):
    (mute,) = read("mutes:\n  - {port: 22, until: 2999-03-04}\n")
    assert mute.holds_at(datetime(2999, 3, 3, 23, 59, tzinfo=UTC))
    assert not mute.holds_at(datetime(2999, 3, 4, tzinfo=UTC))


def test_a_bad_mute_is_named_by_its_own_line(read):
    with pytest.raises(FlowguardError, match=r"mutes\.yaml:4: .*'10\.0\.0\.300' is no address"):
        read("version: 1\nmutes:\n  - {port: 22}\n  - {source: 10.0.0.300}\n")


COMMENTED = """\
# Ask the network team first.
mutes:
  # the scanner
  - source: 10.0.0.1  # rack 4
    note: "ticket # 7"
  # - port: 21
  - {port: 22}
  - {port: 23}  # the old switch
# more to come
"""


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_an_edit_keeps_every_comment(tmp_path, encoding, newline):
    file = MuteFile(tmp_path)
    file.path.write_text(COMMENTED, encoding, newline=newline)
    file.edit(lambda mutes: [mutes[0], mutes[2], Mute(port=24)])
    assert file.path.read_text().splitlines() == [
        *("# Ask the network team first.", "version: 1", "mutes:"),
        *("# the scanner", "# rack 4", "- source: 10.0.0.1", "  note: 'ticket # 7'"),
        *("# the old switch", "- port: 23", "- port: 24", "# - port: 21", "# more to come"),
    ]
    file.edit(lambda _: [])
    assert (file.in_force(), file.path.read_text().count("#")) == ([], 6)
