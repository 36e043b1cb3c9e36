"""One module for each remedy, which takes its name from the file.

It has `FRAMEWORKS`, and a generator `propose(script)`, which yields options or raises `Skip`.
"""

import importlib
import pkgutil
from typing import Any


def remedy_names() -> list[str]:
    return [each.name.replace("_", "-") for each in pkgutil.iter_modules(__path__)]


def remedy_module(name: str) -> Any:
    return importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
