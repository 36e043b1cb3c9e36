import pytest

import costtui as ct
from costtui.engine.declare import context
from costtui.engine.declare.expand import describe, expand
from costtui.engine.units import format_size, parse_size


def described(study, only=(), **settings):
    return describe(study, expand(study, settings, only))


def with_case(**axes):
    study = ct.Study("s")
    study.case(**axes)(lambda **values: None)
    return study


def sizes(series):
    return [point["size"] for point in series["points"]]


def test_numbers_are_the_size_and_strings_are_variants_with_the_first_as_baseline():
    series = described(with_case(mode=["jit", "eager"], n=[256, 64]))["series"]
    assert [(s["params"], s["axis"], sizes(s), s["baseline"]) for s in series] == [
        ({"mode": "jit"}, "n", [64, 256], None),
        ({"mode": "eager"}, "n", [64, 256], 0),
    ]


def test_no_keyword_is_reserved():
    series = described(with_case(self=[1, 2], name=["a"], work=[True]))["series"][0]
    assert (series["axis"], series["params"]) == ("self", {"name": "a", "work": True})


def test_set_replaces_the_sizes_and_keeps_the_declared_work():
    study = with_case(steps=ct.Size([6], work=lambda steps: 32 * steps, unit="grad"))
    series = described(study, steps="1K,2")["series"][0]
    assert series["points"] == [{"size": 2, "work": 64}, {"size": 1024, "work": 32768}]
    assert series["unit"] == "grad"


@pytest.mark.parametrize("text", ["1K..1M", "1..3", "100..5000", "1..1e9", "0.5..2.5"])
def test_a_range_is_first_guessed_with_both_its_ends(text):
    series = described(with_case(n=[1]), n=text)["series"][0]
    assert (sizes(series)[0], sizes(series)[-1]) == series["size_range"]
    assert 3 <= len(sizes(series)) <= 10


def test_knobs_move_one_at_a_time_and_then_to_the_corners():
    study = with_case(
        a=ct.Knob([1, 2, 4], reference=4, cross=[2], env=["A", "AA"]),
        b=ct.Knob([10, 20], reference=20, cross=[10]),
    )
    series = described(study)["series"]
    configurations = [tuple(each["params"].values()) for each in series]
    assert configurations == [(4, 20), (1, 20), (2, 20), (4, 10), (2, 10)]
    assert series[1]["env"] == {"A": "1", "AA": "1"}


def test_setting_a_knob_keeps_its_reference():
    series = described(with_case(a=ct.Knob([1, 2, 4], reference=4)), a="8")["series"]
    assert [each["params"]["a"] for each in series] == [4, 8]


def test_a_variant_may_be_any_object_and_is_passed_as_it_is():
    series = expand(with_case(kind=[list, tuple]), {"kind": "tuple"}, ())
    assert [(each.params, each.arguments(None)) for each in series] == [
        ({"kind": "tuple"}, {"kind": tuple})
    ]


@pytest.fixture
def related():
    study = ct.Study("s")

    @study.case(n=[1, 2], mode=["a", "b"])
    def whole(n): ...

    @study.case(n=[1, 2])
    def part(n): ...

    @study.case()
    def other(): ...

    study.budget("sum", total=whole, parts=part + 2 * (part + whole.where(mode="a")))
    return study


def test_a_relation_is_made_for_each_open_variant_with_repeated_cases_merged(related):
    budgets = described(related)["budgets"]
    assert [(each["params"], each["total"]) for each in budgets] == [
        ({"mode": "a"}, 0),
        ({"mode": "b"}, 1),
    ]
    assert budgets[1]["parts"] == [{"series": 2, "count": 3}, {"series": 0, "count": 2}]


def test_only_takes_a_case_or_a_relation(related):
    assert described(related, only=["other"])["budgets"] == []
    assert {s["case"] for s in described(related, only=["sum"])["series"]} == {"whole", "part"}


def test_a_relation_loses_the_variants_that_set_has_removed(related):
    assert described(related, mode="b")["budgets"] == []


def test_options_take_the_type_of_their_default(monkeypatch):
    monkeypatch.setattr(context.current, "settings", {"a": "4K", "b": "yes", "c": "2", "d": "x"})
    study = ct.Study("s")
    assert [study.option(*each) for each in [("a", 1), ("b", False), ("c", 0.5)]] == [4096, True, 2]
    with pytest.raises(ct.InputError, match="d takes a whole number"):
        study.option("d", 1)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: ct.Size([]), "at least one"),
        (lambda: ct.Size([1, -1]), "not a size"),
        (lambda: ct.Size([float("nan")]), "not a size"),
        (lambda: ct.Size("1M..1K"), "must rise"),
        (lambda: ct.Knob([1, 2], reference=3), "not in"),
        (lambda: ct.Command("ls -l"), "list of arguments"),
        (lambda: ct.Command(["x"], parse="(", unit="s"), "not a regular expression"),
        (lambda: ct.Command(["x"], parse=r"(\d+)"), "which unit"),
        (lambda: with_case(a=ct.Size([1], work=abs), b=ct.Size([1], work=abs)), "only one size"),
        (lambda: with_case(a=["x", "x"]), "distinct"),
        (lambda: with_case().case(n=[1])(lambda m: None), "takes m, but no axis"),
        (lambda: with_case(a=["x"])._cases["<lambda>"].where(a="y"), "no a=y"),
        (lambda: described(with_case(n=[1]), m="2"), "no such axis or option; it has n"),
        (lambda: described(with_case(n=[1]), n="big"), "--set n: 'big' is not a size"),
        (lambda: described(with_case(), only=["x"]), "--only x"),
        (lambda: described(with_case(n=ct.Size([1], work=str))), "work at size 1"),
        (lambda: described(ct.Study("empty")), "no cases"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(ct.InputError, match=message):
        mistake()


@pytest.mark.parametrize("size", [0, 1, 1000, 1024, 1536, 1 << 20, 3 << 30, 10**6, 2.5])
def test_a_printed_size_reads_back(size):
    assert parse_size(format_size(size)) == size


def test_a_seed_of_64_bits_is_read_exactly():
    assert parse_size("9007199254740993") == 2**53 + 1
