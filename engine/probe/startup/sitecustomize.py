"""Python runs this as it starts, in each process of a hooked command, since it is on its path.

It loads the hooks, and then runs the `sitecustomize` that it hid. It has to parse in any Python.
"""

# mypy: allow-untyped-defs, allow-untyped-calls

import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))


def _load(name):
    __import__(name)
    return sys.modules[name]


def _install():
    if "COSTTUI_HOOKS" in os.environ and sys.version_info >= (3, 10):
        before = set(sys.modules)
        package = sys.modules["_costtui"] = type(sys)("_costtui")
        package.__path__ = [os.path.normpath(os.path.join(_HERE, "..", "..", ".."))]
        _load("_costtui.engine.probe.install").install(before)


def _run_the_hidden_one():
    ours = sys.modules.pop("sitecustomize")
    try:
        _load("sitecustomize")
    except ImportError as error:
        if getattr(error, "name", "sitecustomize") != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


if __name__ == "sitecustomize":
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
    try:
        _install()
    finally:
        _run_the_hidden_one()
