"""Whether two versions compute the same: on values, on knobs, and on the first steps of scripts."""

import dataclasses
import math
import os
import subprocess
import sys
from pathlib import Path

import msgspec
import numpy as np
import pytest

import costtui as ct
from costtui.engine.probe.inspectors.records import Look
from costtui.engine.probe.inspectors.values import values_of
from costtui.engine.run.agreement import judge
from tests.run.harness import write_study

NOISE = np.random.default_rng(0).normal(size=(300, 200)).astype("float32")


@dataclasses.dataclass
class Holder:
    inner: object


def looks(result):
    return [Look("", outputs=values_of(result, "result"))]


def verdict(reference, candidate):
    return judge([looks(reference)] * 2, [looks(candidate)])


def with_one_changed(array, value):
    changed = array.copy()
    changed[123, 45] = value
    return changed


@pytest.mark.parametrize(
    ("reference", "candidate", "right"),
    [
        (
            {"a": [NOISE, Holder("text")], "b": 3},
            {"b": 3, "a": (NOISE, Holder("text"))},
            "identical",
        ),
        (NOISE, NOISE * np.float32(1 + 1e-6), "close"),
        (range(500), list(range(500)), "identical"),
        (range(10**15), range(1, 10**15 + 1), "different"),
        (NOISE, NOISE.astype("float16"), "close"),
        (NOISE, NOISE.astype("float16").astype("float32"), "close"),
        (NOISE, NOISE * np.float32(1.01), "different"),
        (NOISE, NOISE * 0, "different"),
        (NOISE, NOISE[::-1], "different"),
        (NOISE, NOISE[:-1], "different"),
        (NOISE, with_one_changed(NOISE, 9), "different"),
        (NOISE, with_one_changed(NOISE, math.nan), "different"),
        (
            with_one_changed(NOISE, -math.inf),
            with_one_changed(NOISE * 1.000001, -math.inf),
            "close",
        ),
        (1e-9 * NOISE, 0 * NOISE, "different"),
        (0.1 + 0.2, 0.3, "close"),
        (1e-16, 0.0, "close"),
        (3, 3.0, "close"),
        (3, 4, "different"),
        (2**70, 2**70 + 1, "different"),
        ([1, 2, 3], np.array([1, 2, 3], "int32"), "identical"),
        (list(range(9000)), [*range(8999), 0], "different"),
        ("one text", "another", "different"),
        ({"loss": 1.0, "extra": 2.0}, {"loss": 1.0}, "different"),
        ({"loss": 1.0}, {"loss": 1.0, "extra": 2.0}, "identical"),
        (None, None, "unchecked"),
    ],
)
def test_a_result_in_any_nesting_is_judged_by_its_format(reference, candidate, right):
    assert verdict(reference, candidate).verdict == right


def test_a_difference_has_its_size_and_its_place():
    found = verdict({"x": 1, "y": [0, NOISE]}, {"x": 1, "y": [0, NOISE * 1.5]})
    assert found.error == pytest.approx(0.5) and found.reason == "result['y'][1] differs by 50%"
    tokens = verdict([5, 6, 7, 8], [5, 6, 9, 9]).reason
    assert tokens == "result differs in 2 of 4 elements, from number 2"


def test_a_reference_that_does_not_repeat_is_no_evidence():
    found = judge([looks(1.0), looks(2.0)], [looks(3.0)])
    assert found.verdict == "unchecked" and "does not repeat" in found.reason
    assert judge([looks(1.0)], [looks(3.0)]).verdict == "unchecked"


KNOBS = """
    import random
    table = [random.random() for _ in range(2000)]

    def make(impl):
        scale = random.random()
        if impl == "zeros":
            return lambda: iter([0.0])
        return lambda: (scale * each for each in [sum(table[:: 1 if impl == "plain" else -1])])

    study = ct.Study("agree")

    @study.case(impl=ct.Knob(["plain", "backwards", "zeros"]))
    def checked(impl):
        return make(impl)

    @study.case(impl=ct.Knob(["plain", "zeros"], changes_result=True))
    def meant(impl):
        return make(impl)
"""


def test_a_configuration_that_differs_is_never_best_unless_its_knob_says_so(tmp_path):
    report = ct.run(write_study(tmp_path, KNOBS), max_time=2, no_trace=True, progress=False)
    checked, meant = report.to_dict()["tunings"]
    verdicts = [one["agreement"]["verdict"] for one in checked["configurations"]]
    assert verdicts[0] == "identical" != verdicts[2] == "different" != verdicts[1] != "unchecked"
    assert checked["best"] != {"impl": "zeros"} == meant["best"]
    assert [one.case for one in report.findings if one.code == "outputs-differ"] == ["checked"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The looks at each variant of one training loop, all from one process."""
    folder = tmp_path_factory.mktemp("looks")
    script = Path(__file__).with_name("variants.py")
    subprocess.run(
        [sys.executable, script, folder], check=True, env=os.environ | {"OMP_NUM_THREADS": "1"}
    )
    decoder = msgspec.json.Decoder(Look)
    return {
        one.name: decoder.decode_lines(next(one.glob("*.looks")).read_bytes())
        for one in folder.iterdir()
    }


@pytest.mark.parametrize(
    ("variant", "right", "reason"),
    [
        ("again", "identical", None),
        ("compiled", "identical", None),
        ("fused", "close", None),
        ("bf16", "close", None),
        ("halves", "close", None),
        ("never", "different", "the weights are not updated, in step 2"),
        ("doubled", "different", "differs by 100%, in step 2"),
        ("unmasked", "different", "output differs by"),
        ("rate", "different", "output differs by"),
        ("drawn", "unchecked", "the batches differ"),
    ],
)
def test_broken_training_is_different_and_a_faster_way_is_close(trained, variant, right, reason):
    found = judge(
        [trained["plain"], trained["again"]],
        [trained[variant]],
        (),
        lambda: (trained["plain"], trained[variant]),
    )
    assert found.verdict == right and (reason is None or reason in found.reason)
