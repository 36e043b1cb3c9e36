"""Words for how a process ended."""

import contextlib
import signal


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    with contextlib.suppress(ValueError):
        return f"was killed by {signal.Signals(-status).name}"
    return f"was killed by signal {-status}"


def last_words(output: str) -> tuple[str, str]:
    """The last line of some output, to end a message with, and the last twenty as its detail."""
    lines = [line[:300] for line in output.splitlines() if line.strip()][-20:]
    return (f": {lines[-1].strip()}" if lines else ""), "\n".join(lines)
