"""Known series, written in a random layout, are read back exactly or refused by name."""

import json
import os
import random
from collections import Counter
from dataclasses import dataclass

import pytest

from costtui.engine.errors import InputError

TRIALS = int(os.environ.get("COSTTUI_LAYOUT_TRIALS", "300"))
TITLES = [
    ("Before", "After", "Final"),
    ("fp32", "fp16", "int8"),
    ("2 GPUs", "4 GPUs", "8 GPUs"),
    ("old build", "new build", "nightly build"),
    ("threads = 1", "threads = 4", "threads = 16"),
    ("Run 1", "Run 2", "Run 3"),
    ("A100, eager", "A100, compiled", "H100, eager"),
    ("v3.9", "v3.10", "v3.11"),
]
DECORATIONS = ["{}", "## {}", "# {}", "{}:", "**{}**", "=== {} ===", "[{}]"]
NAMES = [("naive", "tiled"), ("torch", "triton"), ("cpu", "gpu")]
# A header, and how a size in base units is written under it.
SIZES = [
    ("n", str),
    ("batch size", str),
    ("tokens", str),
    ("size", lambda size: f"{size >> 10}K"),
    ("size", lambda size: f"{size >> 10} KiB"),
    ("size (KB)", lambda size: str(size >> 10)),
    ("size_kb", lambda size: str(size >> 10)),
    ("elements", lambda size: f"2^{size.bit_length() - 1}"),
    ("elements", lambda size: f"2^{size.bit_length() - 1} = {size}"),
]
# A header, how seconds are written under it, and the --unit that it needs.
TIMES = [
    ("{} (ms)", lambda seconds: f"{seconds * 1e3:.1f}", None),
    ("{}_s", lambda seconds: f"{seconds:.2f}", None),
    ("{} [us]", lambda seconds: f"{seconds * 1e6:.0f}", None),
    ("{} (min)", lambda seconds: f"{seconds / 60:.4f}", None),
    ("{} (h)", lambda seconds: f"{seconds / 3600:.5f}", None),
    ("{}", lambda seconds: f"{seconds:.2f} s", None),
    ("{}", lambda seconds: f"{seconds // 60:.0f}m{seconds % 60:.3f}s", None),
    ("{}", lambda seconds: f"{seconds * 1e3:.1f}", "ms"),
]
TICK = 0.9  # seconds; its multiples are exact in each of those forms


@dataclass
class Written:
    text: str
    series: dict  # by title and name: the time at each size
    unit: str | None


def table(rng, series, names, size_form, time_form, wide, derived):
    """The header and the rows of one section."""
    (size_name, size_cell), (time_name, time_cell, _) = size_form, time_form
    sizes = list(next(iter(series.values())))
    if wide:
        header = [size_name, *map(time_name.format, names)]
        rows = [[size_cell(n), *(time_cell(series[name][n]) for name in names)] for n in sizes]
        ratios = [series[names[0]][n] / series[names[-1]][n] for n in sizes]
    else:
        header = [*["impl"] * bool(names[0]), size_name, time_name.format("time")]
        rows = [
            [*[name] * bool(name), size_cell(n), time_cell(series[name][n])]
            for name in names
            for n in sizes
        ]
        ratios = [series[names[0]][n] / series[name][n] for name in names for n in sizes]
    if derived:
        header.append(derived[0])
        rows = [[*row, derived[1].format(ratio)] for row, ratio in zip(rows, ratios, strict=True)]
    return [header, *rng.choice([rows, rows[::-1], rng.sample(rows, len(rows))])]


def laid_out(style, rows):
    if style == "markdown":
        lines = [f"| {' | '.join(row)} |" for row in rows]
        return [lines[0], "|" + "---|" * len(rows[0]), *lines[1:]]
    if style == "aligned":
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return ["  ".join(map(str.rjust, row, widths)) for row in rows]
    if style == "german":
        return [";".join(row).replace(".", ",") for row in rows]
    return [style.join(row) for row in rows]


def write(rng):
    titles = rng.sample(rng.choice(TITLES), rng.choice([1, 2, 2, 3]))
    names = rng.choice([("",), rng.choice(NAMES)])
    wide = bool(names[0]) and rng.random() < 0.5
    style = rng.choice([",", ";", "\t", "german", "markdown", "aligned", "json"])
    size_form, time_form = rng.choice(SIZES), rng.choice(TIMES)
    derived = rng.choice([None, None, ("speedup", "{:.2f}x"), ("relative", "{:.2f}")])
    one_header = style != "json" and rng.random() < 0.25
    decoration, gap = rng.choice(DECORATIONS), [""] * rng.choice([0, 1, 1, 2])
    lines = rng.choice([[], [], ["Results of 3 May 2025", ""], ["# Benchmarks", ""]])
    everything, documents, order, units = {}, {}, None, set()
    for title in titles:
        sizes = sorted(1 << power for power in rng.sample(range(10, 18), rng.randint(2, 4)))
        series = {name: {n: TICK * rng.randint(2, 900) for n in sizes} for name in names}
        everything |= {(title, name): times for name, times in series.items()}
        if not one_header and not time_form[2] and rng.random() < 0.3:
            time_form = rng.choice(TIMES[:-1])
        units.add(time_form[2])
        rows = table(rng, series, names, size_form, time_form, wide, derived)
        if order is None or (not one_header and rng.random() < 0.3):
            columns = range(len(rows[0]))
            order = list(columns) if wide else rng.sample(columns, len(columns))
        rows = [[row[at] for at in order] for row in rows]
        documents[title] = [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
        own = laid_out(style, rows)
        height = len(own) - len(rows) + 1
        if one_header:
            lines += own[:height] * (title == titles[0])
            lines += [*gap, decoration.format(title), *own[height:]]
        else:
            lines += [*gap, decoration.format(title), *gap[:1], *own]
    text = json.dumps(documents) if style == "json" else "\n".join(lines) + "\n"
    return Written(text, everything, max(units, key=bool))


def check(found, written):
    """Each series is there under its title and its name, with all its times and no others."""
    several = len({title for title, _ in written.series}) > 1
    assert len(found.times) == len(written.series) and not found.notices
    for (title, name), times in written.series.items():
        named = [each for each in found.times if name in each]
        (label,) = (each for each in named if each.endswith(title) or not several)
        assert found.times[label] == pytest.approx({n: t * 1e6 for n, t in times.items()})


def test_known_series_are_read_back_or_refused_by_name(read):
    outcomes = Counter()
    for seed in range(TRIALS):
        rng = random.Random(seed)
        written = write(rng)
        data = written.text.replace("\n", rng.choice(["\n", "\r\n"]))
        data = data.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))
        try:
            options = {}
            if written.unit:
                with pytest.raises(InputError, match=r"which unit .* is in: use --unit"):
                    read(data)
                options = {"unit": written.unit}
            check(read(data, **options), written)
            outcomes["refused, then read as advised" if options else "read"] += 1
        except (Exception, pytest.fail.Exception) as error:
            error.add_note(f"seed {seed}:\n{written.text}")
            raise
    assert outcomes["read"] > TRIALS / 2 and len(outcomes) == 2
