"""Makes docs/screenshot.svg from the tutorial's sessions: python docs/screenshot.py FOLDER"""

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

WIDTH = 112
SCREENS = [("before.json", "3", 30), ("tuned.json", "1", 20)]  # with a view's key, and the rows


async def photograph(feed, key, height):
    app = Application(feed)
    async with app.run_test(size=(WIDTH, height)) as pilot:
        await pilot.pause(0.5)
        await pilot.press(key)
        await pilot.pause(0.5)
        await app.caught_up()
    for row in app.cells.rows:
        runs = groupby(row, key=lambda cell: cell[1])
        yield Text.assemble(*(("".join(c for c, _ in run), style) for style, run in runs))


async def main(folder):
    console = Console(width=WIDTH, record=True, file=io.StringIO())
    for name, key, height in SCREENS:
        async for row in photograph(open_feed(folder / name), key, height):
            console.print(row)
    svg = console.export_svg(title="costtui watch, and then costtui tune", theme=DARK, clear=False)
    # A README's images may not load fonts, so it falls back on the reader's own.
    svg = re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL)
    shown = "".join(re.findall(r">([^<]*)</text>", svg))
    assert socket.gethostname() not in shown.split() and str(folder) not in shown
    Path(__file__).with_suffix(".svg").write_text(svg, encoding="utf-8")
    print(console.export_text(), end="")


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]).resolve()))
