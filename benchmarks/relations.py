"""Budgets, a derived stage and a composed model of spins whose costs are known.

    python benchmarks/relations.py

Targets: each remainder and the model's error within 3 points, the derived terms within 10%, and
findings for `hides`, `exceeds` and `double` alone.
"""

from _common import TOY_OPTIONS
from _sweeps import spin

import costtui as ct

SIZES = [20, 40, 70, 100]
REMAINDERS = {"hides": 0.25, "closes": 0.0, "exceeds": -0.25}
CODES = ("unexplained-time", "variant-gap", "cache-pressure")
study = ct.Study("relations")


@study.case(n=SIZES)
def total(n):
    return spin(240 + 4 * n)


@study.case(n=SIZES)
def layer(n):
    return spin(30 + n)


@study.case()
def head():
    return spin(30)


@study.case(m=SIZES)
def other(m):
    return spin(60 + 2 * m)


@study.case(n=[30], m=[50])
def both(n, m):
    return spin(300 + 4 * n + 2 * m)


study.budget("hides", total=total, parts=3 * (layer + head))
study.budget("closes", total=total, parts=4 * (layer + head), memo=9 * head)
study.budget("exceeds", total=total, parts=5 * (layer + head))
study.derive("rest", total - 2 * layer)
study.derive("sum", total + other, total=both)
study.expect("double", measured=total, against=layer, ratio=2)


def main() -> None:
    report = ct.run(__file__, no_trace=True, **{"precision": 2, "max_time": 30} | TOY_OPTIONS)
    for name, planted in REMAINDERS.items():
        shares = [b.remainder.value / b.total.value for b in report.budgets if b.name == name]
        print(f"{name}: remainders {min(shares):+.1%} to {max(shares):+.1%}, for {planted:+.0%}")
    (rest,) = (series.fit for series in report.series if series.case == "rest")
    fixed, marginal = rest.fixed.value / 180e-6 - 1, rest.marginal.value / 2e-6 - 1
    print(f"derived stage: fixed {fixed:+.1%} and marginal {marginal:+.1%} off")
    print(f"composed model: {report.models[0].checks[0].error.value:+.1%} off its measured total")
    print("findings:", *sorted(each.case for each in report.findings if each.code in CODES))


if __name__ == "__main__":
    main()
