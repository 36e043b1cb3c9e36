"""What a script's signal handler raises comes out of a hook, even if it looks like our error."""

import functools
import signal
from pathlib import Path

import pytest

from costtui.engine.probe.inspectors import host
from costtui.engine.probe.watch.inspection import Opening


def ring(*_):
    raise TimeoutError("the script's own")


class Alarm:
    def __call__(self, *_):
        raise TimeoutError("the script's own")


def interrupted(*_):
    signal.raise_signal(signal.SIGUSR1)


def failing(*_):
    raise TimeoutError("a slow disk")


def finish():
    Opening(None, None, None, Path("result"), print).finish(Path.read_bytes)


@pytest.mark.parametrize("handler", [ring, functools.partial(ring, 1), Alarm(), Alarm().__call__])
@pytest.mark.parametrize("read", [host.held, host.peak, host.room, host.core_wait, finish])
def test_a_reading_lets_out_the_handlers_error_and_not_its_own(handler, read, monkeypatch):
    def read_while(happens):
        with monkeypatch.context() as patch:
            patch.setattr(Path, "read_bytes", happens)
            patch.setattr(Path, "read_text", happens)
            return read()

    usual = signal.signal(signal.SIGUSR1, handler)
    try:
        assert not read_while(failing)
        with pytest.raises(TimeoutError, match="the script's own"):
            read_while(interrupted)
    finally:
        signal.signal(signal.SIGUSR1, usual)
