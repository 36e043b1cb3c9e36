"""The Breakdown's tree."""

from costtui.engine.analysis.part_costs import Cost
from tests.reports.dissected import divided
from tests.screen.driving import drawn, showing


async def test_the_arrows_walk_the_tree_and_g_regroups_it():
    async with showing(divided()) as user:
        assert "aten::mm" in user.row_with("Linear modules")
        await user.press("3", "down", "left")
        assert "▸ blocks.* (Block) ×3" in user.highlighted[0] and "mlp (Linear)" not in user.sees
        await user.press("right", "right", "down")
        assert "▾ mlp (Linear) ×3" in user.highlighted[0]
        assert "27.6 ms" in user.row_with("y = self.mlp(y)")
        await user.press("left", "left")
        assert "blocks.*" in user.highlighted[0]
        await user.click("mlp (Linear)", times=2)
        assert "▾ mlp (Linear) ×3" in user.highlighted[0]
        assert "on 512×512, in blocks.*" in await user.press("g", "right", "right")
        await user.press("g", "right", "right")  # on the line that the finding blames
        assert "aten::softmax" in user.highlighted[0]
        assert "forward" in await user.press("g")
        assert "▾ Model" in await user.press("g")


def test_the_source_is_beside_the_tree_where_there_is_room():
    wide, narrow = (drawn(divided(), "tree", room=room) for room in ((159, 38), (79, 16)))
    assert any("▾ blocks" in row and "y = attend(x)" in row for row in wide.splitlines())
    assert "y = attend(x)" in narrow and len(narrow.splitlines()) <= 16


def test_only_the_rows_in_sight_are_fitted(monkeypatch):
    report, fitted = divided(blocks=60, alike=False, inspected=(16, 512)), []
    monkeypatch.setattr(Cost, "terms", property(lambda cost: fitted.append(cost) or cost.fit()))
    assert "1 of 61" in drawn(report, "tree")
    assert len(fitted) < 10
