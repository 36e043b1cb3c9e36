"""`writers.py KIND SEED` changes the files around it in many ways, and prints what it then sees."""

import ctypes
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

NAMES = ("a", "b", "d", "d/a", "d/e", "d/e/a", "link", "folder_link/a", "../outside/a", "new/x")


def step():
    pass


def make_files(root):
    """Before a trial. Gives its working folder."""
    for name in ("work/d/e/a", "work/d/a", "work/a", "outside/a", "home/a", "work/data.db"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("" if name.endswith("db") else f"old {name}")
    (root / "work/link").symlink_to("d/a")
    (root / "work/folder_link").symlink_to(root / "outside")
    return root / "work"


def snapshot(root):
    def about(path):
        found = path.lstat()
        held = path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()
        return found.st_mode, found.st_mtime_ns, held

    folders = [root / name for name in ("work", "outside", "home")]
    return {path: about(path) for top in folders for path in top.rglob("*")}


def view():
    seen = []
    for top in (".", "../outside"):
        for parent, folders, files in os.walk(top):
            seen += [(parent, sorted(folders))]
            for path in (Path(parent, name) for name in files if name != "data.db"):
                seen.append((str(path), path.is_symlink(), path.exists() and path.read_text()))
    return sorted(seen, key=str)


def append(path):
    with path.open("a") as file:
        file.write("+")


def through_temporary(path):
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
        file.write("whole")
    try:
        Path(file.name).replace(path)
    finally:
        Path(file.name).unlink(missing_ok=True)


def from_within(path):
    before = Path.cwd()
    os.chdir(path)
    try:
        Path("here").write_text(Path.cwd().name)
        return sorted(each.name for each in os.scandir(".."))
    finally:
        os.chdir(before)


IN_PYTHON = (
    lambda a, b: a.write_text(f"new {b}"),
    lambda a, b: append(a),
    lambda a, b: a.open("x").close(),
    lambda a, b: a.read_text(),
    lambda a, b: os.truncate(a, 2),
    lambda a, b: a.unlink(),
    lambda a, b: a.mkdir(parents=True),
    lambda a, b: a.rmdir(),
    lambda a, b: shutil.rmtree(a),
    lambda a, b: a.resolve() not in b.resolve().parents and a.replace(b),
    lambda a, b: shutil.copy2(a, b),
    lambda a, b: a.symlink_to(b.absolute()),
    lambda a, b: a.is_file() and (a.chmod(0o640), a.stat().st_mode, a.touch()),
    lambda a, b: through_temporary(a),
    lambda a, b: from_within(a),
    lambda a, b: (a.exists(), a.is_dir(), os.access(a, os.R_OK)),
)


def shell(line):
    return lambda a, b: subprocess.call(["sh", "-c", line, "sh", a, b], stderr=subprocess.DEVNULL)


def in_c(path):
    descriptor = ctypes.CDLL(None).open(bytes(path), os.O_WRONLY | os.O_TRUNC)
    return descriptor >= 0 and (os.write(descriptor, b"native"), os.close(descriptor))


NATIVE = (
    lambda a, b: in_c(a),
    lambda a, b: ctypes.CDLL(None).truncate(bytes(a), 1),
    *map(shell, ('echo shell > "$1"', 'rm -r "$1"', 'test -f "$1" && mv "$1" "$2"')),
    *map(shell, ('chmod 700 "$1"', 'touch "$1"', "echo shell >> ~/a")),
)


def main(kind, seed, count=400):
    choose = random.Random(seed).choice
    with sqlite3.connect("data.db") as database:
        database.execute("create table runs (loss)")
    print(sqlite3.connect("data.db").execute("select name from sqlite_master").fetchall())
    for at in range(int(count)):
        act, a, b = choose(IN_PYTHON + NATIVE * (kind == "all")), choose(NAMES), choose(NAMES)
        try:
            result = act(Path(a), Path(b))
        except (OSError, RuntimeError):
            result = "failed"
        print(at, act.__code__.co_firstlineno, a, b, result, view() if at % 5 == 0 else "")
        step()


if __name__ == "__main__":
    main(*sys.argv[1:])
