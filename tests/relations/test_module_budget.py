import gc
import pickle
import weakref
from dataclasses import dataclass, field

import cloudpickle
import pytest

import costtui as ct

torch = pytest.importorskip("torch")
nn = torch.nn


def budgets(study):
    return {
        relation.name: {each.case.name: each.count for each in relation.sums["parts"]._summands}
        for relation in study._relations
        if relation.kind == "budgets"
    }


def results(study, case, calls=3, **size):
    timed = study._cases[case](**size)
    found = []
    for _ in range(calls):
        if timed.before:
            timed.before()
        found.append(timed.call())
    return found


@dataclass
class Cache:
    keys: list = field(default_factory=list)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.mix = nn.LayerNorm(8), nn.Sequential(nn.Linear(8, 8), nn.GELU())

    def forward(self, hidden, *, cache):
        cache.keys.append(hidden)
        return hidden + self.mix(self.norm(hidden)), len(cache.keys)


class Body(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(100, 8)
        self.blocks = nn.ModuleList(Block() for _ in range(3))

    def forward(self, ids, cache):
        hidden = self.embed(ids)
        for block in self.blocks:
            hidden, _ = block(hidden, cache=cache)
        return hidden


class Language(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = Body(), nn.Linear(8, 5)

    def forward(self, ids, cache):
        return self.head(self.body(ids, cache)), len(cache.keys)


@pytest.fixture
def language():
    model = Language()
    return model, ct.module_budget(
        model, lambda n: {"ids": torch.arange(n), "cache": Cache()}, tokens=[2, 4, 8]
    )


def test_wrappers_are_opened_and_repeated_layers_are_grouped(language):
    assert budgets(language[1]) == {
        "forward": {"embed": 1, "blocks.0": 3, "head": 1},
        "layer": {"blocks.0.norm": 1, "blocks.0.mix.0": 1, "blocks.0.mix.1": 1},
    }


def test_parts_get_their_real_inputs_at_each_size(language):
    model, study = language
    for tokens in (2, 7):
        expected = model(torch.arange(tokens), Cache())[0]
        assert torch.equal(results(study, "whole", tokens=tokens)[-1][0], expected)
        assert torch.equal(results(study, "head", tokens=tokens)[-1], expected)
        assert torch.equal(results(study, "in_sequence", tokens=tokens)[-1], expected)


@pytest.mark.parametrize(
    ("case", "length"),
    [("whole", 3), ("blocks.0", 1), ("layers_in_turn", 3), ("layer_repeated", 1)],
)
def test_a_cache_is_as_it_was_on_entry_at_every_call(language, case, length):
    assert [result[1] for result in results(language[1], case, tokens=4)] == [length] * 3


def test_only_a_part_that_changes_its_inputs_has_a_step_before_each_call(language):
    cases = language[1]._cases
    assert cases["blocks.0"](tokens=2).before is not None
    assert cases["head"](tokens=2).before is None


def test_the_model_is_left_without_hooks_and_runs_without_gradients(language):
    model, study = language
    assert not results(study, "head", tokens=2)[0].requires_grad
    assert torch.is_grad_enabled()
    assert not any(each._forward_hooks or each._forward_pre_hooks for each in model.modules())


def test_the_study_can_be_sent_to_a_worker():
    model = nn.Sequential(nn.Linear(2, 3), nn.Tanh())
    study = ct.module_budget(model, lambda n: torch.ones(n, 2), n="1..64")
    assert results(pickle.loads(cloudpickle.dumps(study)), "Tanh.1", n=5)[0].shape == (5, 3)


def test_a_size_is_recorded_once_and_freed_with_its_last_case():
    made = []

    def inputs(n):
        tensor = torch.ones(n, 2)
        made.append(weakref.ref(tensor))
        return tensor

    study = ct.module_budget(nn.Sequential(nn.Linear(2, 2), nn.Tanh()), inputs, n=[1, 2])
    made.clear()
    set_ups = [case(n=2) for case in study._cases.values()]
    assert len(made) == 1 and made[0]() is not None
    del set_ups
    gc.collect()
    assert made[0]() is None


class Doubles(nn.Module):
    def forward(self, values):
        return values.mul_(2)


def test_a_tensor_that_is_overwritten_is_restored_for_its_writer_and_for_earlier_readers():
    model = nn.Sequential(nn.Identity(), Doubles(), nn.Flatten(0))
    study = ct.module_budget(model, torch.ones, n=[1, 2])
    assert [each.tolist() for each in results(study, "Identity.0", n=1)] == [[1]] * 3
    assert [each.tolist() for each in results(study, "Doubles.1", n=1)] == [[2]] * 3
    assert [each.tolist() for each in results(study, "whole", n=1)] == [[2]] * 3


def test_an_untouched_input_keeps_its_strides():
    study = ct.module_budget(
        nn.Sequential(nn.Identity()), lambda n: torch.ones(1).expand(n), n=[2, 4]
    )
    assert results(study, "Identity.0", n=4)[0].stride() == (0,)


class Remembers(nn.Module):
    def __init__(self):
        super().__init__()
        self.past, self.table = torch.empty(0), None

    def forward(self, values):
        if self.table is None:
            self.table = torch.ones(3)
        self.past = torch.cat([self.past, values])
        return len(self.past), self.table


def test_a_cache_that_the_module_holds_is_put_back_but_a_lazy_table_is_not():
    study = ct.module_budget(nn.Sequential(Remembers()), torch.ones, n=[2, 5])
    found = results(study, "whole", n=5) + results(study, "Remembers.0", n=2)
    assert [length for length, _ in found] == [5, 5, 5, 2, 2, 2]
    assert len({id(table) for _, table in found}) == 1


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.Linear(2, 2)

    def forward(self, state, steps):
        for _ in range(steps):
            state = self.cell(state)
        return state


def test_a_submodule_that_is_called_once_a_step_is_timed_for_all_its_calls():
    model = Recurrent()
    study = ct.module_budget(model, lambda n: ((torch.ones(2),), {"steps": n}), steps=[1, 9])
    timed, calls = study._cases["cell"](steps=9), []
    model.cell.register_forward_hook(lambda *_: calls.append(1))
    timed.call()
    assert (budgets(study), len(calls)) == ({"forward": {"cell": 1}}, 9)


def test_layers_differ_if_their_shapes_or_settings_do():
    convolutions = [
        nn.Conv2d(2, 2, 3, padding=dilation, dilation=dilation) for dilation in (1, 1, 2, 1, 1)
    ]
    model = nn.Sequential(*convolutions[:3], nn.MaxPool2d(2), *convolutions[3:])
    study = ct.module_budget(model, lambda n: torch.ones(n, 2, 8, 8), batch=[1, 2])
    assert budgets(study)["forward"] == {
        "Conv2d.0": 2,
        "Conv2d.2": 1,
        "MaxPool2d.3": 1,
        "Conv2d.4": 2,
    }


class Routes(nn.Module):
    def __init__(self):
        super().__init__()
        self.experts = nn.ModuleList(nn.Linear(1, 1) for _ in range(2))

    def forward(self, rows):
        return self.experts[0](rows[:1]), self.experts[1](rows[1:])


def test_a_group_that_comes_apart_at_another_size_is_skipped_not_multiplied():
    study = ct.module_budget(Routes(), lambda n: torch.ones(n, 1), n=[2, 8])
    with pytest.raises(ct.Skip, match="different inputs"):
        study._cases["experts.0"](n=8)


@pytest.mark.parametrize(
    ("model", "inputs", "size", "message"),
    [
        (len, torch.ones, {"n": [1]}, "needs a torch.nn.Module"),
        (nn.Tanh(), torch.ones, {"n": [1]}, "Tanh calls no submodule"),
        (nn.Tanh(), torch.ones(1), {"n": [1]}, "needs a function"),
        (nn.Tanh(), torch.ones, {}, "one size axis"),
        (nn.Tanh(), torch.ones, {"n": [1, 2], "mode": ["a"]}, "one size axis"),
    ],
)
def test_misuse_is_refused_in_one_line(model, inputs, size, message):
    with pytest.raises(ct.InputError, match=message):
        ct.module_budget(model, inputs, **size)
