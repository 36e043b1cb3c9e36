"""Sessions of a model whose modules and operators have exact costs."""

from costtui.engine.analysis.analyser import analyse
from costtui.engine.session.events import Dissected, Ended, Samples, SourceFile
from costtui.engine.session.lines import LineSite
from costtui.engine.session.parts import WHOLE, Dissection, ModuleSite, OperatorSite, Piece
from tests.scaling.machine import declare

SIZES = (16, 32, 64, 128, 256, 512)
FILE = "/project/model.py"
SOURCE = (
    "def step():\n    y = attend(x)\n    y = self.mlp(y)\n    model(x).backward()\n    update()"
)


def session_of(blocks=3, alike=True, kind="Linear", inspected=SIZES, **fields):
    """At the largest size attention takes 52.4 ms, the layers 27.6 ms and the update 4 ms."""
    session = declare(SIZES)
    sites = (
        LineSite(file=FILE, line=4, function="step"),
        *(LineSite(file=FILE, line=line, function="forward", caller=0) for line in (2, 3)),
        LineSite(file=FILE, line=5, function="step"),
    )
    modules = [ModuleSite(name="", kind="Model")]
    for at in range(blocks):
        name = f"blocks.{at}" if alike else f"block{at}"
        modules.append(ModuleSite(name=name, kind="Block", caller=0))
        modules.append(ModuleSite(name=f"{name}.mlp", kind=kind, caller=len(modules) - 1))
    for size in SIZES:
        operators = (
            OperatorSite(name="aten::softmax", shapes=((size, size),)),
            OperatorSite(name="aten::mm", shapes=((size, 8), (8, 8)), flops=size * 1e6 / blocks),
            OperatorSite(name="aten::add_"),
        )
        times = [(3, None, 2, False, 4e-3)]
        for block in range(1, len(modules), 2):
            times.append((1, block, 0, False, 2e-7 * size**2 / blocks))
            layer = (1e-3 + 25e-6 * size) / blocks
            times += [(2, block + 1, 1, backward, layer) for backward in (False, True)]
        whole = sum(each[-1] for each in times)
        for at in range(8):
            seconds = [whole * (1 + 0.002 * (at % 3 - 1))]
            session.events.append(Samples(series=0, size=size, round=at, seconds=seconds))
        pieces = tuple(
            Piece(
                site=site,
                ran_at=0 if backward else site,
                module=module,
                operator=operator,
                backward=backward,
                calls=1,
                shares=tuple(round(WHOLE * time / whole * off) for off in (0.999, 1, 1.001)),
            )
            for site, module, operator, backward, time in times
        )
        saved = {each.name: 1 << 20 for each in modules}
        known = {"modules": tuple(modules), "operators": operators, "saved": saved}
        found = Dissection(sites=sites, pieces=pieces, **known, **fields)
        session.events += [Dissected(series=0, size=size, dissection=found)] * (size in inspected)
    session.events += [SourceFile(file=FILE, text=SOURCE), Ended(status="complete", reason="built")]
    return session


def divided(**settings):
    return analyse(session_of(**settings))
