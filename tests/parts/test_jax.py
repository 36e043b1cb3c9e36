"""Real JAX programs, dissected."""

import jax
import jax.numpy as jnp
import pytest

from costtui.engine.probe.inspectors import dissector, jax_recorder
from costtui.engine.readers import read_file
from costtui.engine.session.events import Traced
from tests.parts.dissecting import by_name, comment_at, dissect, dissected, line

SIDE = 128


def loss(weights, x):
    with jax.named_scope("outer"), jax.named_scope("wide"):
        x = jnp.tanh(x @ weights[0])  # wide
    x = jax.nn.relu(x)  # first
    x += jnp.sort(jax.lax.stop_gradient(x), axis=1)  # sorts
    with jax.named_scope("loop"):
        x = jax.lax.fori_loop(0, 3, lambda _, x: x @ weights[1], x)  # loop
    x = jnp.sin(x)  # sine
    return jnp.exp(x).sum()  # exponential


@pytest.fixture(scope="module")
def step():
    weights, x, gradient = [jnp.eye(SIDE)] * 2, jnp.ones((SIDE, SIDE)), jax.jit(jax.grad(loss))

    def compiled_elsewhere():
        gradient(weights, x)  # elsewhere

    compiled_elsewhere()
    return lambda: jax.block_until_ready(gradient(weights, x))  # calls


@pytest.fixture(scope="module")
def series(step):
    return dissected(step, "jax")


def test_name_scopes_are_modules_with_both_passes(series):
    modules = by_name(series.breakdown.modules)
    assert modules.keys() == {"outer", "outer/wide", "loop"}
    assert all(one.cost.forward.value and one.cost.backward.value for one in modules.values())


def test_work_counts_towards_the_lines_that_define_it(series):
    operators = by_name(series.breakdown.operators)
    assert [comment_at(place) for place in operators["sort"].places] == ["sorts"]
    assert line(series, "loop").backward.value > 0
    assert line(series, "calls").inclusive.value > line(series, "calls").cost.value
    assert "elsewhere" not in {comment_at(each.place) for each in series.lines.lines}
    named = [{comment_at(place) for place in each.places} for each in operators.values()]
    assert any({"sine", "exponential"} <= lines for lines in named)  # fused


def test_products_are_counted_in_every_turn_of_a_loop(series):
    flops = series.breakdown.flop_rate.value * series.breakdown.seconds.value
    assert flops == pytest.approx((2 + 3 * 3) * 2 * SIDE**3)


def test_an_eager_operation_belongs_to_the_line_that_runs_it():
    def compiles(x):
        return jnp.cumsum(x @ x)  # compiles

    def runs(x):
        return jnp.cumsum(x @ x).block_until_ready()  # runs

    compiles(x := jnp.ones((SIDE + 1, SIDE + 1)))
    product = by_name(dissected(lambda: runs(x), "jax").breakdown.operators)["dot_general"]
    assert [comment_at(place) for place in product.places] == ["runs"]


def test_it_stands_aside_for_the_codes_own_trace_which_has_an_operator_table(step, tmp_path):
    def traced():
        with jax.profiler.trace(str(tmp_path)):
            step()

    assert dissect(traced, "jax", calls=1).problem == dissector.OWN_PROFILER
    events = read_file(next(tmp_path.rglob("*.xplane.pb"))).events
    (trace,) = (event for event in events if isinstance(event, Traced))
    assert trace.problem is None and by_name(trace.operators)["sort"].calls == 1


def test_a_trace_that_outgrows_the_process_is_cut_short_and_the_lines_stand(step, monkeypatch):
    monkeypatch.setattr(jax_recorder, "MOST_GROWTH", -(1 << 50))
    monkeypatch.setattr(jax_recorder, "LOOK_EVERY", 0)
    monkeypatch.setattr(jax_recorder, "start_quiet_thread", lambda run, *given: run(*given))
    found = dissect(step, "jax")
    assert found.problem == jax_recorder.TOO_MANY and found.sites and not found.operators
