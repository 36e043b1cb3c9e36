"""Bytes go through the fit, the plot and the tables that time does."""

import pytest

from costtui.engine.analysis.plots import plot_data
from costtui.engine.analysis.report import Report
from costtui.engine.analysis.scaling.model import fit_points
from costtui.engine.analysis.scaling.predict import predict
from costtui.engine.analysis.series import Point, Series
from costtui.engine.session.spec import Spec
from costtui.engine.stats.estimate import Estimate
from costtui.engine.units import MEMORY
from costtui.tui.document import measured, scaling

WEIGHTS, PER_SAMPLE = 3 << 30, 5 << 20


def memory_series():
    amounts = {n: float(WEIGHTS + PER_SAMPLE * n) for n in (16, 64, 256, 1024, 4096)}
    points = tuple(Point(n, n, cost=Estimate(x, x, x)) for n, x in amounts.items())
    return Series("step", {}, "batch", "sample", points, fit_points(points), quantity=MEMORY)


def test_memory_is_fitted_and_predicted():
    series = memory_series()
    assert series.fit.fixed.value == pytest.approx(WEIGHTS)
    assert predict(series, 8192).cost.value == pytest.approx(WEIGHTS + PER_SAMPLE * 8192)
    assert plot_data(series, "per-unit").quantity == MEMORY


def test_memory_is_tabulated_in_bytes_and_has_no_throughput():
    report = Report(Spec(target="x", created=0), "complete", series=(memory_series(),))
    fits, points = scaling.fits(report), measured.points(report, 0)
    assert fits.title == "Fits: memory = fixed + marginal × work"
    assert tuple(map(str, fits.rows[0].cells[1:3])) == (
        "3.000 ± 0.001 GiB",
        "5.000 ± 0.001 MiB per sample",
    )
    assert "throughput" not in [column.title for column in fits.columns]
    assert (points.columns[1].title, str(points.rows[2].cells[1])) == ("memory", "4.25 GiB")
