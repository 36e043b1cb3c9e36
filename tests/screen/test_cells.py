"""Only changed cells are sent, at a pace that a slow link can take."""

import pyte
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from costtui.tui.terminal.cells import CellBuffer
from costtui.tui.terminal.driver import Pace

WIDTH = 30
STYLES = [Style(), Style(bold=True), Style(color="red"), Style(reverse=True, meta={"row": 1})]
ROWS = st.lists(st.tuples(st.text("ab ─名", max_size=9), st.sampled_from(STYLES)), max_size=4)


def buffer_with(text, **options):
    cells = CellBuffer(**options)
    cells.resize(60, 1)
    cells.put(0, 0, Strip([Segment(text)]))
    return cells


def test_only_the_cells_that_changed_are_sent():
    cells = buffer_with("a" * 60)
    cells.take_changes()
    cells.put(0, 0, Strip([Segment("a" * 60, Style(meta={"unseen": 1}))]))
    assert not cells.differs
    cells.put(0, 0, Strip([Segment("aab" + "a" * 40), Segment("a", Style(bold=True))]))
    assert cells.take_changes() == "\x1b[1;3H\x1b[0mb\x1b[1;44H\x1b[0;1ma\x1b[0m"
    assert cells.take_changes() == ""


def test_everything_is_sent_again_once_it_is_forgotten():
    cells = buffer_with("a" * 60)
    first = cells.take_changes()
    cells.forget()
    assert cells.take_changes() == first


def test_in_ascii_every_character_keeps_its_width():
    sent = buffer_with("●─名⣀µ|", ascii=True).take_changes()
    assert "o-? .u|" in sent


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(ROWS, min_size=2, max_size=4))
def test_a_terminal_that_is_sent_the_changes_shows_the_last_frame(frames):
    def shown(frames):
        cells, screen = CellBuffer(), pyte.Screen(WIDTH + 1, 1)
        cells.resize(WIDTH, 1)
        for frame in frames:
            strip = Strip(Segment(*piece) for piece in frame).adjust_cell_length(WIDTH)
            cells.put(0, 0, strip)
            pyte.Stream(screen).feed(cells.take_changes())
        assert screen.display[0].rstrip() == strip.text.rstrip()
        return [screen.buffer[0][x] for x in range(WIDTH)]

    assert shown(frames) == shown(frames[-1:])


def refreshes(frame_bytes, cost, seconds=60):
    pace, sent, times = Pace(0.0, 0), 0, []
    for tick in range(1, int(seconds / 0.4)):
        if pace.allows(now := 0.4 * tick, sent):
            sent += frame_bytes
            times.append(now)
            pace.refreshed(now + cost(len(times)), cost(len(times)))
    return times


def test_whole_repaints_are_spaced_to_fit_a_slow_link():
    assert 8_000 < 25_000 * len(refreshes(25_000, lambda count: 0.001)) / 60 < 15_000


def test_small_cheap_frames_are_never_skipped_even_after_one_slow_one():
    assert len(refreshes(2_000, lambda count: 0.3 if count == 1 else 0.01)) >= 148


def test_slow_refreshes_take_a_tenth_of_the_time():
    assert 0.2 * len(refreshes(0, lambda count: 0.2)) / 60 < 0.11
