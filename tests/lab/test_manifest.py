from lab.live.recorder import record_all
from lab.manifest import read_rows


def test_recording_into_a_folder_keeps_a_column_that_its_manifest_was_given(tmp_path):
    (tmp_path / "a.pcap").touch()
    (tmp_path / "MANIFEST.tsv").write_text("path\tset\tchecked\na.pcap\tbenign\tMonday\n")
    record_all([], tmp_path, jobs=1)
    (row,) = read_rows(tmp_path)
    assert (row["set"], row["checked"]) == ("benign", "Monday")
