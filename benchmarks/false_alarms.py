"""Which presets raise a finding about a call that is not what it seems. None has such a call.

    python benchmarks/false_alarms.py [--runs 20] [PRESET...]

Each is run with --quick. `contended` is true whenever something else has the cores, and
`recurring-cost` may be true of any Python code, so each message is printed to be judged.
"""

import argparse
from collections import Counter

from _common import sized

import costtui as ct
from costtui.engine.run.catalogue import presets

CODES = ("recurring-cost", "contended", "unfinished-work", "vanished-work", "growing-state")
CODES += ("not-linear",)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=sized(20, toy=1))
    parser.add_argument(
        "names", nargs="*", default=sized([], toy=["numpy-basics"]), metavar="PRESET"
    )
    args = parser.parse_args()
    for name in args.names or [entry.target for entry in presets() if not entry.reason]:
        raised = Counter()
        for _ in range(args.runs):
            report = ct.run(name, quick=True, no_trace=True)
            found = [each for each in report.findings if each.code in CODES]
            raised.update({each.code for each in found})
            for each in found:
                print(f"  {report.path.name} {each.code} {each.case or ''}: {each.message}")
        print(f"{name}: of {args.runs} runs, {dict(raised) or 'none'}", flush=True)


if __name__ == "__main__":
    main()
