"""Small processes: our helpers, which need only the standard library, and one-off questions."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

# The command line holds no path and no secret. So `pkill -f costtui` spares the helpers that a job
# depends on, and `ps` shows nothing private. The package's own `__init__` is not run.
_START = """\
import json, os, sys
folder, module, settings = json.loads(os.environ[sys.argv[1]])
sys.modules["_c"] = package = type(sys)("_c")
package.__path__ = [folder]
__import__("_c" + module, fromlist=["main"]).main(**settings)
"""
PYTHON = (os.path.realpath(sys.executable), "-I", "-S", "-c")


def helper(module: str, **settings: Any) -> tuple[list[str], dict[str, str]]:
    """The command that calls that module's `main` with these settings, and a variable for it."""
    folder = str(Path(__file__).parents[2])
    request = json.dumps([folder, module[module.index(".") :], settings])
    return [*PYTHON, _START, _variable(module)], {_variable(module): request}


def _variable(module: str) -> str:
    """Each has its own, since one helper may start another."""
    return f"COSTTUI_{module.rpartition('.')[2].upper()}"


def callers_environment(module: str) -> dict[bytes, bytes]:
    """As this process got it, before Python added a locale, and less that helper's variable."""
    entries, own = Path("/proc/self/environ").read_bytes().split(b"\0"), _variable(module).encode()
    pairs = (entry.partition(b"=") for entry in entries)
    return {name: value for name, _, value in pairs if name and name != own}


def output_of(
    argv: Sequence[str],
    seconds: float,
    folder: Path | str | None = None,
    variables: dict[str, str] | None = None,
) -> str | None:
    """What the command prints, or None if it fails or takes longer."""
    try:
        return subprocess.run(
            argv,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="surrogateescape",
            timeout=seconds,
            cwd=folder,
            env=os.environ | (variables or {}),
            check=True,
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return None
