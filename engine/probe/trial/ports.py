"""Gives the ranks of a trial a port of their own to meet on, since another trial runs beside it."""

import os
import socket
from typing import Any

from ..unseen import after_import, calling

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def own_ports(shared: str) -> None:
    """`shared` is a folder that all the trial's processes see."""

    def hook(distributed: Any) -> None:
        if store := getattr(distributed, "TCPStore", None):
            store.__init__ = calling(store.__init__, _on_own_port(store.__init__, shared))

    after_import("torch.distributed", hook)


def _on_own_port(original: Any, shared: str) -> Any:
    def __init__(store: Any, *args: Any, **kwargs: Any) -> None:
        given = dict(zip(("host_name", "port"), args, strict=False)) | kwargs
        local = given.get("host_name") in _LOOPBACK
        if local and given.get("port") and given.get("master_listen_fd") is None:
            port = _standing_for(given["port"], _free_port(), shared)
            args = (args[0], port, *args[2:]) if len(args) > 1 else args
            kwargs |= {"port": port} if "port" in kwargs else {}
        original(store, *args, **kwargs)
        _standing_for(store.port, store.port, shared)  # a launcher passes this one on to its ranks

    return __init__


def _standing_for(port: int, offered: int, shared: str) -> int:
    """The first offer stands. A link is made whole or not at all."""
    try:
        os.symlink(str(offered), f"{shared}/port.{port}")
    except FileExistsError:
        return int(os.readlink(f"{shared}/port.{port}"))
    _standing_for(offered, offered, shared)
    return offered


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
