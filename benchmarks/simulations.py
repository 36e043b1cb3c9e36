"""How often intervals hold a planted truth, with the real planner deciding when to stop.

    python benchmarks/simulations.py [--runs 500] [--only drift]

Seeded, and on a pretend clock, so the figures are the same on every machine.
"""

import argparse
import statistics
import sys
from pathlib import Path

from _common import sized

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.scaling.machine import FIXED, MARGINAL, Machine, declare, drive, examine, holds, line
from tests.scaling.scenarios import SCENARIOS, cliff_found, shape_warned


def simulate(settings: dict, runs: int) -> list[float]:
    settings = dict(settings)
    options = settings.pop("options", {})
    rows = []
    for seed in range(runs):
        session, machine = declare(**options), Machine(seed, **settings)
        drive(session, machine)
        series, findings = examine(session)
        points = statistics.mean(holds(p.cost, line(p.size)) for p in series.points)
        terms = holds(series.fit.fixed, FIXED), holds(series.fit.marginal, MARGINAL)
        found = cliff_found(Machine(seed, **settings), **options)
        rows.append((*terms, points, shape_warned(series, findings), found, machine.now))
    return [statistics.mean(column) for column in zip(*rows, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=sized(500, toy=1))
    parser.add_argument(
        "--only", default=sized("", toy="drift"), help="scenarios whose name contains this"
    )
    args = parser.parse_args()
    print(
        "| Scenario | Fixed held | Marginal held | Points held | False shape | Cliff found | Run |"
    )
    print("|---|---|---|---|---|---|---|")
    for name, settings in SCENARIOS.items():
        if args.only in name:
            *shares, seconds = simulate(settings, args.runs)
            cells = " | ".join(f"{share:.1%}" for share in shares)
            print(f"| {name} | {cells} | {seconds:.1f} s |", flush=True)


if __name__ == "__main__":
    main()
