"""A line that keeps the tracer busy is either slowed by it, or polls and makes fewer turns."""

import msgspec
import pytest

from costtui.engine.probe.inspectors.recording import (
    BEGIN,
    END,
    MARK,
    MOVE,
    Event,
    Mark,
    Origin,
    Recording,
)
from costtui.engine.session.parts import WHOLE
from costtui.engine.traces.correction import SURELY
from costtui.engine.traces.dissection import TRACER_COST, Recorded

TURNS = 20_000
EACH = round(TURNS * TRACER_COST)  # nanoseconds of the loop, and of the line after it


def share_of_the_loop(folder, turns):
    recording = Recording(names=[(MARK, ())])
    recording.origins = [Origin((("t.py", line, "f"),), ()) for line in (1, 2)]
    for step, events in enumerate(turns):
        recording.marks += [Mark(0, 0, BEGIN), Mark(1, events, MOVE), Mark(1, 1, END)]
        recording.events += [Event(0, 0, t * EACH, t * EACH) for t in range(3 * step, 3 * step + 3)]
    (file := folder / "recording").write_bytes(msgspec.json.encode(recording))
    found = Recorded(file, lambda _: "wait()\nrest()").dissection(usual=2 * EACH / 1e9)
    return found.pieces[0].shares[0] / WHOLE


def test_a_loop_whose_turns_differ_and_which_took_no_longer_keeps_its_time(tmp_path):
    assert share_of_the_loop(tmp_path, range(TURNS, TURNS + 4)) == pytest.approx(0.5, abs=0.01)


def test_a_loop_that_counts_its_turns_loses_the_tracers_cost(tmp_path):
    left = 1 - SURELY
    assert share_of_the_loop(tmp_path, [TURNS] * 4) == pytest.approx(left / (1 + left), abs=0.01)
