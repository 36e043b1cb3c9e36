import numpy as np
import pytest

from costtui.engine.analysis.rerun import Allowance, for_a_rerun
from costtui.engine.analysis.series import Series
from costtui.engine.analysis.tally import MOST_ROUNDS, PointTally, SeriesTally, Tallies
from costtui.engine.session.events import Samples
from costtui.engine.session.rows import Row
from costtui.engine.stats.estimate import Estimate, half_width
from tests.scaling.machine import holds


def tally(rounds, timed=True, **columns):
    """One point. Each of `columns` gives a field of the event for every round."""
    tallies = Tallies()
    for index, seconds in enumerate(rounds):
        fields = {name: values[index] for name, values in columns.items()}
        seconds = np.atleast_1d(seconds).tolist()
        tallies.add(
            Samples(series=0, size=8, round=index, at=index * timed, seconds=seconds, **fields)
        )
    return tallies


def point(rounds, **options):
    """As the report shows it."""
    found = tally(rounds, **options)[0]
    series = Series("f", {}, "n", None, (found.point(8, 8),))
    return for_a_rerun(series, found).points[0]


def noise(count, scale=0.02, seed=0):
    return np.random.default_rng(seed).lognormal(0, scale, count)


def test_one_round_gives_no_interval_however_many_samples_it_has():
    found = point([noise(1000)])
    assert (found.samples, found.rounds, found.cost.low) == (1000, 1, None)


def test_more_samples_in_each_round_do_not_hide_differences_between_rounds():
    levels = noise(10, 0.05)
    few, many = (point([level * noise(n, 0.001) for level in levels]) for n in (3, 1000))
    assert half_width(many.cost) == pytest.approx(half_width(few.cost), rel=0.1)


def test_repetitions_from_another_tool_give_their_plain_median():
    times = noise(10, 0.2)
    assert point(times, timed=False).cost.value == np.median(times)


def test_a_wild_round_moves_neither_the_estimate_nor_its_interval():
    found = tally([*noise(6), 50.0, *noise(5, seed=1)])[0].point(8, 8)
    assert 0.97 < found.cost.low < found.cost.high < 1.03
    assert found.spread.max == 50


@pytest.mark.parametrize(("slow_rounds", "reported"), [(6, 1.0), (15, 1.5)])
def test_a_slow_spell_is_set_aside_only_if_it_is_short(slow_rounds, reported):
    speeds = np.repeat([1, 2], [30 - slow_rounds, slow_rounds])
    found = point([1e-3 * level * noise(10, 0.01) for level in noise(30) * speeds], gauge=[1] * 30)
    assert found.cost.value == pytest.approx(1e-3 * reported, rel=0.03)
    assert found.cost.high > 1.2 * found.cost.value


def test_the_allowance_for_a_rerun_shrinks_as_a_run_lengthens():
    short, long = (tally(seconds * noise(16))[0].estimated().times for seconds in (0.05, 6.25))
    assert short.wander == pytest.approx(10 * long.wander, rel=0.01) and short.wander > 0.03


def test_processes_that_differ_widen_the_interval():
    times = noise(24, 0.002) * np.repeat([0.95, 1.0, 1.05], 8)
    shuffled = np.random.default_rng(0).permutation(24)
    process = np.repeat([0, 1, 2], 8)[shuffled].tolist()
    apart, together = point(times[shuffled], process=process), point(times[shuffled])
    assert half_width(apart.cost) > 2 * half_width(together.cost)


def test_marked_samples_count_until_there_are_enough_others():
    slow, clean = [("throttled",)] * 6, [()] * 3
    assert point([1.1] * 6 + [1.0] * 2, marks=slow + clean).cost.value > 1.05
    found = point([1.1] * 6 + [1.0] * 3, marks=slow + clean)
    assert (found.cost.value, found.marked, found.samples) == (pytest.approx(1.0), 6, 9)


def test_the_spread_of_many_samples_is_right_to_a_tenth_of_a_percent():
    samples = noise(50_000, 0.5)
    spread = point(samples.reshape(100, -1)).spread
    expected = (*np.quantile(samples, [0.5, 0.95, 0.99]), samples.std(ddof=1) / samples.mean())
    assert (spread.median, spread.p95, spread.p99, spread.cv) == pytest.approx(expected, rel=1e-3)
    assert (spread.min, spread.max) == (samples.min(), samples.max())


def test_a_long_run_keeps_a_bounded_table_and_goes_on_narrowing():
    short, long = tally(noise(200)), tally(noise(20_000))
    assert len(long[0].points[8].cells) <= MOST_ROUNDS
    widths = [half_width(each[0].point(8, 8).cost) for each in (short, long)]
    assert widths[1] < widths[0] / 3 and long[0].point(8, 8).rounds == 20_000


def test_a_rare_size_of_a_long_job_keeps_its_interval():
    def steps(count):
        point = PointTally()
        for index, seconds in enumerate(noise(count).tolist()):
            point.add(Row(0, index, 1, seconds, 1, [seconds]))
        return point

    cost = SeriesTally({1: steps(6), 2: steps(4000)}).point(1, 1).cost
    assert cost.low is not None and cost.low < cost.value < cost.high


def test_reading_along_the_way_changes_nothing():
    rounds, watched = noise(300 * 20).reshape(300, 20), Tallies()
    for index, seconds in enumerate(rounds.tolist()):
        watched.add(Samples(series=0, size=8, round=index, at=index, seconds=seconds))
        if index % 7 == 0:
            watched[0].point(8, 8)
    assert watched[0].point(8, 8) == tally(rounds)[0].point(8, 8)


def test_what_is_not_a_time_is_ignored():
    assert point([[], [float("nan"), -1.0, float("inf")]]).cost is None
    assert point([[2.0, float("nan")], [0.0, 2.0, 2.0]]).cost.value == 2


def test_a_size_measured_only_in_slow_rounds_makes_no_cliff_yet_shows_a_time_that_it_took():
    tallies = Tallies()
    for index, level in enumerate(noise(20, 0.005) * np.repeat([1, 2], [14, 6])):
        for size in (1, 2, 3, 4, 5)[: 4 + (index >= 14)]:
            tallies.add(Samples(series=0, size=size, round=index, at=index, seconds=[size * level]))
    late = tallies[0].point(5, 5)
    costs = tallies[0].estimated().times.costs
    assert costs[-1] / costs[0] == pytest.approx(5, rel=0.01)
    assert late.spread.min <= late.cost.value and holds(late.cost, costs[-1])


def test_a_part_of_a_call_gets_the_allowance_for_page_faults_that_the_call_does():
    found = tally([[1.0] * 3] * 30, gauge=[1] * 30, paging=[0.0, 0.2, 0.4] * 10)[0]
    whole = found.point(8, 8)
    allowance = Allowance(Series("f", {}, "n", None, (whole,)), found)
    part = allowance.at(8, Estimate(0.5, 0.499, 0.501))
    assert part.high == pytest.approx(0.5 * allowance.at(8, whole.cost).high, rel=0.01)
    assert part.high == pytest.approx(0.7, rel=0.01)
