"""Updates all the weights in one kernel."""

from collections.abc import Iterator

from ...probe.watch import marks
from ..option import Option, Stage
from ..script import Script
from ..source import Edit, Skip, keyword_of

FRAMEWORKS = ("torch",)


def propose(script: Script) -> Iterator[Option]:
    every = [each for each in script.sites if each.kind == marks.OPTIMIZER]
    if not (
        wanted := [each for each in every if each.facts["fusable"] and not each.facts["fused"]]
    ):
        raise Skip("the optimiser is fused, or cannot be" if every else "there is no optimiser")
    edits: list[Edit] = []
    for site in wanted:
        kind = site.facts["class"]
        if not script.calls(kind):
            edits += (
                kind == "AdamW" and script.trainer_argument('optim="adamw_torch_fused"')
            ) or ()
        elif site.made:
            source = script.source(site.made[0])
            call = source.call_at(site.made[1], kind)
            edits += source.set_keyword(call, "fused", True)
            edits += source.set_keyword(call, "foreach", None) * bool(keyword_of(call, "foreach"))
    if not edits:
        raise Skip("a library makes the optimiser")
    yield Option(
        "fused optimiser", Stage.SETTINGS, script.phase("optimizer"), edits, phase="optimizer"
    )
