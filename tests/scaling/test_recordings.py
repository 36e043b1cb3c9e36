import numpy as np
import pytest

from tests.scaling.machine import table
from tests.scaling.recordings import WITH_FLOOR, floor, held_out, hyperfine_scan, nccl_sweep

PLACEMENTS = pytest.mark.parametrize("in_place", [False, True])


@PLACEMENTS
@pytest.mark.parametrize("name", WITH_FLOOR)
def test_nccl_terms_match_the_floor_and_the_peak_bandwidth(shared_data, name, in_place):
    sizes, times = nccl_sweep(shared_data, name, in_place)
    fit = table(sizes, times)[0].fit
    assert fit.fixed.value == pytest.approx(floor(sizes, times), rel=0.1)
    assert 1 / fit.marginal.value == pytest.approx(sizes[-1] / times[-1], rel=0.1)


@PLACEMENTS
def test_held_out_nccl_sizes_are_predicted(shared_data, in_place):
    rows = [
        row for name in WITH_FLOOR for row in held_out(*nccl_sweep(shared_data, name, in_place))
    ]
    errors, held, widths = np.array(rows).T
    assert np.median(errors) <= 0.02 and np.quantile(errors, 0.9) <= 0.1
    assert held.mean() >= 0.85 and np.median(widths) < 0.12


@PLACEMENTS
@pytest.mark.parametrize("name", ["alltoall_sendrecv_2node", "second_run_truncated"])
def test_a_sweep_from_32_mib_claims_no_fixed_cost(shared_data, name, in_place):
    fit = table(*nccl_sweep(shared_data, name, in_place))[0].fit
    assert fit.shape == "undetermined" and fit.fixed.low == 0 and "sizes: 8K" in fit.caveat


@pytest.mark.parametrize(
    ("name", "code"), [("queue_threads_scan", "non-monotonic"), ("solver_n_scan", "not-linear")]
)
def test_both_hyperfine_scans_are_refused_a_line(shared_data, name, code):
    series, findings = table(*hyperfine_scan(shared_data, name))
    assert (series.fit.shape, series.fit.marginal, list(findings)) == ("nonlinear", None, [code])
