"""Memory of the costtui process over a live run ten times longer, at 160×40.

Target: it grows only by the samples kept. What those take is measured apart, as the growth of a
process that reads the same events and analyses them, with no screen.
"""

import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
from _common import sized

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.screen.terminals import Pty

# Seconds. By then every import is done and the screen's caches have filled.
SHORT = sized(10, toy=0.05)
LONG = 10 * SHORT
KEPT = """
import sys, psutil
from pathlib import Path
from costtui.engine.analysis.analyser import Analyser
from costtui.engine.session.events import Samples
from costtui.engine.session.store import read_session

session = read_session(Path(sys.argv[1]))
(analyser := Analyser(session)).report()
samples = sum(len(event.seconds) for event in session.events if isinstance(event, Samples))
print(psutil.Process().memory_info().rss, samples)
"""


def kept(path):
    """The resident bytes of a process that holds only this session, and its samples."""
    done = subprocess.run([sys.executable, "-c", KEPT, path], check=True, capture_output=True)
    return tuple(map(int, done.stdout.split()))


def main():
    limits = ("--precision", "0.01", "--max-time", 600, "-o", "run.json")
    resident = []
    with Pty("run", "numpy-basics", *limits, size=(160, 40)) as terminal:
        terminal.wait_for("●")
        for name, seconds in (("short", SHORT), ("long", LONG - SHORT)):
            terminal.read(seconds)
            resident.append(psutil.Process(terminal.process.pid).memory_info().rss)
            Path(name).write_bytes(Path("run.json").read_bytes())
        terminal.send("q")
        terminal.exit_status()
    sessions = [kept("short"), kept("long")]
    for seconds, rss, (alone, samples) in zip((SHORT, LONG), resident, sessions, strict=True):
        print(
            f"{seconds:3} s, {samples:9,} samples: {rss / 1e6:4.0f} MB, {alone / 1e6:4.0f} MB apart"
        )
    grown, by_samples = resident[1] - resident[0], sessions[1][0] - sessions[0][0]
    print(f"growth {grown / 1e6:.1f} MB, against {by_samples / 1e6:.1f} MB for the samples")
    print(f"ratio {grown / (by_samples or math.nan):.2f} (target about 1)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_DATA_HOME"] = folder
        os.chdir(folder)
        main()
