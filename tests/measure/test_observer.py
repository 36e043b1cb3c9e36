"""The causes that are given for slow samples, on the real kernel's counters."""

from pathlib import Path

import pytest

from costtui.engine.probe.worker.interference import Scheduler
from costtui.engine.probe.worker.observer import NOTABLE, Observer


@pytest.mark.skipif(not Path("/proc/thread-self/io").exists(), reason="needs I/O accounting")
@pytest.mark.parametrize(("every", "blamed"), [(1, 1), (2, 4), (5, 4)])
def test_io_that_every_call_does_is_not_why_some_are_slow(tmp_path, every, blamed):
    observer, causes = Observer(Scheduler(), serial=True), []
    with (tmp_path / "log").open("wb", buffering=0) as log:
        observer.begin()
        for call in range(40):
            if call % every == 0:
                log.write(b"x")
            observer.lap(0, 0)
            if call % 10 == 0:
                causes.append(observer.cause(10 * NOTABLE))
    assert causes.count("io") == blamed
