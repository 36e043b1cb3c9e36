import sys
import time


def until_inspected(hook=sys.gettrace, more=8):
    """Yields until a window has set this hook and removed it, and then some more."""
    end = time.monotonic() + 120
    for opened in (False, True):
        while bool(hook()) == opened and time.monotonic() < end:
            yield
    yield from range(more)
