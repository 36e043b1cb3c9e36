"""Makes docs/screenshot.svg from the tutorial's first session: python docs/screenshot.py FILE"""

import asyncio
import io
import re
import socket
import sys
from itertools import groupby
from pathlib import Path

from rich.console import Console
from rich.text import Text

from costtui.engine.run.follow import open_feed
from costtui.tui.app.application import DARK, Application

SIZE = (112, 27)


async def photograph(feed):
    app = Application(feed)
    async with app.run_test(size=SIZE) as pilot:
        await pilot.pause(0.5)
        await pilot.press("enter")  # to the evidence of the worst finding
        await pilot.pause(0.5)
        await app.caught_up()
    console = Console(width=SIZE[0], record=True, file=io.StringIO())
    for row in app.cells.rows:
        runs = groupby(row, key=lambda cell: cell[1])
        console.print(Text.assemble(*(("".join(c for c, _ in run), style) for style, run in runs)))
    return console.export_svg(title=f"costtui run {feed.session.spec.target}", theme=DARK)


def main(source):
    svg = asyncio.run(photograph(open_feed(Path(source))))
    # A README's images may not load fonts, so it falls back on the reader's own.
    svg = re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL)
    shown = "".join(re.findall(r">([^<]*)</text>", svg))
    assert socket.gethostname() not in shown and str(Path(source).resolve().parent) not in shown
    Path(__file__).with_suffix(".svg").write_text(svg, encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
