"""Starts one of costtui's small helper processes, which need only the standard library."""

import json
import os
import sys
from pathlib import Path
from typing import Any

_VARIABLE = "COSTTUI_HELPER"
# The command line holds no path and no secret. So `pkill -f costtui` spares the helpers that
# a job depends on, and `ps` shows nothing private. The package's own `__init__` is not run.
_START = f"""\
import json, os, sys
folder, module, settings = json.loads(os.environ["{_VARIABLE}"])
sys.modules["_c"] = package = type(sys)("_c")
package.__path__ = [folder]
__import__("_c" + module, fromlist=["main"]).main(**settings)
"""
PYTHON = (os.path.realpath(sys.executable), "-I", "-S", "-c")


def helper(module: str, **settings: Any) -> tuple[list[str], dict[str, str]]:
    """The command that calls that module's `main` with these settings, and a variable for it."""
    folder = str(Path(__file__).parents[2])
    request = json.dumps([folder, module[module.index(".") :], settings])
    return [*PYTHON, _START], {_VARIABLE: request}


def callers_environment() -> dict[bytes, bytes]:
    """As this process was given it, before Python added a locale, and without our variable."""
    entries = Path("/proc/self/environ").read_bytes().split(b"\0")
    pairs = (entry.partition(b"=") for entry in entries)
    return {name: value for name, _, value in pairs if name and name != _VARIABLE.encode()}
