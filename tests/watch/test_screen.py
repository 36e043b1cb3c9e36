"""A watched script's steps, and what the dashboard asks before it lets a script go."""

import sys

import psutil
import pytest

from costtui.engine.probe.watch import marks
from costtui.engine.run.run import Run
from costtui.engine.session.spec import Options, Program, Spec, Watch
from tests.run.harness import until
from tests.screen.driving import showing, using
from tests.watch.marking import Marking, report_of


@pytest.mark.parametrize(
    ("size", "ascii"), [((80, 24), False), ((160, 45), True), ((30, 10), False)]
)
async def test_it_opens_on_the_steps_with_the_phases_stacked(size, ascii):
    script = Marking().steps(30, data=10)
    script.note(marks.NAME, 9, "[/bold]\x1b[31mAdam")
    script.marks.insert(0, script.marks.pop())
    script.span(marks.CHECKPOINT, 50)
    async with showing(report_of(script.steps(30, data=10)), size, ascii=ascii) as user:
        if size[0] >= 80:
            assert "one update by [/bold]Adam" in user.sees and "39.0 ms" in user.sees
            assert "backward 12.0 ms 31%" in user.sees and "S saved" in user.sees
        if size[0] >= 80 and not ascii:
            column = [row[20] for row in user.rows if row[8:9] in ("│", "┤")]
            assert "".join(dict.fromkeys(column[::-1])).startswith("▒█▓")
        async for _ in user.every_view():
            assert user.sees.isascii() or not ascii


async def test_arrows_choose_a_run_of_a_sweep():
    runs = [Marking().steps(10, forward=size) for size in (10, 20, 40)]
    async with showing(report_of(*runs, settings={"batch": "1,2,4"})) as user:
        assert "forward 40.0 ms" in user.sees
        assert "forward 20.0 ms" in await user.press("left")


@pytest.mark.parametrize(("keys", "ends"), [("ql", False), ("qs", True), ("xs", True)])
async def test_q_asks_whether_to_stop_the_script(tmp_path, monkeypatch, keys, ends):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    job = "import os, signal, time; signal.signal(2, signal.SIG_DFL)\n"
    job += "print('pid', os.getpid()); time.sleep(100)"
    program = Program(argv=(sys.executable, "-c", job))
    run = Run(Spec(target="job", created=0, options=Options(), program=program, watch=Watch()))
    run.start()
    script = psutil.Process(int(until(lambda: run.report().log)[0].split()[1]))
    try:
        async with using(run) as user:
            assert "Stop the script, or leave it running?" in await user.press("q")
            assert "leave it running" not in await user.press("enter", "escape")
            assert "cannot be paused" in await user.press("p")
            assert run.live
            await user.press(keys[0])
            await user.pilot.press(keys[1])
            assert run.wait(40)
        assert script.is_running() != ends
        assert run.report().watched[0].outcome == ("ended by costtui" if ends else "left running")
    finally:
        if script.is_running():
            script.kill()
