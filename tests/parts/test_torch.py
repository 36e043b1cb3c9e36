"""Real torch code, dissected. How near the times come is for `benchmarks/breakdown.py`."""

import gc
import itertools
import sys
import weakref

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from costtui.engine.probe.inspectors import dissector, torch_kernels, torch_recorder
from tests.parts.dissecting import by_name, comment_at, dissect, dissected, line, spin

PLANTED = 0.02


class SlowBack(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        spin(PLANTED)
        return gradient


class Block(nn.Module):
    def __init__(self, slow=None):
        super().__init__()
        self.up, self.act, self.down, self.slow = (
            nn.Linear(8, 32),
            nn.GELU(),
            nn.Linear(32, 8),
            slow,
        )

    def forward(self, x):
        if self.slow == "forward":
            spin(PLANTED)  # spins
        if self.slow == "backward":
            x = SlowBack.apply(x)
        hidden = self.act(self.up(x))  # up
        return self.down(hidden)  # down


class Net(nn.Module):
    def __init__(self, *slow):
        super().__init__()
        self.blocks = nn.ModuleList(map(Block, slow))

    def forward(self, x):
        for block in self.blocks:
            x = block(x)  # block
        return x


def training(model, rows=16, run=lambda model, x: model(x)):
    x, optimizer = (
        torch.ones(rows, 8, requires_grad=True),
        torch.optim.SGD(model.parameters(), 0.01),
    )

    def step():
        loss = run(model, x).square().mean()
        loss.backward()  # backward
        optimizer.step()

    return step


@pytest.fixture(scope="module")
def planted():
    return dissected(training(Net(None, "forward", None, "backward", None)))


def test_planted_costs_are_in_their_module_and_their_pass(planted):
    modules = by_name(planted.breakdown.modules)
    blocks = [name for name, one in modules.items() if one.kind == "Block"]
    assert max(blocks, key=lambda name: modules[name].cost.forward.value) == "blocks.1"
    assert max(blocks, key=lambda name: modules[name].cost.backward.value) == "blocks.3"
    assert modules[""].kind == "Net" and modules[""].cost.share > 0.5


def test_repeats_fold_into_one_row_but_for_those_that_differ(planted):
    (model,) = planted.breakdown.tree
    assert {one.name for one in model.children[:2]} == {"blocks.1", "blocks.3"}
    assert sorted(name for one in model.children for name in one.names) == [
        f"blocks.{at}" for at in range(5)
    ]


def test_operators_have_their_calls_shapes_and_lines(planted):
    operators = by_name(planted.breakdown.operators)
    assert (operators["aten::addmm"].calls, operators["aten::mm"].calls) == (10, 20)
    assert {comment_at(place) for place in operators["aten::mm"].places} == {"up", "down"}
    shapes = {use.shapes for use in operators["aten::addmm"].uses}
    assert shapes == {((32,), (16, 8), (8, 32)), ((8,), (16, 32), (32, 8))}
    flops = planted.breakdown.flop_rate.value * planted.breakdown.seconds.value
    assert flops == pytest.approx(30 * 2 * 16 * 8 * 32)


def test_backward_work_counts_towards_the_forward_line_and_all_adds_up(planted):
    assert 0 < line(planted, "up").backward.value < line(planted, "up").cost.value
    assert line(planted, "spins").inclusive.value > 5 * line(planted, "spins").cost.value
    assert line(planted, "block").inclusive.value > 0.3
    assert sum(each.seconds for each in planted.breakdown.slices) == pytest.approx(1, rel=0.01)


def test_each_module_has_the_activations_that_it_keeps(planted):
    saved = {one.name: one.saved_bytes for one in planted.breakdown.modules}
    narrow, wide = 16 * 8 * 4, 16 * 32 * 4
    assert [saved[f"blocks.0.{name}"] for name in ("up", "act", "down")] == [narrow, wide, wide]
    assert saved[""] == 5 * saved["blocks.0"] == 5 * (narrow + 2 * wide)


@pytest.mark.parametrize("reentrant", [True, False])
def test_what_a_checkpoint_computes_again_is_backward_work(reentrant):
    def run(model, x):
        return checkpoint(model, x, use_reentrant=reentrant)

    block = by_name(dissected(training(Net("forward"), run=run)).breakdown.modules)["blocks.0"]
    assert min(block.cost.forward.value, block.cost.backward.value) > 0.1


def test_a_model_is_named_also_where_only_its_methods_are_called():
    series = dissected(training(Net(None), run=lambda model, x: model.forward(x)))
    assert {"", "blocks.0", "blocks.0.up"} <= by_name(series.breakdown.modules).keys()


def test_several_models_are_told_apart():
    first, second, loss = Net(None), Net(None), nn.MSELoss()
    series = dissected(lambda: loss(second(first(torch.ones(2, 8))), torch.ones(2, 8)))
    assert {one.name for one in series.breakdown.tree} == {"Net", "Net#2", "MSELoss"}
    assert "Net#2.blocks.0.up" in by_name(series.breakdown.modules)


@pytest.mark.parametrize(
    ("layer", "flops"),
    [
        # The input needs no gradient, so there are two products and not three.
        (nn.Conv2d(3, 4, 3, stride=2), 2 * 2 * (2 * 4 * 4) * (4 * 3 * 3 * 3)),
        (nn.ConvTranspose2d(3, 4, 3, stride=2), 2 * 2 * (2 * 9 * 9) * (3 * 4 * 3 * 3)),
    ],
)
def test_a_convolutions_arithmetic_is_counted_once(layer, flops):
    found = dissected(lambda: layer(torch.ones(2, 3, 9, 9)).sum().backward()).breakdown
    assert found.flop_rate.value * found.seconds.value == pytest.approx(flops)


def test_results_and_random_numbers_are_the_same_bit_for_bit():
    def trained(run):
        torch.manual_seed(0)
        model = nn.Sequential(nn.TransformerEncoderLayer(8, 2, 16), Net(None))
        run(training(model))
        return [*model.parameters(), torch.rand(3)]

    bare, followed = trained(lambda step: [step() for _ in range(4)]), trained(dissect)
    assert all(map(torch.equal, bare, followed))


def test_nothing_stays_behind():
    model = Net(None)
    gone = weakref.ref(model)
    gc.disable()
    try:
        dissect(lambda: model(torch.ones(2, 8)).sum().backward())
        model = None
        assert gone() is None
    finally:
        gc.enable()
    assert sys.gettrace() is None and not torch.autograd._profiler_enabled()


def test_it_stands_aside_for_the_codes_own_profiler():
    model, seen = Net(None), []

    def step():
        with torch.autograd.profiler.profile() as own:
            model(torch.ones(2, 8))
        seen.append(sum(event.name == "aten::addmm" for event in own.function_events))

    assert dissect(step).problem == dissector.OWN_PROFILER and seen == [2] * 4
    with torch.autograd.profiler.profile():
        found = dissect(lambda: model(torch.ones(2, 8)))
    assert found.problem == dissector.OWN_PROFILER and found.sites and not found.operators


def test_a_limit_that_is_reached_in_a_backward_pass_leaves_no_profiler_on(monkeypatch):
    monkeypatch.setattr(dissector, "CHECK_EVERY", 1)
    found = dissect(training(Net("backward")), seconds=PLANTED / 2)
    assert found.problem == dissector.TOO_SLOW and not torch.autograd._profiler_enabled()


def test_steps_that_are_read_out_one_by_one_give_the_same_pieces(monkeypatch):
    def pieces():
        found = dissected(training(Net(None))).breakdown
        products = (each for each in found.operators if each.flop_rate)
        return {(each.name, each.calls, frozenset(each.places)) for each in products}

    at_once = pieces()
    monkeypatch.setattr(torch_recorder, "LITTLE_GROWTH", -(1 << 50))
    assert pieces() == at_once and len(at_once) == 2


def test_it_ends_before_memory_runs_short(monkeypatch):
    monkeypatch.setattr(torch_recorder, "ROOM", -1e6)
    assert dissect(training(Net(None))).problem == dissector.TOO_LARGE


def test_a_tight_loop_leaves_few_marks(monkeypatch):
    monkeypatch.setattr(dissector, "perf_counter_ns", itertools.count(step=1000).__next__)

    def step():
        total = 0
        for number in range(20_000):
            total += number

    recorder = dissector.recorder_for(None, "cpu")
    following = dissector.Dissector(recorder, dissector.UserCode(), 600)
    following.open()
    step()
    following.close()
    assert len(recorder.recording.marks) < 1000


def test_compiled_code_is_not_compiled_again_and_its_kernels_find_their_lines(
    tmp_path, monkeypatch
):
    """Inductor takes too long for a test, so its generated file is written here."""
    graphs = []
    torch_kernels.listen_to_dynamo()
    model = torch.compile(Net(None, None), backend=lambda graph, _: graphs.append(graph) or graph)
    series = dissected(training(model))
    assert len(graphs) == 1 and series.breakdown.tree[0].kind == "Net"

    traces = {
        node.name: node.stack_trace for node in graphs[0].graph.nodes if node.op[:4] == "call"
    }
    up, act, down = list(traces)[:3]
    file = tmp_path / "generated.py"
    file.write_text(
        f"# Source Nodes: [{up}]\nextern_kernels.addmm(a)\nb = empty()\ncpp_fused_gelu_mm_1(b)\n"
    )
    moved = traces[up].replace(", line ", ", line 1")  # as from the cache, after an edit
    line_map = [(2, 3, 4), (moved, traces[act], traces[down])]
    monkeypatch.setattr(torch_kernels, "_line_maps", lambda: {str(file): line_map})
    kernels = dict(torch_kernels.kernels_in(str(file)))
    ((product,),), (name, fused) = kernels[2][1], kernels[4]
    assert product.modules[-1] == ("blocks.0.up", "Linear")
    assert product.stack[-1][1] == fused[0][0].stack[-1][1] == fused[1][0].stack[-1][1] - 1
    assert name == "cpp_fused_gelu_mm"
    assert [origin.modules[-1][0] for origin in fused[1]] == ["blocks.0.down", "blocks.1.down"]
