"""Starts the processes of a test as forks, since importing torch is most of what they cost.

It builds on `tests.forking`. Tests of how a worker starts or ends must not use it.

    preloaded.py serve COMMAND     imports torch, and becomes that fork server
    preloaded.py python ARGUMENTS  in a fork, does what Python would do with them
"""

import contextlib
import ctypes
import os
import runpy
import shlex
import sys
from pathlib import Path
from unittest import mock


def python(with_torch=True):
    """Words that stand for `python` before `-c CODE`, and honour the stand-ins' variables."""
    from tests import forking

    wrapper = (sys.executable, "-P", __file__, "serve") if with_torch else ()
    return [*forking.python(forking.SERVER_ENV, wrapper), __file__, "python"]


def worker_python(folder):
    """A program for `--python`, whose workers have imported torch. Ranks start as usual."""
    path = Path(folder, "python")
    path.write_text(
        "#!/bin/sh\n"
        f'[ "$1" = -u ] && FORKED_FOR=$$ exec {shlex.join(python())} "$@"\n'
        f'exec {shlex.quote(sys.executable)} "$@"\n'
    )
    path.chmod(0o755)
    return str(path)


def _serve(_, server, *arguments):
    os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"  # each fork has a stand-in of its own
    import torch.fx.experimental.symbolic_shapes  # noqa: F401 (`meta` tensors need it too)

    sys.argv[:] = [server, *arguments]
    runpy.run_path(server, run_name="__main__")


def _as_python(option, code, *arguments):
    import pynvml

    sys.path[:1] = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    if "FAKE_NVML" in os.environ:
        folder = os.environ["LD_LIBRARY_PATH"].split(os.pathsep)[0]
        pynvml.CDLL = lambda name: ctypes.CDLL(f"{folder}/{name}")
    if "torch" in sys.modules:
        with contextlib.suppress(ModuleNotFoundError):
            __import__("stand_in").install()
    if option == "-u":
        _as_worker(address=arguments[-1])
    sys.argv[:] = [option, *arguments]
    exec(code, {"__name__": "__main__"})


def _as_worker(address):
    """It joins the family of the process that costtui started, and so ends with that one."""
    from costtui.engine.probe.worker import guardian, worker

    with mock.patch("os.getsid", return_value=int(os.environ["FORKED_FOR"])):
        guardian.mark_family()
    with mock.patch.object(worker, "guard"):
        worker.serve(address)


if __name__ == "__main__":
    {"serve": _serve, "python": _as_python}[sys.argv[1]](*sys.argv[2:])
