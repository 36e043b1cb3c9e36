"""Which Python runs the worker, with what environment, and what it can import."""

import contextlib
import importlib.util
import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from ...errors import InputError
from ..helpers import output_of

_FRAMEWORKS = ("torch", "jax")
ANSWER_SECONDS = 30  # that an interpreter gets to say where modules are
_LIST_MISSING = """
import importlib.util, sys
print(*[name for name in sys.argv[1:] if not importlib.util.find_spec(name)])
"""


# importlib.util.find_spec would import the packages above the module, which may take many seconds.
# Each part is looked up by its last name, since a namespace package's full name needs its parent.
_FIND_MODULE = """
import importlib.machinery, importlib.util, sys
first, *rest = sys.argv[1].split(".")
sys.path.insert(0, "")
spec = importlib.util.find_spec(first)
for part in rest:
    folders = list(spec and spec.submodule_search_locations or ())
    spec = importlib.machinery.PathFinder.find_spec(part, folders)
print("\\n" + ((spec.origin or "a folder") if spec else ""))
"""


def choose_python(asked: str | None, flag: str = "--python") -> str:
    """`--python`, else the active environment if ours stands apart from it, else ours."""
    if asked is None:
        return _active_python() or sys.executable
    named = os.path.expanduser(asked)  # noqa: PTH111 (Path would drop a leading ./)
    found = shutil.which(f"{named}/bin/python" if Path(named).is_dir() else named)
    if found is None:
        raise InputError(f"{flag} {asked}: there is no such program")
    return str(Path(found).absolute())  # not resolved: a venv's python is a link out of it


def _active_python() -> str | None:
    active, ours = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX"), Path(sys.prefix)
    if not active or Path(active).resolve() == ours.resolve():
        return None
    python = shutil.which(f"{active}/bin/python")
    if any((ours / name).exists() for name in ("pipx_metadata.json", "uv-receipt.toml")):
        return python
    if not python or any(map(importlib.util.find_spec, _FRAMEWORKS)):
        return None
    # Only it knows: on a cluster, its torch is often the system's or a module's.
    with contextlib.suppress(InputError):
        if len(missing_modules(python, _FRAMEWORKS)) < len(_FRAMEWORKS):
            return python
    return None


def missing_modules(python: str, names: Sequence[str]) -> list[str]:
    """Found without importing them."""
    if python == sys.executable or not names:
        return [name for name in names if importlib.util.find_spec(name) is None]
    said = output_of([python, "-c", _LIST_MISSING, *names], ANSWER_SECONDS, "/")
    if said is None:
        raise InputError(f"{python} does not run as Python 3.10 or newer")
    return said.split()


def device_environment(device: str | None) -> dict[str, str]:
    """Hide the other devices, which every framework and external program then honours."""
    if device in (None, "auto"):
        return {}
    if device == "cpu":
        return {"COSTTUI_DEVICE": "cpu", "CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu"}
    match = re.fullmatch(r"(?:cuda|gpu)(?::(\d+))?", device or "")
    if not match:
        raise InputError(f"--device {device}: use cpu, cuda or cuda:N")
    if match[1] is None:
        return {"COSTTUI_DEVICE": "cuda"}
    chosen, visible = match[1], os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None:  # as under Slurm: N counts within the allocation
        allowed = [entry.strip() for entry in visible.split(",") if entry.strip()]
        if int(chosen) >= len(allowed):
            raise InputError(f"--device {device}: CUDA_VISIBLE_DEVICES allows {len(allowed)} GPUs")
        chosen = allowed[int(chosen)]
    return {"COSTTUI_DEVICE": "cuda", "CUDA_VISIBLE_DEVICES": chosen}


def find_module(name: str, python: str, folder: Path) -> Path | None:
    """Its source file, looked for in `folder` first, as `python -m` does. Nothing is imported."""
    said = output_of([python, "-c", _FIND_MODULE, name], ANSWER_SECONDS, folder)
    found = said.splitlines()[-1] if said else None
    if found and not found.endswith(".py"):
        raise InputError(
            f"{name} has no Python source: name a module in it, or wrap the call in a file"
        )
    return (folder / found).absolute() if found else None
