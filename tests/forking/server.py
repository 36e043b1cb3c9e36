"""`server.py DESCRIPTOR` imports costtui, and forks for each client of that listening socket."""

import fcntl
import gc
import importlib
import marshal
import os
import pkgutil
import runpy
import select
import signal
import socket
import sys
from pathlib import Path

PACKAGES = ("engine.analysis", "engine.readers", "engine.run", "tui.document", "tui.exports")
LARGEST_REQUEST, MOST_DESCRIPTORS = 1 << 18, 64


def import_costtui():
    for name in PACKAGES:
        package = importlib.import_module(f"costtui.{name}")
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
    from costtui.tui.cli.main import invoke

    invoke(["schema"])  # typer imports more once it parses a command's options
    sys.stdout.flush()
    gc.freeze()  # or each fork's collections would copy all of its pages


def next_client(listener):
    """Returns in a new process for each client, and never in the server."""
    supervisors = []
    while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
        client, _ = listener.accept()
        if not (pid := os.fork()):
            listener.close()
            return client
        client.close()
        supervisors = [pid, *(each for each in supervisors if not os.waitpid(each, os.WNOHANG)[0])]
    os._exit(0)


def supervise(pid, client):
    """Tells the client how its command ended. If the client is killed, so is the command."""
    if client in select.select([client, os.pidfd_open(pid)], [], [])[0]:
        os.kill(pid, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    try:
        client.send(b"%d" % status)
    finally:
        os._exit(0)


def take_over(request, descriptors):
    arguments, env, folder, umask, numbers = marshal.loads(request)
    above = max(numbers + descriptors) + 1
    copies = [fcntl.fcntl(each, fcntl.F_DUPFD, above) for each in descriptors]
    for each in descriptors:
        os.close(each)
    for copy, number in zip(copies, numbers, strict=True):
        os.dup2(copy, number)
        os.close(copy)
    os.environ.clear()
    os.environ.update(env)
    os.chdir(folder)
    os.umask(umask)
    return arguments


def run(first, *rest):
    if first == "-m":
        sys.argv[:], sys.path[0] = rest, str(Path.cwd())
        runpy.run_module(rest[0], run_name="__main__", alter_sys=True)
    else:
        sys.argv[1:], sys.path[0] = rest, str(Path(first).resolve().parent)
        runpy.run_path(first, run_name="__main__")


def main():
    import_costtui()
    with next_client(socket.socket(fileno=int(sys.argv[1]))) as client:
        request, descriptors, _, _ = socket.recv_fds(client, LARGEST_REQUEST, MOST_DESCRIPTORS)
        if pid := os.fork():
            for each in descriptors:
                os.close(each)
            supervise(pid, client)
    run(*take_over(request, descriptors))


main()
