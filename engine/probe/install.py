"""Installs the hooks that a process's settings ask for, and passes them on to its children.

Variables bring the hooks to a process. A program does not find them in `os.environ`, which it might
print or save.
"""

import ast
import errno
import os
import sys
from collections.abc import Mapping
from typing import Any

from .unseen import after_import, calling, change_argument

SETTINGS = "COSTTUI_HOOKS"  # a Python literal: what to install
STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")
# On PYTHONPATH, the folder is spelled so where it was put before other entries. Spelled plainly, it
# stands in for a variable that was empty.
_IN_FRONT = f"{STARTUP}/."
_BASH_ENV = f"{STARTUP}/bash_env"
_OWN_BASH_ENV = "COSTTUI_BASH_ENV"
_FOR_PTH = "COSTTUI_STARTUP"  # costtui.pth puts it on the path, whatever PYTHONPATH has become


def install(before: set[str]) -> None:
    """`before` are the modules that Python itself had loaded. Each part is imported only if it is
    wanted, since this delays every Python that starts."""
    settings = ast.literal_eval(os.environ[SETTINGS])
    _hide_and_pass_on(always="trial" in settings)
    if "hangup_log" in settings:
        for stream in (sys.stdout, sys.stderr):
            _outlive_terminal(stream, settings["hangup_log"])
    if "trial" in settings:
        from . import trial

        trial.install(**settings["trial"])
    if "side" in settings:
        from .trial import own_code

        own_code.install(**settings["side"])
    if "patched" in settings:
        from . import patched

        patched.install(settings["patched"])
    if "watch" in settings:
        from . import watch

        watch.install(**settings["watch"])
    _forget_namesakes(set(sys.modules) - before)


def _outlive_terminal(stream: Any, log: str) -> None:
    """Once a terminal has hung up, writing to it fails. The output then goes on in `log`."""
    if not (stream and stream.isatty()):
        return
    file = getattr(stream.buffer, "raw", stream.buffer)
    write = file.write

    def write_somewhere(data: bytes) -> Any:
        try:
            return write(data)
        except OSError as error:
            if error.errno != errno.EIO:
                raise
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW
        try:
            descriptor = os.open(log, flags, 0o600)
            try:
                return os.write(descriptor, data)
            finally:
                os.close(descriptor)
        except OSError:  # a full disk loses the output, and not the job
            return len(data)

    file.write = calling(write, write_somewhere)


def _forget_namesakes(imported: set[str]) -> None:
    """A `random.py` beside the script must still be the one that the script imports."""
    script = sys.argv[0] if sys.argv else ""
    folder = "." if script.startswith("-") else os.path.dirname(os.path.realpath(script))
    for name in imported:
        if os.path.isfile(f"{folder}/{name}.py") or os.path.isfile(f"{folder}/{name}/__init__.py"):
            del sys.modules[name]


def with_hooks(environment: Mapping[str, str], settings: str) -> dict[str, str]:
    hooked = {**environment, SETTINGS: settings, _FOR_PTH: STARTUP, "BASH_ENV": _BASH_ENV}
    if environment.get("BASH_ENV", _BASH_ENV) != _BASH_ENV:
        hooked[_OWN_BASH_ENV] = environment["BASH_ENV"]
    return hooked | {"PYTHONPATH": _path_with_hooks(environment.get("PYTHONPATH", ""))}


def _path_with_hooks(path: str) -> str:
    return path if STARTUP in path else f"{_IN_FRONT}{os.pathsep}{path}" if path else STARTUP


def _hide_and_pass_on(always: bool) -> None:
    """Unless `always`, a child that is given a bare environment, with no PATH, gets just that."""
    settings, entries = os.environ[SETTINGS], os.environ.get("PYTHONPATH", "").split(os.pathsep)
    own = [entry for entry in entries if entry not in (STARTUP, _IN_FRONT)]
    if own and STARTUP in entries:
        sys.path.append(os.getcwd())  # what the empty entry of `$PYTHONPATH:src` would have added
    shown = {"PYTHONPATH": os.pathsep.join(own), SETTINGS: "", _FOR_PTH: "", _OWN_BASH_ENV: ""}
    if os.environ.get("BASH_ENV") == _BASH_ENV:
        shown["BASH_ENV"] = os.environ.get(_OWN_BASH_ENV, "")
    # This changes Python's copy alone. The C library's, which a child inherits, keeps the hooks.
    copy = os.environ._data  # type: ignore[attr-defined]
    for name, value in shown.items():
        if value:
            copy[os.fsencode(name)] = os.fsencode(value)
        else:
            copy.pop(os.fsencode(name), None)

    def for_child(given: Mapping[str, str] | None) -> Mapping[str, str] | None:
        try:
            decoded = {os.fsdecode(k): os.fsdecode(v) for k, v in given.items()}  # type: ignore[union-attr]
        except (AttributeError, TypeError):  # it is None, or the callee will say what is wrong
            return given
        wanted = (always or "PATH" in decoded) and SETTINGS not in decoded
        return with_hooks(decoded, settings) if wanted else given

    def keep_on_path(value: bytes, args: tuple[bytes, ...], _: object) -> bytes:
        is_path = args[0] == b"PYTHONPATH"
        return os.fsencode(_path_with_hooks(os.fsdecode(value))) if is_path else value

    for function in ("execve", "posix_spawn", "posix_spawnp"):
        change_argument(os, function, 2, "env", lambda env, *_: for_child(env))
    change_argument(os, "putenv", 1, "value", keep_on_path)
    after_import(
        "subprocess",
        lambda module: change_argument(
            module.Popen, "_execute_child", 7, "env", lambda env, *_: for_child(env)
        ),
    )
