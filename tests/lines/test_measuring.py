"""The line pass on real calls. How near it comes to their costs is for `benchmarks/lines.py`."""

import shutil

import pytest

import costtui as ct
from costtui.engine.session.events import Inspected, Samples
from tests.gpu import preloaded
from tests.lines.places import CODE, finding, inspect, named, run_with_lines
from tests.run.harness import events, write_study


@pytest.fixture(scope="module")
def planted():
    cases = ("two_files", "tight_loop", "called_from_c", "causes", "awkward", "no_source")
    return {series.case: series for series in inspect("planted.py", *cases).series}


@pytest.fixture(scope="module")
def in_jax():
    cases = ("async_jax", "compiles", "outside_jit", "library_compiles", "recompiles")
    return inspect("frameworks.py", *cases, settings={"n": "1024"}, device="cpu")


def dearest(series, size):
    lines = named(series)
    points = {name: line.nearest(size) for name, line in lines.items()}
    return max((name for name in lines if points[name]), key=lambda name: points[name].cost.value)


def test_costs_planted_in_two_files_come_back_on_their_lines(planted):
    series = planted["two_files"]
    assert named(series).keys() == {"fixed", "other fixed", "marginal", "other marginal", "both"}
    assert (dearest(series, 1), dearest(series, 1000)) == ("fixed", "marginal")
    assert series.lines.methods == ("tracer",)


def test_a_tight_loop_is_sampled_at_the_very_line(planted):
    series = planted["tight_loop"]
    assert series.lines.methods == ("sampler",) and dearest(series, 1000) == "dear"
    assert named(series)["dear"].nearest(1000).hits == 1000


def test_functions_that_c_code_calls_are_sampled_without_a_crash(planted):
    series = planted["called_from_c"]
    assert "failed" not in (series.lines.caveat or "") and "dear" in named(series)


def test_causes_are_named(planted):
    lines, causes = named(planted["causes"]), ("sleep", "lock", "io", "import")
    assert tuple(lines[name].cause for name in causes) == causes


def test_recursion_exceptions_generators_and_threads_keep_their_lines(planted):
    lines = named(planted["awkward"])
    assert [lines[name].nearest(None).hits for name in ("handler", "generator")] == [1, 2]
    assert lines["join"].cause == "lock"


def test_code_without_a_source_file_has_no_lines(planted):
    series = planted["no_source"]
    assert series.points[0].cost and "none of your Python lines" in series.lines.caveat


@pytest.mark.parametrize(("hook", "method"), [("tracer", "sampler"), ("alarm", "tracer")])
def test_the_users_own_tracer_or_signal_handler_is_worked_around(hook, method):
    series = inspect("planted.py", "hooked", settings={"hook": hook}).series[0]
    assert series.lines.methods == (method,) and series.lines.lines[0] is named(series)["hooked"]


@pytest.mark.parametrize(
    ("case", "settings", "reason"),
    [
        ("hooked", {"hook": "all"}, "uses both timer signals"),
        ("objects_to_tracing", {}, "failed under inspection: planted.py"),
    ],
)
def test_without_lines_the_timing_stands_and_the_reason_is_given(case, settings, reason):
    (series,) = inspect("planted.py", case, settings=settings).series
    assert series.points[0].cost and not series.points[0].error
    assert not series.lines.lines and reason in series.lines.caveat


def test_work_that_jax_queues_is_billed_to_the_line_that_issued_it(in_jax):
    lines = {name: line.nearest(1024) for name, line in named(in_jax.series[0]).items()}
    assert lines["issues"].inclusive.value > lines["waits"].inclusive.value


def test_a_function_that_is_jitted_in_every_call_is_one_line_with_its_remedy(in_jax):
    series = in_jax.series[1]
    line = named(series)["new function"]
    assert line.cause == "compile" and "a new function each time" in line.detail
    inside = [each for each in series.lines.lines if each.place.function == "init"]
    assert all(
        10 * each.nearest(None).cost.value < line.nearest(None).cost.value for each in inside
    )
    assert "once, outside the call" in finding(in_jax, "recompiles", "compiles").next_step


def test_work_outside_jit_is_named_by_the_line_that_holds_it_all(in_jax):
    found = finding(in_jax, "avoidable-cost", "outside_jit")
    assert found.where.line == named(in_jax.series[2])["eager"].place.line
    assert "120 operations" in found.message and "with what it calls" in found.where.said


def test_a_function_that_a_library_compiles_is_not_the_users_to_move(in_jax):
    step = finding(in_jax, "recompiles", "library_compiles").next_step
    assert "each call of sampling" in step and "Create" not in step


def test_the_shape_or_static_argument_that_changed_is_named(in_jax):
    shape, static = in_jax.series[4:]
    assert (
        "scaled: the shape of argument 1 (x) went from float32[" in named(shape)["changes"].detail
    )
    assert "scaled: static argument 2 (factor) went from" in named(static)["changes"].detail


def test_inspection_does_not_make_torch_compile_compile_again(tmp_path):
    options = {"settings": {"n": "8"}, "python": preloaded.worker_python(tmp_path)}
    series = inspect("frameworks.py", "compiled_torch", **options).series[0]
    assert "failed" not in (series.lines.caveat or "")  # the call checks its own graphs and result
    assert {line.place.function for line in series.lines.lines} == {"call"}


def test_inspection_comes_after_every_sample_and_the_session_keeps_the_source(tmp_path):
    target = shutil.copytree(CODE, tmp_path / "code") / "planted.py"
    options = {"only": ["two_files"], "settings": {"n": "1"}}
    assert not events(run_with_lines(target, no_trace=True, **options), Inspected)
    run = run_with_lines(target, **options)
    kinds = [type(each) for each in run.session.events]
    assert Samples not in kinds[kinds.index(Inspected) :]
    shutil.rmtree(target.parent)
    sources = [line.source for line in ct.load(run.path).series[0].lines]
    assert {"spin(2e-3)  # fixed", "spin(1e-3)  # other fixed"} <= set(sources)


def test_an_installed_package_has_lines_only_when_it_is_included(tmp_path):
    study = write_study(tmp_path, "import difflib; f = lambda: difflib.ndiff(*[dir(os)] * 2)")
    for include in ((), ("difflib",)):
        lines = run_with_lines(f"{study}:f", include=include).report().series[0].lines.lines
        assert any(line.place.file.endswith("difflib.py") for line in lines) == bool(include)
    assert "no such package" in run_with_lines(f"{study}:f", include=("absent",)).error


def test_ranks_are_inspected_together(tmp_path):
    body = """
        import torch, torch.distributed as dist
        study = ct.Study("s", ranks=2)
        @study.case()
        def f():
            tensor = torch.zeros(8)
            def call():
                time.sleep(5e-3)  # local
                dist.all_reduce(tensor)  # together
            return call
    """
    options = {"device": "cpu", "python": preloaded.worker_python(tmp_path)}
    lines = named(run_with_lines(write_study(tmp_path, body), **options).report().series[0])
    assert lines["local"].cause == "sleep" and "together" in lines
