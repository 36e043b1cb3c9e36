"""The text of the user's files, for a session that is opened where they are not."""

import linecache
import time
from pathlib import Path

WHOLE_FILE = 1500  # lines; of a longer file, only those around the ones that ran are kept
AROUND = 4
_STARTED = time.time()


def source_of(file: str, lines: set[int]) -> str | None:
    """Lines that are left out are empty. None if the file is gone or has been edited since."""
    try:
        if Path(file).stat().st_mtime > _STARTED:
            return None
    except OSError:
        pass  # a notebook's cell has no file, but may be in the cache
    text = [line.rstrip("\r\n") for line in linecache.getlines(file)]
    if len(text) > WHOLE_FILE:
        kept = {line + offset for line in lines for offset in range(-AROUND, AROUND + 1)}
        text = [line if number in kept else "" for number, line in enumerate(text, 1)]
    return "\n".join(text) if text else None
