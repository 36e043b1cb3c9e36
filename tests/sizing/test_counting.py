"""The memory and the arithmetic of single calls, against formulas. These run in this process."""

import functools
import sys
import types

import jax
import jax.numpy as jnp
import pytest
import torch
from torch import nn
from torch.nn import functional

from costtui.engine.probe.inspectors.jax_counter import scratch_ahead
from costtui.engine.probe.inspectors.ledger import TOO_MANY, Ledger
from costtui.engine.probe.inspectors.user_code import UserCode
from costtui.engine.probe.worker import inspection
from costtui.engine.probe.worker.placement import Placement
from costtui.engine.probe.worker.prepare import Ready
from costtui.engine.probe.worker.timer import Timer

KIB = 1024


def weigh(call, framework="torch", seconds=60, on_cpu=False):
    call()
    ready = Ready(Timer(call), Placement(framework), (call,))
    return inspection.weigh(ready, Ledger(UserCode(), seconds, on_cpu))


def flops(call, framework="torch"):
    return sum(weigh(call, framework).work.flops.values())


def peak(found):
    return max((max(each.live), each.holder) for each in found.moments if each.live)[0]


def kib(count):
    return torch.ones(count * KIB, dtype=torch.int8)


def test_products_and_convolutions_follow_their_formulas():
    a, b, images = torch.ones(8, 16), torch.ones(16, 32), torch.ones(2, 4, 10, 10)
    convolution = nn.Conv2d(4, 6, 3, groups=2)
    assert flops(lambda: a @ b) == 2 * 8 * 16 * 32
    assert flops(lambda: a @ b[:, 0]) == 2 * 8 * 16
    assert flops(lambda: convolution(images)) == 2 * (2 * 6 * 8 * 8) * (2 * 3 * 3)


def test_a_backward_pass_has_twice_the_products_of_its_forward_pass():
    layer, x = nn.Linear(16, 32), torch.ones(8, 16, requires_grad=True)
    assert flops(lambda: layer(x).sum().backward()) == 3 * 2 * 8 * 16 * 32


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_attention_is_counted_whole_and_its_causal_half_is_known(mode):
    q = torch.ones(2, 4, 64, 16)
    attend = mode()(functools.partial(functional.scaled_dot_product_attention, q, q, q))
    whole = 4 * 2 * 4 * 64 * 64 * 16
    work = weigh(lambda: attend(is_causal=True)).work
    assert (work.flops, work.masked) == ({"float32": whole}, whole // 2)
    assert weigh(attend).work.masked == 0


def test_the_fused_encoder_layer_shows_its_products_and_its_scores():
    layer = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True).eval()
    x = torch.ones(2, 256, 32)
    found = weigh(torch.no_grad()(lambda: layer(x)))
    tokens = 2 * 256
    assert found.work.flops == {"float32": 2 * tokens * (4 * 32 * 32 + 2 * 32 * 64 + 2 * 256 * 32)}
    assert peak(found) > 2 * 4 * 256 * 256 * 4


def test_what_has_no_formula_is_listed_and_a_sparse_product_is_not_taken_for_dense():
    x, sparse = torch.ones(8, 8), torch.eye(8).to_sparse()
    work = weigh(lambda: (torch.mm(sparse, x).tanh().t().clone(), x.sort())).work
    assert work.flops == {} and work.uncounted == {"mm": 1, "tanh": 1, "sort": 1}


def test_an_operator_that_takes_functions_is_listed_whole():
    x, cond = kib(1), torch.ops.higher_order.cond
    found = weigh(lambda: cond(x[0] > 0, lambda x: x + 1, lambda x: x - 1, (x,)))
    assert "cond" in found.work.uncounted and peak(found) >= 2 * KIB


def test_autocast_is_counted_in_the_type_that_it_computes_in():
    x = torch.ones(8, 8)
    call = torch.autocast("cpu", torch.bfloat16)(lambda: x @ x)
    assert weigh(call).work.flops == {"bfloat16": 2 * 8**3}


def test_the_least_bytes_are_the_inputs_that_are_read_and_the_results():
    x, table, ids = kib(4), nn.Embedding(1000, 64), torch.arange(10)
    chain = weigh(lambda: ((x + 1) * 2 + x).neg()).work
    assert chain.least_bytes == 8 * KIB and chain.traffic == 9 * 4 * KIB
    assert weigh(lambda: table(ids)).work.least_bytes == 80 + 2 * 10 * 64 * 4
    assert weigh(lambda: x[:KIB].add_(1)).work.least_bytes == 2 * KIB


MODELS = {"mine": kib(8), "another variant's": kib(64)}


@functools.cache
def cached(name):
    return MODELS[name].clone()


def test_of_a_global_cache_or_dict_only_what_the_call_uses_counts():
    cached("another variant's")
    assert weigh(lambda: MODELS["mine"] + cached("mine")).held == 16 * KIB


def test_before_torch_2_6_only_compiled_code_cannot_be_followed(monkeypatch):
    frames, x = types.SimpleNamespace(FRAME_COUNTER=0), kib(1)
    monkeypatch.delattr(torch.compiler, "set_stance")
    monkeypatch.setitem(sys.modules, "torch._dynamo", sys.modules.get("torch._dynamo", frames))
    monkeypatch.setitem(sys.modules, "torch._dynamo.convert_frame", frames)
    assert peak(weigh(lambda: x + 1)) == 2 * KIB
    frames.FRAME_COUNTER = 1
    with pytest.raises(RuntimeError, match=r"only from torch 2\.6"):
        weigh(lambda: x + 1)


def test_scratch_space_inside_a_kernel_is_seen_on_the_cpu():
    @torch.library.custom_op("sizing::wasteful", mutates_args=())
    def wasteful(x: torch.Tensor) -> torch.Tensor:
        return x + len(b"1" * (40 << 20)) % 2

    x = kib(256)
    (moment,) = weigh(lambda: wasteful(x), on_cpu=True).moments
    assert moment.live == [512 * KIB] and 30 << 20 < moment.kernel[0] < 50 << 20


def test_the_peak_holds_the_points_own_data_and_names_its_line():
    x, unused = kib(4), kib(16)

    class Hidden:
        weights = kib(32)

    def call():
        large = x.repeat(8)
        small = large[:KIB].clone()
        del large
        return small + Hidden.weights[:KIB], unused

    found = weigh(call)
    top = max(found.moments, key=lambda each: max(each.live))
    assert found.held == (4 + 16 + 32) * KIB and max(top.live) == found.held + 33 * KIB
    assert top.holder.source == "small = large[:KIB].clone()" and top.holder.file == __file__


def test_gradients_that_a_step_frees_are_not_counted_twice():
    weights = nn.Parameter(torch.ones(KIB))

    def step():
        weights.grad = None
        (weights * 2).sum().backward()

    found = weigh(step)
    assert found.held == 8 * KIB and 8 * KIB <= max(max(m.live) for m in found.moments) < 9 * KIB


def test_a_call_that_cannot_be_followed_says_why():
    x = kib(1)
    assert weigh(lambda: x + 1, seconds=-1).problem == TOO_MANY
    assert "no torch operator" in weigh(lambda: sum(range(9))).problem


def test_a_scan_counts_every_turn_and_a_while_loop_is_listed():
    w = jnp.ones((16, 16))

    def body(x, _):
        return jnp.tanh(x @ w), None

    scan = jax.jit(lambda x: jax.lax.scan(body, x, length=25)[0])
    loop = jax.jit(lambda x: jax.lax.while_loop(lambda x: x[0, 0] < 9, lambda x: x @ w, x))
    work = weigh(lambda: scan(scan(w)), "jax").work
    assert work.flops == {"float32": 2 * 25 * 2 * 16**3} and work.uncounted == {"tanh": 50}
    assert weigh(lambda: loop(w), "jax").work.uncounted == {"while": 1}


def test_jax_counts_convolutions_and_attention_and_no_dead_product():
    images, kernel, q = jnp.ones((2, 4, 10, 10)), jnp.ones((6, 4, 3, 3)), jnp.ones((2, 64, 4, 16))
    convolve = jax.jit(lambda x, k: jax.lax.conv(x, k, (1, 1), "VALID"))
    attend, dead = jax.jit(jax.nn.dot_product_attention), jax.jit(lambda x: (x @ x, x + 1)[1])
    assert flops(lambda: convolve(images, kernel), "jax") == 2 * (2 * 6 * 8 * 8) * (4 * 3 * 3)
    assert flops(lambda: attend(q, q, q), "jax") == 4 * 2 * 4 * 64 * 64 * 16
    assert flops(lambda: dead(images), "jax") == 0


def test_jax_memory_follows_donation_and_reads_only_the_rows_that_are_looked_up():
    table, ids = jnp.ones((1024, 64)), jnp.arange(8)
    state, look_up = [jnp.ones(KIB)], jax.jit(lambda table, ids: table[ids])
    bump = jax.jit(lambda x: x + 1, donate_argnums=0)

    def in_place():
        state[0] = bump(state[0])

    assert peak(weigh(in_place, "jax")) == 4 * KIB
    found = weigh(lambda: look_up(table, ids), "jax")
    assert found.held == 256 * KIB + 32 and found.work.least_bytes == 32 + 2 * 8 * 64 * 4


def test_a_program_is_compiled_ahead_without_being_run():
    ran = []
    program = jax.jit(lambda x: jnp.tanh(x @ x.T).T @ x)

    def at(n):
        x = jnp.ones((n, 4))
        return lambda: ran.append(program(x))

    name = weigh(at(8), "jax").moments[-1].holder.program
    ran.clear()
    assert scratch_ahead(at(4096), name, 1 << 20) >= 4096 * 4096 * 4 and not ran


def mean():
    """Stands for a case that is named like a method, and leads to other points' data."""
    return OTHER_POINTS


OTHER_POINTS = torch.zeros(256 * KIB)


def test_a_global_that_is_only_named_like_a_method_is_not_the_calls():
    values = torch.zeros(KIB)
    assert weigh(lambda: values.mean()).held == 4 * KIB
    assert weigh(lambda: mean().sum()).held == 1024 * KIB
