"""The dashboard of a run in turns."""

from dataclasses import replace

import pytest

from tests.ab.planted import ab_report
from tests.reports.planted import line
from tests.screen.driving import showing


def slower(**keywords):
    return ab_report(line(2e-4, 2e-8), line(2.4e-4, 2e-8), **keywords)


@pytest.mark.parametrize("size", [(80, 24), (160, 45)])
async def test_it_opens_on_both_curves_their_ratio_and_the_verdict(size):
    async with showing(slower(), size) as user:
        assert "B is worse.  step: fixed +" in user.sees and "A (main)" in user.sees
        assert "B ÷ A" in user.row_with("○ A") and "+20%" in user.sees
        assert "slower" in user.row_with("  fixed  ")
        assert "From A to B" in await user.select(view="Compare")


async def test_a_live_run_gives_no_final_verdict_and_every_view_shows():
    async with showing(replace(slower(cases=["a", "b"], pairs=1), status="running")) as user:
        assert "So far:  a: fixed" in user.sees and "B is worse" not in user.sees
        assert "So far:  b: fixed" in await user.press("down")
        assert {"Overview", "Scaling", "Compare"} <= {name async for name in user.every_view()}
