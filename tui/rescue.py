"""Somewhere else to keep a session whose own disk is full."""

import os
import time
from pathlib import Path

from ..engine.errors import InputError
from ..engine.run.feed import Feed


def rescue(feed: Feed) -> Path | None:
    """Tries folders that are often on other disks, the most lasting first."""
    name = f"costtui-rescued-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.json"
    for folder in (".", "~", os.environ.get("TMPDIR", "/tmp"), "/dev/shm"):
        try:
            return feed.save_as(Path(folder).expanduser().absolute() / name)
        except (InputError, OSError, RuntimeError):  # the last: there is no home folder
            continue
    return None
