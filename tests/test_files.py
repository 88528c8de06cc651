import subprocess
import sys

import pytest

from flowguard.errors import FlowguardError
from flowguard.files import refuse_overwriting, replacing


@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
def test_an_input_is_known_under_another_name(tmp_path, link):
    (capture := tmp_path / "in").write_text("x")
    getattr(tmp_path / "out", link)(capture)
    with pytest.raises(FlowguardError, match="refusing to write over the input"):
        refuse_overwriting([tmp_path / "out"], [capture])


def test_two_outputs_cannot_share_a_file_but_can_share_a_device(tmp_path):
    refuse_overwriting(["/dev/null", "/dev/null", "-", "-"], [])
    with pytest.raises(FlowguardError, match="over the output"):
        refuse_overwriting([tmp_path / "a", tmp_path / "." / "a"], [])


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    (path := tmp_path / "out").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert [(found.name, found.read_text()) for found in tmp_path.iterdir()] == [("out", "old")]


def test_a_replaced_file_keeps_its_permissions(tmp_path):
    (path := tmp_path / "out").touch(0o600)
    with replacing(path) as file:
        file.write(b"new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize("name", ["stdout", "stderr"])
def test_a_standard_stream_that_goes_to_a_file_is_added_to(tmp_path, name):
    (log := tmp_path / "log").write_text("old ")
    program = f"from flowguard.files import replacing\nwith replacing('/dev/{name}') as file: file.write(b'new')"
    with log.open("a") as file:
        subprocess.run([sys.executable, "-c", program], check=True, **{name: file})
    assert log.read_text() == "old new"


def test_a_link_to_itself_is_a_name_like_any_other(tmp_path):
    (loop := tmp_path / "loop").symlink_to(loop)
    with pytest.raises(FlowguardError, match="refusing to write over the input"):
        refuse_overwriting([loop], [loop])
    with replacing(loop) as file:
        file.write(b"new")
    assert loop.read_text() == "new"
