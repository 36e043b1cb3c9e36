"""The commands for a process that is already running: `inspect` and `attach`."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from ...engine.errors import InputError
from .arguments import Ascii, MaxTime, Overwrite, Plain
from .measure import show_run
from .run_options import Output
from .streams import Status, has_terminal, print_tables, tell

EventT = TypeVar("EventT")

NEWS = ("stalled", "slowed-down", "growing-state", "slow-rank")
POLL = 0.1
FOR_STACKS = 30.0  # seconds. A shared file system may take a while to show a new file
FOR_STEPS, STEPS = 8.0, 20  # seconds and steps, in which a dissection must have come
FOR_NODES = 15.0  # seconds for the other nodes' stacks
PLAIN_SECONDS = 5.0  # that `attach` samples for without a dashboard


def inspect(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The session of a running job.")],
    ascii: Ascii = False,
) -> None:
    """Ask a running job for a fresh breakdown and every rank's stack, and print them."""
    from ...engine.run.follow import open_feed
    from ...engine.session.events import Stacks, StepsDissected
    from ..document import breakdown, course, lines, steps
    from ..document.answer import answer
    from ..document.blocks import Table, Verbatim
    from ..document.findings import alerts

    feed = open_feed(file)
    seen, began = len(feed.session.events), time.monotonic()
    feed.inspect()

    def come(kind: type[EventT]) -> list[EventT]:
        return [each for each in feed.session.events[seen:] if isinstance(each, kind)]

    def within(seconds: float, is_done: Callable[[], object]) -> bool:
        while feed.live and not is_done() and time.monotonic() < began + seconds:
            time.sleep(POLL)
        return bool(is_done())

    if not within(FOR_STACKS, lambda: come(Stacks)):
        raise InputError(f"the job of {file} {'has not answered' if feed.live else 'has ended'}")
    (run,) = feed.report().watched
    stepping = run.overall and not run.stalled and not feed.session.spec.options.no_trace
    seconds = FOR_STEPS + STEPS * (run.overall or 0)
    fresh = stepping and within(seconds, lambda: come(StepsDissected))
    within(
        FOR_NODES,
        lambda: sum(one.count for e in come(Stacks) for one in e.stacks) >= len(run.ranks),
    )
    report = feed.report()
    (run,) = report.watched
    inside = [*breakdown.inside(report, 0), lines.lines_of(report, 0)] if fresh else []
    blocks: list[Table | Verbatim | None] = [
        course.changes(run),
        steps.phases(report, run),
        *inside,
        course.stacks(run),
    ]
    news = [each for each in alerts(report) if each.code in NEWS]
    said = [each for each in answer(report) if fresh and each.id not in ("next", "caution")]
    print_tables([*said, *news, *filter(None, blocks)], ascii)
    if stepping and not fresh:
        tell("costtui: no step came that could be inspected")


def attach(
    pid: Annotated[int, typer.Argument(metavar="PID", help="A Python process of yours.")],
    max_time: MaxTime = None,
    output: Output = None,
    overwrite: Overwrite = False,
    plain: Plain = False,
    ascii: Ascii = False,
) -> None:
    """Show the lines, stacks and GPU use of a Python process, without pausing it.

    If costtui watches it already, opens that session.
    """
    from ...engine.run.attach import session_watching
    from ...engine.run.follow import open_feed
    from ..command_line import attaching
    from ..request import duration
    from .dashboard import show_dashboard
    from .ending import print_report

    plain, seconds = plain or not has_terminal(), duration("--max-time", max_time)
    if not (path := session_watching(pid)):
        run = attaching(pid, seconds or (PLAIN_SECONDS if plain else None), output, overwrite)
        show_run(run, [], plain, ascii, stop_on_hangup=True)
        return
    tell(f"costtui watches process {pid} already, in {path}")
    feed = open_feed(path)
    if output:
        feed.save_as(output, overwrite)
    if plain:
        print_report(feed.report(), ascii)
    raise typer.Exit(Status.DONE if plain else show_dashboard(feed, ascii))
