"""What a run needs of its user's account, and what it leaves there."""

import os

from flowguard.compiled import cache_root
from tests.support.daemon import PROJECT
from tests.support.running import flowguard


def test_a_run_leaves_no_telemetry_in_the_home_folder(tmp_path):
    bare = {"HOME": str(tmp_path), "NUMBA_CACHE_DIR": str(cache_root()), "PYTHONPATH": str(PROJECT)}
    flowguard("run", PROJECT / "demo/demo.pcap.gz", env=bare | {"PATH": os.defpath})
    assert list(tmp_path.iterdir()) == []
