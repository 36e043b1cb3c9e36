"""Inspected JAX steps, whose host waited after each call, are divided as the usual ones are."""

import sys

import numpy as np
import pytest

from costtui.engine.probe.inspectors.recording import BEGIN, END, MOVE, SYNC, Mark, Origin
from costtui.engine.probe.watch.marks import IN_FORWARD, OUTSIDE
from costtui.engine.session.events import StepsDissected
from costtui.engine.session.store import read_session
from costtui.engine.traces.correction import Table, corrected
from costtui.engine.traces.numpy_waits import waits_in_numpy
from costtui.engine.traces.queued import Backlog, as_if_queued, unseen_waits, unwaited, within_calls
from costtui.engine.traces.spans import Span, Task
from tests.parts.test_analysis import column
from tests.parts.test_commands import series_from

ON_DEVICE = np.array([False, True])


@pytest.mark.parametrize(
    ("host", "device", "hidden", "usual", "counted"),
    [
        (2, 10, 2, 10, (0, 10)),
        (10, 2, 2, 10, (10, 0)),
        (10, 2, 0, 12, (10, 2)),
        (9, 6, 3, 12, (6, 6)),
    ],
)
def test_of_host_and_device_the_one_that_delays_a_step_counts(host, device, hidden, usual, counted):
    left = as_if_queued(column(host, device), column(hidden, 0), ON_DEVICE, usual)
    assert left[:, 0] == pytest.approx(counted, abs=0.1)


def at(*lines):
    return tuple(("t.py", line, "f") for line in lines)


@pytest.mark.parametrize(
    ("later", "waits"),
    [
        ("seen.append(np.asarray(loss))", True),
        ("print(np.mean(doubled))", True),
        ("rows = jax.tree.map(np.asarray, loss)", True),
        ("print(isnan(loss))", True),
        ("rows = np.random.randint(0, 8, 4)", False),
        ("rows = np.zeros(loss.shape)", False),
        ("rows = np.arange(len(loss))", False),
        ("rows = np.asarray(x)", False),
        ("print(jnp.mean(loss))", False),
    ],
)
def test_a_line_waits_if_it_hands_the_result_to_numpy(later, waits):
    source = (
        f"import numpy as np\nfrom numpy import isnan\nloss = step(x)\ndoubled = 2 * loss\n{later}"
    )
    assert waits_in_numpy(at(5), at(3), lambda _: source) == waits


@pytest.mark.parametrize(
    ("line", "waits"),
    [("seen.append(np.asarray(step(x)))", True), ("loss = step(np.asarray(next(rows)))", False)],
)
def test_the_line_of_the_call_waits_if_numpy_comes_last(line, waits):
    assert waits_in_numpy(at(2), at(2), lambda _: f"import numpy as np\n{line}") == waits


@pytest.mark.parametrize(("given", "waits"), [("loss", True), ("x", False)])
def test_a_function_waits_if_it_is_given_the_result(given, waits):
    source = f"import numpy\ndef log(v):\n    print(numpy.mean(v))\nloss = step(x)\nlog({given})"
    assert waits_in_numpy(at(5, 3), at(4), lambda _: source) == waits


@pytest.mark.parametrize(("between", "found"), [(MOVE, {3}), (SYNC, set())])
def test_only_the_first_wait_after_a_call_counts(between, found):
    source = "import numpy as np\nloss = step(x)\nlog()\nnp.asarray(loss)\nnp.mean(loss)"
    marks = [Mark(0, 0, BEGIN), Mark(2, 0, MOVE, IN_FORWARD), Mark(3, 0, between)]
    marks += [Mark(4, 0, MOVE), Mark(5, 0, MOVE), Mark(0, 0, END)]
    origins = [Origin(at(line), ()) for line in range(6)]
    assert unseen_waits(marks, origins, lambda _: source) == found


def test_an_operator_whose_end_is_noted_late_ends_with_its_call():
    marks = [Mark(0, 0, MOVE, phase) for phase in (OUTSIDE, IN_FORWARD, OUTSIDE, OUTSIDE)]
    spans = [Span(start, end, 3, Task()) for start, end in [(11, 14), (12, 35), (22, 38)]]
    assert [span.end for span in within_calls(spans, marks, [0, 10, 20, 30])] == [14, 20, 38]


def test_a_device_hides_as_much_of_the_host_as_it_has_work_for():
    backlog, first, second = Backlog(), [0.0], [0.0]
    backlog.add(10, None)
    backlog.add(12, first)
    backlog.work_off(slowed=0.5)
    backlog.add(12, second)
    backlog.work_off(slowed=0)
    assert (first, second) == ([6], [4])


@pytest.mark.parametrize("is_in_source", [True, False])
def test_a_wait_in_numpy_is_the_operators_time(is_in_source):
    phase, hidden = np.array([OUTSIDE, IN_FORWARD]), column(0 if is_in_source else 1, 0)
    table = Table(column(1, 3), column(0, 0), np.zeros(2, bool), phase, usual=(3.9, 0, 0.1))
    queued, is_covered = unwaited(table, hidden, ON_DEVICE, is_in_source)
    assert corrected(queued)[:, 0] == pytest.approx([1, 3], abs=0.11) and not is_covered


def test_operators_that_the_host_covers_are_known_to_run_for_longer(tmp_path):
    (tmp_path / "train.py").write_text("""import jax, jax.numpy as jnp, time
step, w = jax.jit(lambda w: w @ w), jnp.eye(256)
while True:
    w = step(w)
    time.sleep(0.1)
""")
    series = series_from(tmp_path, "watch", "--steps", "6", "--", sys.executable, "train.py")
    assert series["lines"][0]["source"] == "time.sleep(0.1)"
    events = read_session(tmp_path / "session.json").events
    assert min(e.dissection.overlap for e in events if isinstance(e, StepsDissected)) > 2


def test_the_line_after_a_wait_in_numpy_is_not_billed_for_the_call(tmp_path):
    (tmp_path / "train.py").write_text("""import jax, jax.numpy as jnp, numpy as np
@jax.jit
def step(w, x):
    return w + 1, jnp.sort(x @ x).sum()
w, x = jnp.ones(2), jnp.ones((600, 600))
while True:
    w, loss = step(w, x)
    np.asarray(loss)
    sum(range(2000))
""")
    series = series_from(tmp_path, "watch", "--steps", "6", "--", sys.executable, "train.py")
    assert "jnp.sort" in series["lines"][0]["source"]
