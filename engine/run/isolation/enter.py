"""A helper process that enters a trial's isolation, and then becomes the trial's command."""

import os
import signal
import socket
import sys
from typing import Any

from ...probe.worker.guardian import guard_trial, mark_family
from ..helpers import callers_environment
from .linux import checked, libc


def main(
    argv: list[str], namespaces: list[int], refusal: dict[str, Any] | None, lifeline: int | None
) -> None:
    """`lifeline` is a socket that closes when costtui is gone. A worker has one of its own."""
    folder, environment = os.getcwd(), callers_environment(__name__)  # noqa: PTH109
    mark_family()
    if lifeline is not None:
        guard_trial(socket.socket(fileno=lifeline))
    for descriptor in namespaces:
        checked(libc.setns(descriptor, 0))
        os.close(descriptor)
    os.chdir(folder)
    if refusal:
        from .refusal import refuse_writes

        refuse_writes(**refusal)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # which Python ignores
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(argv[0], argv, environment)
    except OSError as error:
        print(f"cannot run {argv[0]}: {error.strerror}", file=sys.stderr)
        sys.exit(127)
