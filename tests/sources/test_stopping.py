import signal
import subprocess
import sys

import pytest

SCRIPT = """
import os, signal, sys, time
from flowguard.sources.stopping import stop_on_signals
stop = stop_on_signals()
os.kill(os.getpid(), signal.SIGTERM)
stop.wait()
time.sleep(float(sys.argv[1]))
os.kill(os.getpid(), signal.SIGTERM)
time.sleep(1)
"""


@pytest.mark.parametrize(("pause", "status"), [(0, 0), (1, 128 + signal.SIGTERM)], ids=["echo", "second"])
def test_a_second_signal_exits_at_once_unless_it_only_echoes_the_first(pause, status):
    assert subprocess.run([sys.executable, "-c", SCRIPT, str(pause)], timeout=60).returncode == status
