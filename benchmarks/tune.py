"""`costtui tune` on slow scripts, against the best fix by hand and against train-doctor.

Every gain is by the scripts' own clocks, in runs that alternate. With --tuned, it counts the gains
that are claimed on scripts that have none left at their precision, so it gives --exact.
train-doctor is used if it can be imported.
"""

import argparse
import importlib.util
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from _common import TOY, sized
from _slow_scripts import CORPUS, TUNED

COMMAND = [sys.executable, "train.py", "100000"]


def timed(argv, folder, env=None):
    began = time.perf_counter()
    done = subprocess.run(
        argv, cwd=folder, env=os.environ | (env or {}), capture_output=True, text=True
    )
    return done, time.perf_counter() - began


def folder_with(parent, name, text):
    (folder := Path(parent, name)).mkdir()
    (folder / "train.py").write_text(text)
    return folder


def tune(folder, env=None, *more):
    options = ["--format", "json", "-o", "tune.json", *more, *["--only", "debugging"] * TOY]
    done, seconds = timed(
        [sys.executable, "-m", "costtui", "tune", *options, "--", *COMMAND], folder, env
    )
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout)["tune"]["best"], seconds


def clocks(versions, rounds):
    """The median time of a step in each, which is a folder and its variables."""
    found = {name: [] for name in versions}
    for _ in range(rounds):
        for name, (folder, env) in versions.items():
            done, _ = timed([sys.executable, "train.py", str(sized(1.5, toy=0.05))], folder, env)
            found[name].append(float(done.stdout.split()[-1]))
    return {name: statistics.median(each) for name, each in found.items()}


def one(slow, parent, rounds, with_peer, keep):
    versions = {"slow": (folder_with(parent, "slow", slow.text), None)}
    versions["hand"] = folder_with(parent, "hand", slow.fixed), slow.env
    best, seconds = tune(ours := folder_with(parent, "ours", slow.text))
    if keep:
        shutil.copy(ours / "tune.json", keep)
    if best and best["patch"]:
        subprocess.run(["git", "apply", best["patch_file"]], cwd=ours, check=True)
    if best:
        versions["ours"] = ours, best["environment"]
    row = {"seconds": seconds, "claimed": best["confirmed"]["value"] if best else 1.0}
    if with_peer and "optimizer" in slow.text:  # it finds no step in the others
        peer = folder_with(parent, "peer", slow.text)
        fix = [sys.executable, "-m", "train_doctor", "fix", "--keep", "--", *COMMAND]
        row["peer_seconds"] = timed(fix, peer)[1]
        if (peer / "train.py").read_text() != slow.text:
            versions["peer"] = peer, None
    steps = clocks(versions, rounds)
    row |= {
        name: steps["slow"] / steps.get(name, steps["slow"]) for name in ("hand", "ours", "peer")
    }
    return row | {"remedies": best["remedies"] if best else []}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=sized([*CORPUS], toy=["jax_debug_nans"]))
    parser.add_argument(
        "--rounds", type=int, default=sized(3, toy=1), help="of the scripts' own clocks"
    )
    parser.add_argument("--tuned", type=int, metavar="RUNS")
    parser.add_argument("--sessions", type=Path, help="a folder in which to keep them")
    asked, rows = parser.parse_args(), []
    if asked.tuned:
        claims = 0
        for run in range(asked.tuned):
            name, slow = [*TUNED.items()][run % len(TUNED)]
            with tempfile.TemporaryDirectory() as parent:
                best, _ = tune(folder_with(parent, "ours", slow.fixed), slow.env, "--exact")
            claims += bool(best)
            print(f"{name}: {best and (best['remedies'], best['confirmed'])}", flush=True)
        print(f"A gain was claimed in {claims} of {asked.tuned} runs.")
        return
    with_peer = bool(importlib.util.find_spec("train_doctor")) and not TOY
    print(f"{'script':29} by hand    ours claimed seconds    peer seconds")
    for name in asked.names:
        with tempfile.TemporaryDirectory() as parent:
            keep = asked.sessions and asked.sessions / f"{name}.json"
            rows.append(row := one(CORPUS[name], parent, asked.rounds, with_peer, keep))
        peer = (
            f"{row['peer']:7.2f} {row['peer_seconds']:7.0f}" if "peer_seconds" in row else " " * 15
        )
        gains = " ".join(f"{row[key]:7.2f}" for key in ("hand", "ours", "claimed"))
        print(
            f"{name:29} {gains} {row['seconds']:7.0f} {peer} {' '.join(row['remedies'])}",
            flush=True,
        )
    for key in ("hand", "ours", *["peer"] * with_peer):
        print(f"geometric mean, {key}: {statistics.geometric_mean(row[key] for row in rows):.2f}")


if __name__ == "__main__":
    main()
