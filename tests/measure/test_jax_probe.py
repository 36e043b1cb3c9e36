"""Finding JAX work that a call leaves running, with scripted fences."""

import itertools
from types import SimpleNamespace

import pytest

from costtui.engine.probe.worker import placement


@pytest.mark.parametrize(
    ("waits", "found"),
    [([0, 0, 1e-3, 0, 1e-3], True), ([0, 1e-3], False), ([], False)],
)
def test_it_takes_two_fences_that_wait_and_a_missed_probe_does_not_hide_them(
    waits, found, monkeypatch
):
    now, script = [0.0], itertools.chain(waits, itertools.repeat(0))
    monkeypatch.setattr(placement, "time", SimpleNamespace(perf_counter=lambda: now[0]))
    array = SimpleNamespace(block_until_ready=lambda: now.__setitem__(0, now[0] + next(script)))
    assert placement._leaves_work(lambda: None, [lambda: array]) == found
