"""Whether a stream can show more than ASCII."""

import os
import sys
from typing import TextIO


def needs_ascii(stream: TextIO | None) -> bool:
    """Python writes UTF-8 under the C locale too, though whoever set it expects ASCII."""
    utf8 = stream and (stream.encoding or "").lower().replace("-", "").startswith("utf8")
    # Python may have replaced LC_CTYPE, but it leaves the other two as they were.
    explicit = os.environ.get("LC_ALL") or os.environ.get("LANG")
    coerced = explicit in ("C", "POSIX") and (sys.flags.utf8_mode or os.environ.get("LC_ALL"))
    return not utf8 or bool(coerced and not os.environ.get("PYTHONIOENCODING"))
