"""What a script's signal handler raises comes out of a hook, even if it looks like our error."""

import ast
import functools
import signal
from pathlib import Path

import pytest

from costtui.engine.probe import handlers
from costtui.engine.probe.inspectors import host
from costtui.engine.probe.watch.inspection import Opening

WIDE = {"BaseException", "Exception", "OSError"}  # TimeoutError is an OSError
IN_OWN_THREADS = {"_look", "_run_thread"}  # where Python runs no handler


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


def swallows(clause):
    caught = ast.walk(clause.type) if clause.type else [ast.Name("BaseException")]
    calls = (node.func for node in ast.walk(clause) if isinstance(node, ast.Call))
    called = {ast.unparse(each).rpartition(".")[2] for each in calls}
    return (
        any(getattr(node, "id", None) in WIDE for node in caught)
        and called.isdisjoint({"raise_if_theirs", "fail"})  # `Log.fail` calls it
        and not any(isinstance(node, ast.Raise) and not node.exc for node in ast.walk(clause))
    )


def test_every_wide_except_in_a_script_lets_its_handlers_errors_out():
    probe = Path(handlers.__file__).parent
    found = {
        function.name
        for folder in ("inspectors", "trial", "watch")
        for file in (probe / folder).rglob("*.py")
        for function in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(function, ast.FunctionDef)
        for node in ast.walk(function)
        if isinstance(node, ast.ExceptHandler) and swallows(node)
    }
    assert found == IN_OWN_THREADS
