"""The script that starts a worker: `python boot.py PACKAGE_FOLDER [loop] SOCKET_OR_REQUEST`.

It loads the costtui package from its folder alone. Putting the folder's parent on `sys.path` would
let our dependencies shadow those of the user's environment.
"""

import sys


def main() -> None:
    package, *named, given = sys.argv[1:]
    if not getattr(sys.flags, "safe_path", False):
        del sys.path[0]  # this folder: its modules would shadow the user's
    if sys.version_info < (3, 10):  # noqa: UP036 (the interpreter is the user's)
        sys.exit(f"costtui needs Python 3.10 or newer, but this is {sys.version.split()[0]}")

    import importlib.util

    spec = importlib.util.spec_from_file_location(
        "costtui", f"{package}/__init__.py", submodule_search_locations=[package]
    )
    assert spec and spec.loader
    sys.modules["costtui"] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    importlib.import_module(f"costtui.engine.probe.worker.{[*named, 'worker'][0]}").serve(given)


if __name__ == "__main__":
    main()
