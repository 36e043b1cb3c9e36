"""How long each key takes with 200 series, from the key to the last byte of the screen's answer.

Target: no key over 0.1 s. The keys go to a saved session in fresh processes, so that nothing is
cached from an earlier press, and then to a live run.
"""

import os
import select
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from _common import sized

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.screen.terminals import Pty

TARGET = 0.1  # seconds
PROCESSES = sized(3, toy=1)
SERIES = sized(200, toy=3)
QUIET = 0.35  # seconds without output that end an answer
STUDY = f"""
import time
import costtui as ct

study = ct.Study("many")

@study.case(n=[1, 4, 16, 64, 256, 1024], kind=[f"k{{at}}" for at in range({SERIES})])
def spin(n, kind):
    stage, tile = divmod(int(kind[1:]), 10)
    seconds = 2e-5 * (1 + tile) + 2e-8 * (1 + stage) * n

    def call():
        end = time.perf_counter() + seconds
        while time.perf_counter() < end:
            pass

    return call
"""
SEQUENCES = {
    "↑": "\x1b[A",
    "↓": "\x1b[B",
    "→": "\x1b[C",
    "←": "\x1b[D",
    "PgDn": "\x1b[6~",
    "Home": "\x1b[H",
    "Enter": "\r",
    "Tab": "\t",
    "Esc": "\x1b",
}
KEYS = "↓ ↓ ← PgDn Home o O m m m m l l a a ↓ a w 4 K ↓ Enter 2 ↓ PgDn f 5 ↓ ← f 7 Tab f → Enter n"
KEYS = sized(f"{KEYS} t t t ? q s Esc e Esc c Esc b Esc", toy="2 ↓")


def answer_time(terminal, key):
    terminal.send(SEQUENCES.get(key, key))
    start = last = time.perf_counter()
    while select.select([terminal.master], [], [], QUIET if last > start else 3)[0]:
        terminal.output += os.read(terminal.master, 1 << 16)
        last = time.perf_counter()
    return last - start


def saved(size):
    """The median over the processes, for each press."""
    rounds = []
    for _ in range(PROCESSES):
        with Pty("open", "many.json", size=size) as terminal:
            terminal.wait_for("q quit")
            terminal.read(sized(2, toy=0))
            rounds.append([answer_time(terminal, key) for key in KEYS.split()])
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def live(size):
    """A live screen is never quiet, so each answer is known by the text that it brings."""
    answers = {"2": f" of {SERIES}", "5": "wall time", "7": "Environment", "1": "against n"}
    shutil.copy("many.json", "live.json")
    options = ("--max-time", 600)
    with Pty("resume", "live.json", *options, size=size) as terminal:
        terminal.wait_for("x stop")
        terminal.read(sized(5, toy=0))
        times = []
        for key in (keys := [*answers] * sized(5, toy=1)):
            terminal.text  # noqa: B018 (brings the emulator up to date, outside the timing)
            terminal.send(key)
            start = arrived = time.perf_counter()
            while answers[key] not in terminal.text:
                select.select([terminal.master], [], [], 10)
                arrived = time.perf_counter()
                terminal.read(0.005)
            times.append(arrived - start)
            terminal.read(sized(0.7, toy=0))
        terminal.wait_for("x stop", 10)  # or the run has ended too soon
    return keys, times


def show(name, keys, times):
    worst = sorted(zip(times, keys, strict=True), reverse=True)[:4]
    slowest = ", ".join(f"{key} {seconds:.2f} s" for seconds, key in worst)
    print(
        f"{name:<14} median {statistics.median(times):.2f} s; slowest {slowest} (target {TARGET})"
    )


def main():
    Path("many.py").write_text(STUDY)
    run = (
        "run",
        "many.py",
        "--plain",
        "--precision",
        "0.01",
        "--max-time",
        sized("60", toy="0.5"),
        "-o",
        "many.json",
    )
    subprocess.run([sys.executable, "-m", "costtui", *run], check=True, capture_output=True)
    for size in sized([(80, 24), (160, 45)], toy=[(80, 24)]):
        show("saved {}×{}".format(*size), KEYS.split(), saved(size))
    show("live 160×45", *live((160, 45)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_DATA_HOME"] = folder
        os.chdir(folder)
        main()
