"""`--fail-on slower`: nothing bad passes, from two sessions or from one run in turns."""

import json
import random
from dataclasses import replace
from pathlib import Path

import pytest

from costtui.engine.analysis.compare import compare
from costtui.engine.session import schema
from costtui.engine.session.events import Ended, Failed, Samples
from costtui.engine.session.rows import VisitReader
from costtui.engine.session.spec import StudySpec
from costtui.tui.cli.main import invoke
from costtui.tui.document.compared import summary
from tests.ab.repository import Repository
from tests.reports.planted import SIZES, line, one_line, session_of, sized
from tests.scaling.machine import Machine, declare, drive

GATE = Path(__file__).parents[1] / "faults" / "code" / "gate.py"
REASONS = {
    "crash": "fails in B at n=3000",
    "stall": "has a new recurring cost",
}
BASE = line(2e-4, 1e-7)


def session(cost=BASE, sizes=SIZES, **keywords):
    return session_of(StudySpec(name="s", series=(sized("step", sizes),)), [cost], **keywords)


@pytest.fixture
def gate(tmp_path, capfd):
    def status_and_last_line(a, b):
        paths = [tmp_path / "a.json", tmp_path / "b.json"]
        for path, one in zip(paths, (a, b), strict=True):
            path.write_bytes(schema.encode_document(one.spec, one.events))
        status = invoke(["compare", *map(str, paths), "--fail-on", "slower"])
        return status, "".join(capfd.readouterr().err.splitlines()[-1:])

    return status_and_last_line


@pytest.mark.parametrize("kind", ["error", "memory", "crash", "timeout", "wrong-result"])
def test_a_point_that_worked_in_a_must_work_in_b(gate, kind):
    broken = session(seed=1, extra=[Failed(series=0, size=1024, kind=kind, message="the cause")])
    status, said = gate(session(), broken)
    assert status == 1 and said.endswith("in B at n=1K: the cause")
    assert gate(broken, broken)[0] == gate(broken, session())[0] == 0


def test_a_point_that_b_never_finished_fails_and_one_that_it_skips_does_not(gate):
    def short(**keywords):
        return session(lambda n: BASE(n) if n < 65536 else None, seed=1, **keywords)

    assert "gave no time in B at n=64K" in gate(session(), short())[1]
    skipped = Failed(series=0, size=65536, kind="skipped", message="needs a GPU")
    assert gate(session(), short(extra=[skipped]))[0] == 0


def test_a_failure_at_a_size_that_only_b_chose_counts_within_the_range_of_a(gate):
    def failing_at(size):
        failed = Failed(series=0, size=size, kind="error", message="no")
        return session(sizes=sorted([*SIZES, size]), seed=1, extra=[failed])

    assert [gate(session(), failing_at(size))[0] for size in (3000, 100_000)] == [1, 0]


def test_one_slower_size_fails_and_a_rerun_does_not(gate):
    status, said = gate(session(), session(lambda n: BASE(n) * (1.5 if n == 1024 else 1), seed=1))
    assert status == 1 and "more time at n=1K" in said
    assert all(gate(session(), session(seed=seed)) == (0, "") for seed in range(1, 4))


def test_nothing_to_compare_is_an_error_and_all_of_b_failing_is_a_failure(gate):
    failures = [Failed(series=0, size=size, kind="error", message="no") for size in SIZES]
    nothing = session(lambda n: None, extra=failures)
    status, said = gate(nothing, session())
    assert status == 2 and "nothing could be compared" in said
    assert gate(session(), nothing)[0] == 1


def test_a_change_in_peak_memory_is_named():
    def holding(per_unit):
        report = one_line(2e-4, 1e-7)
        points = tuple(
            replace(point, usage=replace(point.usage, peak_memory=per_unit * point.size))
            for point in report.series[0].points
        )
        return replace(report, series=(replace(report.series[0], points=points),))

    (pair,) = compare(holding(16), holding(32)).pairs
    assert "peak memory +1" in summary(pair) and not pair.regressions
    assert (pair.memory.size, pair.memory.b - pair.memory.a) == (65536, 1 << 20)
    assert "memory" not in summary(compare(holding(16), holding(16)).pairs[0])


def test_a_limit_is_not_kept_by_a_fit_that_passes_over_a_failure(tmp_path):
    broken = session(extra=[Failed(series=0, size=1024, kind="error", message="no")])
    (path := tmp_path / "s.json").write_bytes(schema.encode_document(broken.spec, broken.events))
    statuses = [invoke(["report", str(path), "--limit", f"step@{n}=1s"]) for n in (64, 1000)]
    assert statuses == [0, 1]


def stalling(every, stall):
    """A sweep whose calls take `stall` more seconds every so many."""
    drive(found := declare(), Machine(stall=(every, stall)))
    found.events.append(Ended(status="complete", reason="planted"))
    return found


def test_a_new_recurring_cost_fails_and_the_same_one_does_not(gate):
    status, said = gate(stalling(10, 0.0), stalling(10, 4e-3))
    assert status == 1 and "has a new recurring cost" in said
    assert gate(stalling(10, 4e-3), stalling(10, 4e-3))[0] == 0


@pytest.mark.parametrize("change", REASONS)
def test_each_planted_change_fails_ab(tmp_path, change):
    repository = Repository(tmp_path / "project", {"gate.py": GATE.read_text()})
    repository.write({"gate.py": GATE.read_text().replace('"none",', f'"{change}",')})
    options = "--set", "n=300,3000", "--threshold", "50", "--fail-on", "slower", "--format", "json"
    done = repository.ab("gate.py", *options)
    assert done.returncode == 1 and REASONS[change] in done.stderr.splitlines()[-1], done.stderr
    assert len(json.loads(done.stdout)["comparisons"]) == 1


def test_time_slices_of_equal_length_are_no_recurring_cost():
    """Every fourth call loses its core for two ticks, and so takes the same time by the clock."""
    chance = random.Random(0)
    lost = {at: chance.uniform(7.2e-3, 8.1e-3) for at in range(0, 200, 4)}
    seconds = [8.8e-3 if at in lost else 1e-3 for at in range(200)]
    row = VisitReader().row(
        Samples(series=0, size=1, round=0, seconds=seconds, lost=lost, gauge=1e-5)
    )
    assert all(each.excess < 1e-3 for each in row.stalls) and max(row.times) < 1.7e-3
