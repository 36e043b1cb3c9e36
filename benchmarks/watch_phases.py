"""Planted phases in each kind of loop, against what `costtui watch` gives. Target: within 5%.

    python benchmarks/watch_phases.py [SCALE [KIND,KIND]]

The libraries' own work is in the measured phases and not in the planted ones, which are 4 to 12 ms
times SCALE (5). Without kinds, a JAX loop that seldom waits is also set against its own clock.
"""

import os
import sys
from pathlib import Path

from _common import sized

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks._watching import SCRIPTS, printed, watch
from costtui.engine.analysis.digest import SessionDigest
from costtui.engine.analysis.steps.points import steady_point
from tests.watch.test_loops import LOOPS, PLANTED, STEPS

SCALE, KINDS = sized(("5", ""), toy=("0.2", "no_optimizer"))


def main(scale=SCALE, kinds=KINDS):
    chosen = kinds.split(",") if kinds else list(LOOPS)
    environment = {**os.environ, "PLANTED_SCALE": scale}
    feed, _ = watch(SCRIPTS / "loops.py", ",".join(chosen), STEPS, env=environment)
    digest = SessionDigest()
    for event in feed.session.events:
        digest.add(event)
    errors = []
    print(f"{'loop':16} {'steps':>5}", *(f"{name:>9}" for name in PLANTED))
    for kind, process in zip(chosen, digest.runs[0].processes.values(), strict=True):
        phases, cells = steady_point(process, None).phases, []
        for (name, planted), count in zip(PLANTED.items(), LOOPS[kind][1], strict=True):
            if count:
                errors.append(phases[name].value / (count * planted * float(scale)) - 1)
            cells.append(f"{errors[-1]:+9.1%}" if count else " " * 9)
        print(f"{kind:16} {process.steps:5}", *cells)
    within = sum(abs(error) <= 0.05 for error in errors)
    print(f"{within} of {len(errors)} within 5%; the worst is {max(errors, key=abs):+.1%}")
    if not (kinds):
        feed, output = watch(SCRIPTS / "jax_loop.py", 80, 20, 512)
        step, (true,) = feed.report().watched[0].steady, printed(output, "seconds")
        inside = step.phases["forward"].value / step.cost.value
        print(f"JAX: a step is {step.cost.value / true - 1:+.1%} off, {inside:.0%} of it jitted")


if __name__ == "__main__":
    main(*sys.argv[1:])
